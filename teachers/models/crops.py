"""Square crops around masks."""

import torch
from torch import Tensor

from teachers.models.kernels import has_kernels, run_stage
from teachers.models.layers import sent

CROP_MARGIN = 1.25  # of a mask's longer side
LEAST_CROP = 0.04  # of the photo's longer side


def windows_around(masks: Tensor, size: tuple[int, int]) -> Tensor:
    """Of bool [K, h, w] in a photo of that size, [K, 2, 2]: the rows' middle and length in 0..1, and the columns'."""
    first, last = torch.stack([_span(masks.any(dim=2)), _span(masks.any(dim=1))], dim=2)
    size_px = sent(size, masks.device)
    sides_px = (CROP_MARGIN * ((last - first) * size_px).amax(dim=1, keepdim=True)).clamp_min(LEAST_CROP * max(size))
    return torch.stack([(first + last) / 2, sides_px / size_px], dim=2)


def cropped(pictures: Tensor, owners: Tensor, windows: Tensor, side: int) -> Tensor:
    """[K, C, side, side]: each window of its owner [K] among float32 [B, C, H, W], and zero outside that."""
    count, (channels, height, width) = len(owners), pictures.shape[1:]
    if has_kernels(pictures.device):
        crops = pictures.new_empty(count, channels, side, side, dtype=torch.float16)
        sizes = {"count": count, "channels": channels, "height": height, "width": width, "side": side}
        run_stage("crop", **sizes, pictures=pictures, owners=owners, windows=windows, crops=crops)
        return crops
    crops = pictures.new_empty(count, channels, side, side)
    for crop, owner, (rows, columns) in zip(crops, owners.tolist(), windows, strict=True):
        crop[:] = _taps(rows, side, height) @ pictures[owner] @ _taps(columns, side, width).T
    return crops


def _span(filled: Tensor) -> Tensor:
    """[2, K]: where each row of bool [K, n] begins and ends, in 0..1."""
    count = filled.shape[1]
    places = torch.arange(count, device=filled.device)
    return torch.stack([torch.where(filled, places, count).amin(dim=1), (filled * (places + 1)).amax(dim=1)]) / count


def _taps(window: Tensor, side: int, count: int) -> Tensor:
    """[side, count]: a triangle filter, as wide as a pixel of the crop where that is larger than the picture's."""
    middle, length = window
    steps = (torch.arange(side, device=middle.device) + 0.5) / side - 0.5
    places, reach = (middle + length * steps[:, None]) * count - 0.5, (length * count / side).clamp_min(1)
    weights = (1 - (places - torch.arange(count, device=middle.device)).abs() / reach).clamp_min(0)
    return weights / torch.maximum(weights.sum(dim=1, keepdim=True), 0.9 * reach)
