"""What an edit first finds out about each selected thing: where it is, who sees it, and the surfaces about it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from apps.editing.crops import cropped, facing, ring_about, spread_out
from apps.editing.planes import ThickPlane, find_planes
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from semantics.blend import gather
from semantics.objects.boxes import surface_points
from utils.connected_components import connected_components
from utils.nearest_neighbours import neighbours

VIEWS = 12
REACH = 1.1  # of the thing's diagonal, from its centre: its surroundings
MOST_THINGS = 8
APART = 0.15  # of a selection's diagonal: a wider gap parts two things
LEAST_THING = 0.04  # of a selection's Gaussians
_CANDIDATE_VIEWS = 20
_SIDE_PX = 160
CORNERS = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 3)


@dataclass(frozen=True)
class ThingSurvey:
    """On the CPU, in the model's own frame."""

    points: Tensor  # [M, 3]: a sample of the thing's surface
    center: Tensor  # [3]
    diagonal: float
    cameras: list[Camera]  # of photos that show it well, from different sides
    photos: Sequence[Camera]  # all of them
    near: Tensor  # int64 [n], on the model's device: the rows of the thing and its surroundings
    shown: Tensor  # [n]: their blend weights in those views, in squared diagonals
    planes: list[ThickPlane]

    @property
    def pixel(self) -> float:
        """The width of a pixel at the thing, in the nearest of the photos."""
        return min(float((camera.center - self.center).norm()) / camera.fx for camera in self.cameras)

    @property
    def corners(self) -> Tensor:
        """[8, 3]: of a cube that holds the thing."""
        return self.center + 0.5 * self.diagonal * CORNERS


def separate_things(model: GaussianModel, rows: Tensor) -> list[Tensor]:
    """The selection as bool [N] for each group that stands apart, largest first. Strays go with the nearest."""
    indices = rows.nonzero()[:, 0]
    means = model.means[indices].nan_to_num(0, 0, 0).cpu()
    sample = means[:: len(means) // 1500 + 1]
    low, high = sample.quantile(torch.tensor([0.02, 0.98]), dim=0)
    gap = max(APART * float((high - low).norm()), 2.5 * float(neighbours(sample, sample, [4])[0].median()))
    distances = torch.cdist(sample.double(), sample.double())
    is_dense = (distances <= gap / 2).sum(dim=1) >= len(sample) // 150  # less the fog
    sample, pairs = sample[is_dense], (distances <= gap)[is_dense][:, is_dense].triu(1).nonzero()
    groups = connected_components(pairs.to(rows.device), len(sample)).cpu()
    sizes = groups.bincount()
    large = sizes.argsort(descending=True, stable=True)[:MOST_THINGS]
    large = large[sizes[large] >= LEAST_THING * len(sample)]
    if len(large) < 2:
        return [rows]
    kept = torch.isin(groups, large)
    owners = groups[kept][neighbours(sample[kept], means, 1)[1][:, 0]].to(rows.device)
    return [torch.zeros_like(rows).index_fill_(0, indices[owners == int(group)], True) for group in large]


def survey(model: GaussianModel, rows: Tensor, selected: Tensor, cameras: Sequence[Camera], up: Tensor) -> ThingSurvey:
    """Of the thing in `rows`, which is one of those `selected`. Without cameras, a ring about it stands in."""
    opacities = model.opacity_logits[rows].sigmoid()
    points = surface_points(model.means[rows].nan_to_num(0, 0, 0), opacities.nan_to_num(0)).float()
    low, high = points.quantile(torch.tensor([0.01, 0.99]), dim=0)
    center, diagonal = (low + high) / 2, max(float((high - low).norm()), 1e-6)
    photos = cameras or ring_about(center, diagonal, up, 4 * _SIDE_PX)
    cameras = spread_out(facing(photos, points), center, _CANDIDATE_VIEWS)

    is_near = (model.means - center.to(model.means)).norm(dim=1) < REACH * diagonal
    near = (is_near | (rows & model.means.isfinite().all(dim=1))).nonzero()[:, 0]
    corners, weights = center + 0.6 * diagonal * CORNERS, []
    for camera in cameras:
        crop = cropped(camera, corners, _SIDE_PX)
        pixel_area = float((camera.center - center).norm() / diagonal) ** 2 / (crop.fx * crop.fy)
        ones = model.means.new_full((crop.height, crop.width, 1), pixel_area)
        weights.append(gather(model, ones, crop)[near, 0].cpu())
    by_view, own = torch.stack(weights), rows[near].cpu()
    areas = by_view[:, own].sum(dim=1)
    clear = [camera for camera, area in zip(cameras, areas, strict=True) if area >= 0.3 * areas.quantile(0.8)]

    shown, means, others = by_view.mean(dim=0), model.means[near].cpu(), ~selected[near].cpu()
    eyes = torch.stack([camera.center.float() for camera in clear])
    planes = find_planes(means[others], shown[others], points, diagonal, eyes)
    return ThingSurvey(points, center, diagonal, spread_out(clear, center, VIEWS), photos, near, shown, planes)
