"""A PLY point cloud as starting points."""

import re
import warnings
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyParseError

from scene.limits import MAX_MODEL_BYTES, MAX_POINTS, check_count, checked_size
from utils.user_error import UserError

_MAX_HEADER_BYTES = 1 << 20
_SH_BAND_0 = 0.28209479177387814


def read_ply_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """float64 [P, 3] and uint8 [P, 3]; grey where the file has no colours."""
    _check_header(path)
    try:
        with warnings.catch_warnings():  # noqa: TID251
            warnings.simplefilter("ignore")  # NaN and overflow; such points are dropped and reported later
            vertices = PlyData.read(str(path))["vertex"].data
            return _columns(vertices, "x", "y", "z").astype(np.float64), _colors(vertices)
    except (PlyParseError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise _damaged(path, f"is not a point cloud with x, y and z ({error!r:.100})") from error


def _check_header(path: Path) -> None:
    """plyfile allocates whatever the header claims, so the claim is checked first."""
    size = checked_size(path, MAX_MODEL_BYTES)
    with path.open("rb") as file:
        header, end, _ = file.read(_MAX_HEADER_BYTES).partition(b"end_header")
    if not end:
        raise _damaged(path, "has no PLY header")
    for element in re.split(rb"[\r\n]\s*element\s+", header)[1:]:
        stated = re.match(rb"\S+\s+(\d{1,30})\s", element)
        if stated is None or int(stated[1]) * max(1, element.count(b"property")) > size:
            raise _damaged(path, f"claims more than its {size:,} bytes can hold")
        check_count(path, int(stated[1]), MAX_POINTS, "points")


def _columns(vertices: np.ndarray, *names: str) -> np.ndarray:
    return np.stack([vertices[name] for name in names], axis=1)


def _colors(vertices: np.ndarray) -> np.ndarray:
    present = set(vertices.dtype.names or ())
    colors = np.full((len(vertices), 3), 128.0)
    if present >= {"f_dc_0", "f_dc_1", "f_dc_2"}:
        colors = (0.5 + _SH_BAND_0 * _columns(vertices, "f_dc_0", "f_dc_1", "f_dc_2")) * 255
    for names in (("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("red", "green", "blue")):
        if present >= set(names):
            colors = _columns(vertices, *names)
            if colors.dtype.kind == "f" and not (colors > 1.5).any():
                colors = colors * 255
            elif colors.dtype.kind in "iu" and (colors > 255).any():
                colors = colors / 257
    return np.nan_to_num(colors.astype(np.float32)).clip(0, 255).round().astype(np.uint8)


def _damaged(path: Path, symptom: str) -> UserError:
    return UserError(f"'{path}' {symptom}. Copy it again, or delete it to start without points.")
