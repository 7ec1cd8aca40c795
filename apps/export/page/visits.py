"""Where a flight to each region ends: at the photo's place that shows it best, facing what shows of it from there."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from apps.export.page.answers import PageAnswers

_UNHIDDEN_POWER = 4  # a view that hides a sixth more of a thing must show it twice as large
_RADIUS_PER_DEVIATION = 1.5


@dataclass(frozen=True)
class Visits:
    """In the capture's frame. A region that no view shows has a radius of 0."""

    eyes: np.ndarray  # [R, 3]
    centers: np.ndarray  # [R, 3]
    radii: np.ndarray  # [R]


def sums_in_view(superpoints: Tensor, rays: Tensor, angles: Tensor, count: int) -> Tensor:
    """[count, 6] on the CPU, over each superpoint's solid angle: of 1, the distance, its square, and the direction.

    `rays` [M, 3] go from the eye to Gaussians, of which `angles` [M] show.
    """
    distances = rays.norm(dim=1, keepdim=True)
    values = torch.cat([torch.ones_like(distances), distances, distances.square(), F.normalize(rays, dim=1)], dim=1)
    weighted = (angles[:, None] * values).double()  # a GPU adds in any order, which float64 hides from float32
    return weighted.new_zeros(count, 6).index_add_(0, superpoints, weighted).float().cpu()


def find_visits(answers: PageAnswers, eyes: np.ndarray, sums: Tensor, roominess: Tensor) -> Visits:
    """`sums` [P, V, 6] are of the views from `eyes` [V, 3]. The best shows most of a region, and then largest."""
    members = torch.from_numpy(np.unpackbits(answers.regions, axis=1, count=len(sums), bitorder="little")).float()
    of_regions = torch.tensordot(members, sums, dims=1)
    unhidden = of_regions[..., 2] / (members @ sums[..., 2].amax(dim=1, keepdim=True)).clamp_min(1e-30)
    best = (unhidden**_UNHIDDEN_POWER * of_regions[..., 0] * roominess).argmax(dim=1)
    chosen = of_regions[torch.arange(len(best)), best]
    means = chosen / chosen[:, :1].clamp_min(1e-30)
    distances, directions = means[:, 1], means[:, 3:]
    radii = _RADIUS_PER_DEVIATION * distances * (1 - directions.square().sum(dim=1)).clamp_min(1e-4).sqrt()
    offsets = distances[:, None] * F.normalize(directions, dim=1)
    return Visits(eyes[best.numpy()], eyes[best.numpy()] + offsets.numpy(), radii.numpy())
