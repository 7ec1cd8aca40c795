"""Resizing a channels-last map, and the transpose of that, which carries its gradient back."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..native.backend import backend_for, span
from ..native.structs import CONSTANTS, STRUCTS


def resample(
    source: Tensor, size: tuple[int, int], mode: str, *, transposed: bool = False, padded_to: int = 0
) -> Tensor:
    """[H, W, C] to [*size, C]. `mode` is "bilinear" (corners aligned) or "area" (as adaptive average pooling).

    With `transposed`, `source` is the gradient of a result, and `size` is the size that it was resized from.
    `padded_to` adds channels up to that many: ones, which give a following matrix product its bias, then zeros.
    """
    source = source.contiguous()
    shape = (*size, max(source.shape[2], padded_to))
    if source.shape == shape:
        return source
    backend = backend_for(source.device)
    result = backend.empty(shape, source.dtype)
    backend.run("resample", native_resampling(source, result, mode, transposed))
    return result


def native_resampling(source: Tensor, result: Tensor, mode: str, transposed: bool = False) -> Any:
    """The Resample struct between two contiguous maps."""
    (height, width, channels), (new_height, new_width, new_channels) = source.shape, result.shape
    x, y = (_taps(*sides, mode, transposed, source.device)[0] for sides in ((width, new_width), (height, new_height)))
    return STRUCTS["Resample"](x, y, channels, new_channels, source.dtype == torch.bfloat16, span(source), span(result))


def taps_within_tiles(d_cells: Tensor, size: tuple[int, int], mode: str) -> tuple[Any, Any] | None:
    """The transpose's Taps structs, down and across, if the features' backward can read these cells through them."""
    y, x = (_taps(d_cells.shape[axis], size[axis], mode, True, d_cells.device)[0] for axis in range(2))
    is_near = max(x.count, y.count) <= 2 and max(x.tile_sources, y.tile_sources) <= CONSTANTS["kTileSide"]
    in_pieces = d_cells.is_contiguous() and d_cells.shape[2] % 8 == 0 and d_cells.data_ptr() % 16 == 0
    return (y, x) if is_near and in_pieces and d_cells.dtype == torch.bfloat16 else None


@lru_cache(maxsize=256)
def _taps(old: int, new: int, mode: str, transposed: bool, device: torch.device) -> tuple[Any, Tensor, Tensor]:
    """One axis's Taps struct, and the tensors that it points at."""
    matrix = _matrix(new, old, mode).T if transposed else _matrix(old, new, mode)
    is_tap = matrix > 0
    firsts, count = is_tap.byte().argmax(dim=1).cummax(dim=0).values, int(is_tap.sum(dim=1).max())
    weights = torch.nn.functional.pad(matrix, (0, count)).gather(1, firsts[:, None] + torch.arange(count))
    side = CONSTANTS["kTileSide"]
    tile_sources = int((firsts + is_tap.sum(dim=1) - firsts[torch.arange(new) // side * side]).max())
    firsts, weights = firsts.int().to(device), weights.float().to(device)
    return STRUCTS["Taps"](old, new, count, tile_sources, span(firsts), span(weights)), firsts, weights


def _matrix(old: int, new: int, mode: str) -> Tensor:
    """[new, old]"""
    pixels, cells = torch.arange(old), torch.arange(new)[:, None]
    if mode == "bilinear":
        return (1 - (cells.double() * ((old - 1) / max(new - 1, 1)) - pixels).abs()).clamp_min(0)
    if mode == "area":
        inside = (pixels >= cells * old // new) & (pixels < -(-(cells + 1) * old // new))
        return inside / inside.sum(dim=1, keepdim=True)
    raise ValueError(f"mode is {mode!r}; expected 'bilinear' or 'area'")
