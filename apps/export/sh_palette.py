"""A palette for the harmonics above degree 0, as SOG stores them: k-means, weighted by how much each Gaussian shows."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel
from rasterizer import Camera
from scene.spread_cameras import spread_cameras
from semantics.kmeans import draw, fit_centers, nearest
from utils.robust_extent import median_and_radii
from utils.sum_by import sum_by

_CELLS = 256  # a Gaussian is compared only with the entries of its own cell
_CELL_SAMPLES = 32_768
_ROUNDS = 3
_VIEWS, _VIEW_SIDE_PX = 128, 320
_GUESS_WEIGHT = 0.1  # against what those views show
_WEIGHT_RANGE = 1e-3, 1e3  # for sum_by's fixed point


def with_sh_palette(model: GaussianModel, cameras: Sequence[Camera], size: int) -> tuple[GaussianModel, Tensor, Tensor]:
    """The model with its harmonics from a palette [P, K - 1, 3] of at most `size` entries; that; and the labels [N]."""
    seen, guessed = _seen_basis(model, cameras), _guessed_weights(model)
    weights = seen[:, 0] / SH_DC + _GUESS_WEIGHT * guessed / guessed.mean()
    palette, labels = _cluster(model.sh[:, 1:].flatten(1), weights.clamp(*_WEIGHT_RANGE), size)
    palette = palette.unflatten(1, (-1, 3))
    # The base colour takes up what the palette gets wrong from the cameras' side.
    error = (seen[:, 1:, None] * (model.sh[:, 1:] - palette[labels])).sum(dim=1) / weights[:, None]
    return (
        replace(model, sh=torch.cat([model.sh[:, :1] + error[:, None] / SH_DC, palette[labels]], dim=1)),
        palette,
        labels,
    )


def _seen_basis(model: GaussianModel, cameras: Sequence[Camera]) -> Tensor:
    """[N, K]: each Gaussian's SH basis towards some cameras, summed over its blending weights, whose mean is 1.

    That is the gradient of those pictures' brightness.
    """
    sh = torch.zeros_like(model.sh, requires_grad=True)
    if not cameras:
        return sh.detach()[..., 0]
    with torch.enable_grad():
        for number in spread_cameras(cameras, _VIEWS):
            replace(model.bare(), sh=sh).render(cameras[number].shrunk_to(_VIEW_SIDE_PX)).rgb[0].mean().backward()
    assert sh.grad is not None
    return sh.grad[..., 0] * (SH_DC / sh.grad[:, 0, 0].mean().clamp_min(1e-20))


def _guessed_weights(model: GaussianModel) -> Tensor:
    """[N]: opacity times area, as from the scene's middle. The median is 1."""
    radii = median_and_radii(model.means)[1]
    log_areas = model.log_scales.sum(dim=1) - model.log_scales.amin(dim=1)
    logs = F.logsigmoid(model.opacity_logits) + log_areas - 2 * (radii + radii.median() + 1e-20).log()
    return (logs - logs.median()).exp().clamp(*_WEIGHT_RANGE)


def _cluster(points: Tensor, weights: Tensor, size: int) -> tuple[Tensor, Tensor]:
    if len(points) <= size:
        return points, torch.arange(len(points), device=points.device)
    generator = torch.Generator().manual_seed(0)
    centers = fit_centers(points[:: len(points) // _CELL_SAMPLES + 1], _CELLS, generator)
    cells, is_seed = nearest(points, centers), torch.zeros_like(weights, dtype=torch.bool)
    is_seed[draw(weights * (points - centers[cells]).square().sum(dim=1), size - len(centers), generator)] = True
    labels = torch.empty_like(cells)
    entries: list[Tensor] = []
    by_cell = cells.argsort(stable=True).split(cells.bincount(minlength=len(centers)).tolist())
    for center, rows in zip(centers, by_cell, strict=True):
        own = points[rows]
        weighted = F.pad(own, (0, 1), value=1) * weights[rows, None]
        fitted = torch.cat([center[None], own[is_seed[rows]]])
        for _ in range(_ROUNDS):
            own_labels = nearest(own, fitted)
            sums = sum_by(own_labels, weighted, len(fitted))
            fitted = torch.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], fitted)
        labels[rows] = own_labels + sum(map(len, entries))
        entries.append(fitted)
    return torch.cat(entries), labels
