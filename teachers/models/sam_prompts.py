"""Where SAM is asked for masks."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.kernels import has_kernels, run_stage
from teachers.models.pretrained import fitted_size

PLACE_WEIGHT = 2.0  # of a position in 0..1, against an embedding of unit length
SETTLING_ROUNDS = 2
POINTS_MULTIPLE = 16  # a GPU decodes a photo's prompts in groups of so many


@dataclass(frozen=True)
class Prompts:
    grid: int  # points along the long side
    extra: int = 0
    skip: bool = False  # those that would find nothing new

    def points(self, embeddings: Tensor) -> Tensor:
        """[B, P, 2], x and y in 0..1, for SAM's embeddings [B, C, rows, columns].

        A grid spends most of its points on walls and floors, and misses small things. So each extra point goes to the
        cell that is least like any that has one, and then settles in the middle of the cells that resemble it.
        """
        count, _, rows, columns = embeddings.shape
        grid = cell_centers(*fitted_size(rows, columns, self.grid), embeddings.device)
        extra = min(self.extra, rows * columns - len(grid))
        if extra <= 0:
            return grid.expand(count, -1, -1)
        places, looks = cell_centers(rows, columns, embeddings.device), embeddings.flatten(2).mT
        looks = F.normalize(looks - looks.mean(dim=1, keepdim=True), dim=2)
        cells = torch.cat([looks, PLACE_WEIGHT * places.expand(count, -1, -1)], dim=2)
        distances, photos = torch.cdist(cells, cells), torch.arange(count, device=cells.device)[:, None]
        nearest = torch.cdist(grid, places).argmin(dim=1).expand(count, -1)
        farthest = farthest_cells(distances, distances[photos, nearest].amin(dim=1), extra)
        centers = cells[photos, torch.cat([nearest, farthest], dim=1)]
        numbers = torch.arange(centers.shape[1], device=cells.device)[:, None]
        for _ in range(SETTLING_ROUNDS):
            owned = (torch.cdist(centers, cells).argmin(dim=1, keepdim=True) == numbers).float()
            centers = owned @ cells / owned.sum(dim=2, keepdim=True).clamp_min(1)
        settled = places[torch.cdist(centers[:, len(grid) :], cells).argmin(dim=2)]
        return torch.cat([grid.expand(count, -1, -1), settled], dim=1)


def farthest_cells(distances: Tensor, gaps: Tensor, count: int) -> Tensor:
    """[B, count], from the cells' distances [B, T, T]. It overwrites their gaps [B, T] to those chosen so far."""
    chosen = gaps.new_empty(len(gaps), count, dtype=torch.long)
    if has_kernels(gaps.device):
        sizes = {"photos": len(gaps), "cells": gaps.shape[1], "count": count}
        run_stage("farthest_cells", **sizes, distances=distances, gaps=gaps, chosen=chosen)
        return chosen
    photos = torch.arange(len(gaps), device=gaps.device)
    for each in chosen.unbind(1):
        gaps = torch.minimum(gaps, distances[photos, each.copy_(gaps.argmax(dim=1))])
    return chosen


def unsettled(points: Tensor, tried: Tensor, logits: Tensor) -> Tensor:
    """Of points [P, 2], those in no mask, or in other masks than any `tried` one. Those gave `logits` [K, h, w]."""

    def masks_at(places: Tensor) -> Tensor:
        return logits[:, (places[:, 1] * logits.shape[1]).long(), (places[:, 0] * logits.shape[2]).long()] > 0

    inside = masks_at(points)
    is_settled = inside.any(dim=0) & (inside[:, :, None] == masks_at(tried)[:, None]).all(dim=0).any(dim=1)
    count = len(points) - int(is_settled.sum())
    return points[is_settled.byte().argsort(stable=True)[: count + -count % POINTS_MULTIPLE]]


def cell_centers(rows: int, columns: int, device: torch.device) -> Tensor:
    """[rows * columns, 2]: x and y in 0..1."""
    x, y = ((torch.arange(count, device=device) + 0.5) / count for count in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).flatten(0, 1)
