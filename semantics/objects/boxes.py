"""Where a set of Gaussians is: its centre, and an upright box rotated to fit."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from utils.robust_extent import median_and_radii

MOST_POINTS = 4096
FAR_OFF = 2.2  # times the radius that holds three quarters of the points; what lies beyond is a stray
STRAY_FRACTION = 0.03  # of the rest is left out at each end of each axis, and made up for as if it lay evenly
_FLAT_FRACTION = 0.2  # likewise across a flat thing
_HEADING_POINTS, _HEADING_WINDOWS = 512, 12
_HEADINGS = 45  # tried in a quarter turn
_EXTENT_FAR_OFF, _EXTENT_STRAYS = 2, 0.01  # as FAR_OFF and STRAY_FRACTION, for the axis-aligned box


@dataclass(frozen=True)
class Box:
    """Float64, in the capture's frame. A point p is inside where `abs((p - center) @ rotation) <= size / 2`."""

    center: Tensor  # [3]
    size: Tensor  # [3]: length, width and height
    rotation: Tensor  # [3, 3]; its columns are those three directions, and the last is up


def rows_inside(model: GaussianModel, box: Box) -> Tensor:
    """bool [N]: the Gaussians whose centres lie in the box."""
    means = model.means.double()
    offsets = means + (box.center.new_tensor(model.origin) - box.center).to(means)
    return ((offsets @ box.rotation.to(means)).abs() <= box.size.to(means) / 2).all(dim=1)


def extent_of(model: GaussianModel, rows: Tensor) -> Tensor | None:
    """Float64 [3, 3] in the capture's frame: the centre, and the lowest and highest corner, less a few strays."""
    points = model.means[rows].cpu().double()
    points = points[points.isfinite().all(dim=1)] + points.new_tensor(model.origin)
    if len(points) == 0:
        return None
    _, distances = median_and_radii(points)
    points = points[distances <= _EXTENT_FAR_OFF * distances.sort().values[3 * len(points) // 4]].sort(dim=0).values
    strays = int(_EXTENT_STRAYS * len(points))
    points = points[strays : len(points) - strays]
    return torch.stack([points.mean(dim=0), points[0], points[-1]])


def surface_points(means: Tensor, weights: Tensor) -> Tensor:
    """Float64 [M, 3] on the CPU: centres [n, 3] repeated or left out as they show, less the far-off strays."""
    sums, count = (weights.cpu().double().sqrt().numpy() + 1e-12).cumsum(), min(MOST_POINTS, 4 * len(means))
    rows = sums.searchsorted((np.arange(count) + 0.5) / count * sums[-1]).clip(max=len(means) - 1)
    points = means.cpu().numpy()[rows].astype(np.float64)
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return torch.from_numpy(points[distances <= FAR_OFF * np.sort(distances)[3 * count // 4]])


def upright_axes(up: Tensor) -> Tensor:
    """Float64 [3, 3] on the CPU: a rotation whose last column is up."""
    up = torch.nn.functional.normalize(up.cpu().double(), dim=0)
    east = torch.nn.functional.normalize(torch.linalg.cross(up, torch.eye(3).double()[up.abs().argmin()]), dim=0)
    return torch.stack([east, torch.linalg.cross(up, east), up], dim=1)


def upright_box(points: Tensor, up: Tensor, is_flat: bool = False) -> Box:
    """About float64 points [M, 3]. A motion of the points takes its axes along, with their signs.

    Its sides face as the surface does: across them, the points' entropy is least (by Vasicek's estimate, 1976).
    The least area would lie askew about an L, as which a cupboard's front and side show.
    """
    axes = upright_axes(up).numpy()
    local, angles = points.numpy() @ axes, np.arange(2 * _HEADINGS) * (math.pi / 2 / _HEADINGS)
    headings = np.c_[np.cos(angles), np.sin(angles)]
    spread = np.sort(headings @ local[:: len(local) // _HEADING_POINTS + 1, :2].T)
    window = spread.shape[1] // _HEADING_WINDOWS + 1
    spacings = spread[:, window:] - spread[:, :-window] + 0.002 * np.ptp(spread, axis=1).max() + 1e-30
    x, y = headings[np.log(spacings).sum(axis=1).reshape(2, -1).sum(axis=0).argmin()]
    rotation = np.array([[x, -y, 0], [y, x, 0], [0, 0, 1]])
    low, high = _extents(local @ rotation, is_flat)
    axis = int((high - low)[:2].argmax())
    sign = 1 if np.linspace(-1, 1, len(local)) @ local @ rotation[:, axis] >= 0 else -1
    x, y, _ = sign * rotation[:, axis]
    parts = (
        axes @ rotation @ (low + high) / 2,
        (high - low)[[axis, 1 - axis, 2]],
        axes @ [[x, -y, 0], [y, x, 0], [0, 0, 1]],
    )
    return Box(*map(torch.from_numpy, parts))


def _extents(values: np.ndarray, is_flat: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's ends."""
    ordered = np.sort(values, axis=0)

    def ends(fraction: float) -> np.ndarray:
        low, high = ordered[[int(fraction * len(values)), -1 - int(fraction * len(values))]]
        margin = (high - low) * fraction / (1 - 2 * fraction)
        return np.stack([low - margin, high + margin]).clip(ordered[0], ordered[-1])

    found, cores = ends(STRAY_FRACTION), ends(_FLAT_FRACTION)
    if is_flat:
        thinnest = (cores[1] - cores[0]).argmin()
        found[:, thinnest] = cores[:, thinnest]
    return found[0], found[1]
