"""Gaussians that lie across the outline are shortened to their own side of it."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from apps.editing.hull import RobustHull
from apps.editing.neighbourhood import Neighbourhood, thinned
from gaussian_model.model import GaussianModel
from rasterizer.geometry import rotation_matrices
from semantics.objects.boxes import Box
from utils.nearest_neighbours import neighbours

# Lengths are in spacings.
LONG = 0.5  # a standard deviation that can reach out
LEEWAY = 1.3  # from the thing's Gaussians, or else as far as the straddler's own centre is
_STEPS = torch.tensor([0.5, 1.0, 1.5, 2.0])  # standard deviations along an axis
_MOST = 30_000  # straddlers; the longest are taken


def shorten_outward(model: GaussianModel, near: Neighbourhood, thing: Tensor, is_open: bool) -> GaussianModel:
    """The thing's own, bool [n], which would show as spikes and smears wherever it went.

    Unless the thing `is_open`, they may span its hull, as the few large ones of a plain side do.
    """
    rows, own = _long(near, thing & (near.clearance(near.means) > -1)), thinned(near.means[thing], 60_000)
    leeway = (1.25 * neighbours(own, near.means[rows], [4])[0][:, 0]).clamp_min(LEEWAY * near.spacing)

    def is_inside(points: Tensor, owners: Tensor) -> Tensor:
        is_close = (neighbours(own, points, [3])[0][:, 0] < leeway[owners]) & (near.clearance(points) > -1)
        return is_close if is_open else is_close | (RobustHull.about(own).beyond(points) < 0)

    return _shortened(model, near, rows, is_inside)


def shorten_inward(model: GaussianModel, near: Neighbourhood, thing: Tensor) -> GaussianModel:
    """The others that reach into the thing, bool [n], and would be left as streaks in the air."""
    is_close = near.gaps < near.spacing + 2 * near.scales.amax(dim=1)
    rows = _long(near, ~thing & is_close & (near.widths < near.spacing) & (near.clearance(near.means) > 2))
    about = thinned(near.gaps.isfinite().nonzero()[:, 0], 200_000)

    def is_outside(points: Tensor, _: Tensor) -> Tensor:
        distances, nearest = neighbours(near.means[about], points, 6)
        return ~thing[about][nearest].all(dim=1) | (distances[:, -1] > near.spacing)

    return _shortened(model, near, rows, is_outside)


def shorten_to_box(model: GaussianModel, box: Box) -> GaussianModel:
    """Of Gaussians whose centres lie in a box of the model's own frame."""
    center, size, rotation = (part.to(model.means) for part in (box.center, box.size, box.rotation))
    axes = rotation_matrices(model.quats) * model.log_scales.exp()[:, None]
    places, steps = ((model.means - center) @ rotation)[..., None], rotation.T @ axes  # [N, box's axis, own axis]
    room = [(size[:, None] / 2 - side * steps.sign() * places) / steps.abs().clamp_min(1e-30) for side in (-1, 1)]
    reaches = torch.stack(room, dim=-1).amin(dim=1).nan_to_num(2).clamp(0.25, 2)
    rows = (reaches < 2).flatten(1).any(dim=1).nonzero()[:, 0]
    return _with_reaches(model, rows, axes[rows], reaches[rows])


def _long(near: Neighbourhood, rows: Tensor) -> Tensor:
    lengths = near.scales.amax(dim=1) * rows
    return lengths.argsort(descending=True, stable=True)[: min(_MOST, int((lengths > LONG * near.spacing).sum()))]


def _shortened(
    model: GaussianModel, near: Neighbourhood, rows: Tensor, is_home: Callable[[Tensor, Tensor], Tensor]
) -> GaussianModel:
    """`is_home` judges points [m, 3], given the place in `rows` of each one's Gaussian."""
    owners, which = (near.scales[rows] > LONG * near.spacing).nonzero().T
    if len(owners) == 0:
        return model
    axes = near.axes(rows)  # [r, 3, axis]
    offsets = torch.stack([-_STEPS, _STEPS])[..., None] * axes[owners, :, which][:, None, None]  # [m, side, step, 3]
    points = near.means[rows[owners], None, None] + offsets
    home = is_home(points.flatten(0, 2), owners.repeat_interleave(2 * len(_STEPS))).view(points.shape[:3])
    reaches = torch.full((len(rows), 3, 2), 2.0)
    reaches[owners, which] = (0.25 + 0.5 * home.cumprod(dim=2).sum(dim=2)).clamp(max=2)
    device = model.means.device
    return _with_reaches(model, near.survey.near[rows.to(device)], axes.to(device), reaches.to(device))


def _with_reaches(model: GaussianModel, rows: Tensor, axes: Tensor, reaches: Tensor) -> GaussianModel:
    """`reaches` [m, 3, 2] are how far each axis may run backwards and forwards, in standard deviations up to 2."""
    means, log_scales = model.means.clone(), model.log_scales.clone()
    means[rows] += (axes * (reaches[..., 1] - reaches[..., 0])[:, None] / 2).sum(dim=2)
    log_scales[rows] += (reaches.sum(dim=2) / 4).log()
    return replace(model, means=means, log_scales=log_scales)
