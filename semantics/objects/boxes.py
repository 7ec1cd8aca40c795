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
STRAY_FRACTION = 0.05  # of the rest, at most, left outside the box at each end of each axis
WIDEST_GAP = 0.008  # of the length; a wider one parts strays from the thing
_HEADING_STRAYS = 0.06  # left out at each end, in choosing the heading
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
    means, chances = means.cpu().double(), weights.cpu().double().sqrt() + 1e-12
    count = min(MOST_POINTS, 4 * len(means))
    steps = (torch.arange(count, dtype=torch.float64) + 0.5) / count * chances.sum()
    points = means[torch.searchsorted(chances.cumsum(dim=0), steps).clamp(max=len(means) - 1)]
    _, distances = median_and_radii(points)
    return points[distances <= FAR_OFF * distances.quantile(0.75)]


def upright_axes(up: Tensor) -> Tensor:
    """Float64 [3, 3] on the CPU: a rotation whose last column is up."""
    up = torch.nn.functional.normalize(up.cpu().double(), dim=0)
    east = torch.nn.functional.normalize(torch.linalg.cross(up, torch.eye(3).double()[up.abs().argmin()]), dim=0)
    return torch.stack([east, torch.linalg.cross(up, east), up], dim=1)


def upright_box(points: Tensor, up: Tensor) -> Box:
    """The one with the least area from above, about float64 points [M, 3]."""
    east, north, up = upright_axes(up).T
    angles = torch.arange(2 * _HEADINGS, dtype=torch.float64)[:, None] * (math.pi / 2 / _HEADINGS)
    headings = angles.cos() * east + angles.sin() * north
    spread = np.sort((headings @ points.T).numpy())  # ten times as quick as torch's quantile
    strays = round(_HEADING_STRAYS * (len(points) - 1))
    lengths = spread[:, -1 - strays] - spread[:, strays]
    first = int((lengths[:_HEADINGS] * lengths[_HEADINGS:]).argmin())
    along = headings[first if lengths[first] >= lengths[first + _HEADINGS] else first + _HEADINGS]
    rotation = torch.stack([along, torch.linalg.cross(up, along), up], dim=1)
    low, high = _extents(points @ rotation)
    return Box(rotation @ (low + high) / 2, high - low, rotation)


def _extents(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's ends: past its outermost few values, but only until a gap, so that a spout counts and fog not."""
    count = int(STRAY_FRACTION * len(values)) + 1
    ends = [(sign * values).topk(count, dim=0).values.flip(0) for sign in (-1, 1)]  # from the inside out
    widest_gap = WIDEST_GAP * (ends[0][0] + ends[1][0])
    low, high = (end.gather(0, (end.diff(dim=0) <= widest_gap).cumprod(dim=0).sum(dim=0)[None])[0] for end in ends)
    return -low, high
