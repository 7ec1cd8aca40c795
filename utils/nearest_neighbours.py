"""Nearest neighbours on the CPU, by a k-d tree."""

import torch
from scipy.spatial import cKDTree
from torch import Tensor


def neighbours(among: Tensor, of: Tensor, ranks: int | list[int], within: float = torch.inf) -> tuple[Tensor, Tensor]:
    """Distances and rows [len(of), k], nearest first. Where there are too few, infinity and the last row."""
    ranks = list(range(1, ranks + 1)) if isinstance(ranks, int) else ranks
    tree = cKDTree(among.numpy(), balanced_tree=False)
    distances, rows = tree.query(of.numpy(), ranks, distance_upper_bound=within, workers=-1)
    return torch.from_numpy(distances).float(), torch.from_numpy(rows).clamp(max=len(among) - 1)
