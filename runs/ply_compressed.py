"""The compressed PLY of SuperSplat: four 32-bit words a Gaussian, within the bounds of its chunk of 256."""

import math
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel
from runs.decoding import (
    in_spatial_order,
    logits_of_bytes,
    quantized,
    smallest_three,
    visible_log_scales,
    with_left_out_component,
)
from runs.ply_comments import settings_comments
from utils.atomic_write import atomic_write
from utils.user_error import UserError

_CHUNK = 256
_SH_RANGE = 8
_VECTOR_BITS, _COLOR_BITS, _ROTATION_BITS = (11, 10, 11), (8, 8, 8, 8), (10, 10, 10)
_POSITION, _SCALE, _COLOR = ["x", "y", "z"], ["scale_x", "scale_y", "scale_z"], ["r", "g", "b"]


def write_compressed_ply(path: Path, model: GaussianModel) -> None:
    """The rows are reordered, so that a chunk's Gaussians are neighbours."""
    order, bounds = in_spatial_order(model.means), {}

    def within_bounds(values: Tensor, names: list[str]) -> Tensor:
        chunks = values[torch.cat([order, order[-1:].expand(-len(order) % _CHUNK)])].view(-1, _CHUNK, 3)
        low, high = chunks.amin(dim=1, keepdim=True), chunks.amax(dim=1, keepdim=True)
        for end, ends in ("min", low), ("max", high):
            bounds.update({f"{end}_{name}": ends[:, 0, axis].cpu().numpy() for axis, name in enumerate(names)})
        return ((chunks - low) / (high - low)).nan_to_num().flatten(0, 1)[: len(order)]

    positions = within_bounds(model.means, _POSITION)
    scales = within_bounds(visible_log_scales(model.log_scales), _SCALE)
    rgb = within_bounds(0.5 + SH_DC * model.sh[:, 0], _COLOR)
    others, left_out = smallest_three(model.quats[order])
    words = {
        "position": _packed(positions, *_VECTOR_BITS),
        "rotation": _packed(others / math.sqrt(2) + 0.5, *_ROTATION_BITS) + (left_out << 30),
        "scale": _packed(scales, *_VECTOR_BITS),
        "color": _packed(torch.column_stack([rgb, model.opacity_logits[order].sigmoid()]), *_COLOR_BITS),
    }
    vertices = {f"packed_{name}": word.cpu().numpy().astype("<u4") for name, word in words.items()}
    elements = [PlyElement.describe(_records(bounds), "chunk"), PlyElement.describe(_records(vertices), "vertex")]
    if model.sh.shape[1] > 1:
        levels = quantized((model.sh[:, 1:].mT * (256 / _SH_RANGE)).add_(127.5))[order.cpu().numpy()]
        names = [(f"f_rest_{index}", "u1") for index in range(3 * levels.shape[2])]
        elements.append(PlyElement.describe(levels.reshape(-1).view(names), "sh"))
    with atomic_write(path) as partial:
        PlyData(elements, byte_order="<", comments=settings_comments(model, centered=True)).write(str(partial))


def is_compressed(ply: PlyData) -> bool:
    return "packed_position" in ply["vertex"]


def decompress(path: Path, ply: PlyData) -> np.ndarray:
    """The rows of a standard PLY."""
    try:
        return _decompress(ply)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise UserError(
            f"'{path}' is a compressed PLY, but its parts do not fit together ({error}). Export it again."
        ) from error


def _decompress(ply: PlyData) -> np.ndarray:
    vertices, chunks = ply["vertex"], ply["chunk"]
    chunk_of = np.arange(vertices.count) // _CHUNK

    def words(name: str) -> Tensor:
        return torch.from_numpy(vertices[f"packed_{name}"].astype(np.int64))

    def within_bounds(fractions: Tensor, names: list[str]) -> Tensor:
        low, high = (np.stack([chunks[f"{end}_{name}"] for name in names], axis=1) for end in ("min", "max"))
        return torch.from_numpy(low[chunk_of] + (high - low)[chunk_of] * fractions.numpy())

    positions = within_bounds(_fractions(words("position"), *_VECTOR_BITS), _POSITION)
    log_scales = within_bounds(_fractions(words("scale"), *_VECTOR_BITS), _SCALE)
    rgb, alpha = _fractions(words("color"), *_COLOR_BITS).split([3, 1], dim=1)
    if "min_r" in chunks:  # the first files kept colours in 0..1
        rgb = within_bounds(rgb, _COLOR)
    others = (_fractions(words("rotation"), *_ROTATION_BITS) - 0.5) * math.sqrt(2)
    quats = with_left_out_component(others, words("rotation") >> 30)

    columns = dict(zip("xyz", positions.T.numpy(), strict=True))
    columns["opacity"] = logits_of_bytes(255 * alpha[:, 0]).numpy()
    for stem, values in (("scale", log_scales), ("rot", quats), ("f_dc", (rgb - 0.5) / SH_DC)):
        columns |= {f"{stem}_{index}": column for index, column in enumerate(values.T.numpy())}
    if "sh" in ply:
        if ply["sh"].count != vertices.count:
            raise ValueError(f"{ply['sh'].count:,} rows of SH for {vertices.count:,} Gaussians")
        levels = _SH_RANGE * (np.array([0, *np.arange(1.5, 255), 256], np.float32) / 256 - 0.5)
        columns |= {field.name: levels[ply["sh"][field.name]] for field in ply["sh"].properties}
    return _records(columns)


def _records(columns: dict[str, np.ndarray]) -> np.ndarray:
    return np.rec.fromarrays(list(columns.values()), names=list(columns))  # type: ignore[call-overload]


def _fractions(words: Tensor, *bits: int) -> Tensor:
    """[N, fields] in 0..1."""
    shifts, largest = _fields(bits, words.device)
    return (words[:, None] >> shifts & largest) / largest


def _packed(fractions: Tensor, *bits: int) -> Tensor:
    shifts, largest = _fields(bits, fractions.device)
    return ((fractions.clamp(0, 1) * largest).round().long() << shifts).sum(dim=1)


def _fields(bits: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each field's shift and largest value. The last lies in the lowest bits."""
    shifts = [sum(bits[index + 1 :]) for index in range(len(bits))]
    return torch.tensor(shifts, device=device), 2 ** torch.tensor(bits, device=device) - 1
