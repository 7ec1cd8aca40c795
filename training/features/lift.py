"""Features in closed form: each Gaussian takes the mean of its targets, weighted as it was blended into them."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gaussian_model.table_pass import TablePass
from rasterizer.frame import Frame
from rasterizer.resample import resample
from training.features.cells import Cells

_ALIGNMENT = 8  # channels; rows of such a length move fastest


def lift(observations: Iterable[tuple[TablePass, Cells]], count: int, dim: int, device: torch.device) -> Tensor:
    """[count, dim], from passes that kept their weights. A Gaussian that no target shows gets zeros."""
    sums = empty_sums(count, dim, device)
    for rendering, cells in observations:
        frame = rendering.frame
        added = view_sums(frame, cells, sums.shape[1])
        added.masked_fill_(rendering.gradients.touched_rows[:, None] < 0, 0)
        sums.index_add_(0, frame.buffers["visible_rows"][: frame.visible], added)
    return weighted_means(sums, dim)


def empty_sums(count: int, dim: int, device: torch.device) -> Tensor:
    return torch.zeros(count, (dim // _ALIGNMENT + 1) * _ALIGNMENT, device=device)


def view_sums(frame: Frame, cells: Cells, width: int) -> Tensor:
    """[V, width], set where touched.

    The weighted sums are what the backward pass computes, given the targets in place of a gradient. A channel of ones
    beside them gives the total weights.
    """
    count, dim = cells.values.shape
    values = cells.values.new_zeros(count + 1, width, dtype=frame.product_dtype)
    values[:-1, :dim], values[:-1, dim] = cells.values, 1
    per_cell = values[:-1] if cells.rows is None else values[cells.rows]  # -1 picks the row of zeros
    per_pixel = resample(per_cell.view(*cells.size, width), frame.size, "area", transposed=True)
    return frame.features_backward(per_pixel)[: frame.visible]


def weighted_means(sums: Tensor, dim: int) -> Tensor:
    return sums[:, :dim] / sums[:, dim, None].clamp_min(1e-20)
