"""The 3DGS PLY, with or without the `semantic_*` properties of the original Feature 3DGS."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured
from plyfile import PlyData, PlyElement, PlyParseError
from torch import Tensor

from gaussian_model.model import GaussianModel
from runs.chunks import write_rows
from utils.atomic_write import atomic_write
from utils.user_error import UserError

MAX_SH_DEGREE = 3
_SETTINGS_COMMENT = "feature3dgs "
_POSITION = ["x", "y", "z"]


def write_ply(path: Path, model: GaussianModel, *, semantic: bool = False, centered: bool = False) -> None:
    """The standard properties, then `semantic_*` if asked. A header comment keeps the model's render settings.

    A model with an origin of its own gets float64 positions in the capture's frame, unless `centered`.
    """
    is_wide = any(model.origin) and not centered
    positions = model.means.detach()
    if is_wide:  # each float64 is written as its two 4-byte halves
        positions = positions.double().contiguous()
        positions = (positions + positions.new_tensor(model.origin)).view(torch.float32)
    columns = [
        (_POSITION, positions),
        (["nx", "ny", "nz"], model.means.new_zeros(1, 3).expand(len(model), 3)),
        (_numbered("f_dc", 3), model.sh[:, 0]),
        (_numbered("f_rest", 3 * (model.sh.shape[1] - 1)), model.sh[:, 1:].transpose(1, 2)),
        (["opacity"], model.opacity_logits),
        (_numbered("scale", 3), model.log_scales),
        (_numbered("rot", 4), model.quats),
    ]
    if semantic and model.features is not None:
        columns.append((_numbered("semantic", model.features.shape[1]), model.features))
    settings = {
        "background": [float(value) for value in model.background],
        "near": float(model.near),
        "antialiased": bool(model.antialiased),
    }
    if any(model.origin):
        settings |= {"origin": [float(value) for value in model.origin], "centered": centered}
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(model)}"]
    header += [f"property {'double' if is_wide else 'float'} {name}" for name in _POSITION]
    header += [f"property float {name}" for names, _ in columns[1:] for name in names]
    # The comment comes last because some viewers take the third line to be the vertex count.
    header += [f"comment {_SETTINGS_COMMENT}{json.dumps(settings)}", "end_header", ""]
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.write("\n".join(header).encode("ascii"))
        write_rows(file, [values for _, values in columns])


def read_ply(path: Path) -> GaussianModel:
    """Any 3DGS PLY, text or binary, with its properties in any order, on the CPU. `semantic_*` become the features."""
    vertices = _read_vertices(path)
    present = {field.name for field in vertices.properties}

    def take(names: list[str], dtype: type = np.float32) -> Tensor:
        if missing := [name for name in names if name not in present]:
            raise UserError(
                f"'{path}' has no property '{missing[0]}', so it is not an uncompressed 3D Gaussian splat. "
                "Give the point_cloud.ply that training wrote."
            )
        if not names or not vertices.count:
            return torch.zeros(vertices.count, len(names))
        return torch.from_numpy(np.array(structured_to_unstructured(vertices.data[names]), dtype, order="C"))

    rest_count, feature_count = (sum(name.startswith(stem) for name in present) for stem in ("f_rest_", "semantic_"))
    if rest_count != 3 * (math.isqrt(rest_count // 3 + 1) ** 2 - 1):
        raise UserError(f"'{path}' has {rest_count} f_rest properties, which fits no SH degree (0, 9, 24, 45, ...).")
    rest = take(_numbered("f_rest", rest_count)).reshape(vertices.count, 3, rest_count // 3).transpose(1, 2)
    if rest_count // 3 >= (MAX_SH_DEGREE + 1) ** 2:
        print(f"'{path}' has SH above degree {MAX_SH_DEGREE}; those bands are left out.")
    settings, positions = _render_settings(path, vertices.comments), take(_POSITION, np.float64)
    if not settings.pop("centered", True):
        positions -= positions.new_tensor(settings["origin"])
    return GaussianModel(
        means=positions.float(),
        quats=take(_numbered("rot", 4)),
        log_scales=take(_numbered("scale", 3)),
        opacity_logits=take(["opacity"])[:, 0],
        sh=torch.cat([take(_numbered("f_dc", 3))[:, None], rest[:, : (MAX_SH_DEGREE + 1) ** 2 - 1]], dim=1),
        features=take(_numbered("semantic", feature_count)) if feature_count else None,
        **settings,
    )


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{index}" for index in range(count)]


def _read_vertices(path: Path) -> PlyElement:
    try:
        vertices = PlyData.read(str(path), mmap="r")["vertex"]
    except OSError as error:
        raise UserError(f"cannot read '{path}': {error.strerror}.") from error
    except KeyError:
        raise UserError(f"'{path}' has no vertex element, so it is not a Gaussian splat.") from None
    except (PlyParseError, ValueError, OverflowError, MemoryError) as error:
        raise UserError(f"'{path}' is cut short or is not a PLY file ({error}). Copy it again.") from error
    if vertices.data.dtype.hasobject:
        raise UserError(f"'{path}' has a list property on its vertices, so it is not a Gaussian splat.")
    return vertices


def _render_settings(path: Path, comments: list[str]) -> dict[str, Any]:
    for comment in comments:
        if comment.startswith(_SETTINGS_COMMENT):
            try:
                stored = json.loads(comment.removeprefix(_SETTINGS_COMMENT))
                red, green, blue = map(float, stored["background"])
                near, antialiased = float(stored["near"]), bool(stored["antialiased"])
                x, y, z = map(float, stored.get("origin", (0, 0, 0)))
            except (ValueError, KeyError, TypeError) as error:
                raise UserError(f"'{path}' has a damaged comment, '{comment}'. Remove that header line.") from error
            place = {"origin": (x, y, z), "centered": bool(stored.get("centered"))}
            return {"background": (red, green, blue), "near": near, "antialiased": antialiased, **place}
    return {}
