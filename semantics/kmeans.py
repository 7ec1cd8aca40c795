"""k-means, seeded as in k-means|| (Bahmani et al., 2012), with the same result on every run, on a GPU too."""

import torch
from torch import Tensor

from utils.sum_by import sum_by

ROWS_PER_PASS = {"cuda": 16_384, "cpu": 256}  # few on the CPU, so that the distances stay in its cache
_SEED_ROUNDS = 4
_ROUNDS = 5


def fit_centers(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Up to `count` centres for points [M, E]. Seeds favour points far from earlier ones, so rare kinds get one."""
    per_round, chances = -(-count // _SEED_ROUNDS), torch.full_like(points[:, 0], torch.inf)
    centers = newest = points[draw(torch.ones_like(chances), per_round, generator)]
    for _ in range(_SEED_ROUNDS - 1):
        if len(newest):
            chances = chances.minimum((points - newest[nearest(points, newest)]).square().sum(dim=1))
        newest = points[draw(chances, per_round, generator)]
        centers = torch.cat([centers, newest])
    for _ in range(_ROUNDS):
        sums = sum_by(nearest(points, centers), torch.nn.functional.pad(points, (0, 1), value=1), len(centers))
        sums = sums[sums[:, -1] > 0]
        centers = sums[:, :-1] / sums[:, -1:]
    return centers


def nearest(points: Tensor, centers: Tensor) -> Tensor:
    """int64 [M]: each point's nearest centre."""
    offsets = -0.5 * centers.square().sum(dim=1)
    chunks = points.split(ROWS_PER_PASS[points.device.type])
    return torch.cat([torch.addmm(offsets, chunk, centers.T).max(dim=1).indices for chunk in chunks])


def draw(chances: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Up to `count` distinct rows, drawn by their chances [M]; never one whose chance is 0."""
    waits = torch.empty(len(chances)).exponential_(generator=generator).to(chances.device) / chances
    return waits.argsort(stable=True)[: min(count, int((chances > 0).sum()))]
