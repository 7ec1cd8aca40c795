"""Nearest neighbours on the CPU, by OpenCV's exact k-d tree. SciPy's is slower, and takes half a second to import."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from utils.thread_map import thread_map

_ONE_TREE: dict[str, Any] = {"algorithm": 4, "leaf_max_size": 16}  # FLANN_INDEX_KDTREE_SINGLE, whose search is exact
_POINTS_PER_TASK = 8192
_FAR = 1e18  # the search leaves its results unwritten where a squared distance is not finite


def neighbours(among: Tensor, of: Tensor, ranks: int | list[int], within: float = torch.inf) -> tuple[Tensor, Tensor]:
    """Distances and rows [len(of), k], nearest first. Where too few are `within`, infinity and the last row."""
    columns = np.arange(ranks) if isinstance(ranks, int) else np.subtract(ranks, 1)
    shape, count = (len(of), len(columns)), min(int(columns.max()) + 1, len(among))
    squares, rows = np.full(shape, np.inf, np.float32), np.zeros(shape, np.int64)
    if count:
        points, asked = (each.float().nan_to_num(_FAR).clamp(-_FAR, _FAR).contiguous().numpy() for each in (among, of))
        tree, exists = cv2.flann.Index(points, _ONE_TREE), columns < count

        def search(start: int) -> None:
            some = slice(start, start + _POINTS_PER_TASK)
            found = tree.knnSearch(asked[some], count)
            rows[some, exists], squares[some, exists] = (part[:, columns[exists]] for part in found)

        starts = range(0, len(of), _POINTS_PER_TASK)
        list((thread_map if len(starts) > 1 else map)(search, starts))
    is_found = (distances := np.sqrt(squares)) < within
    return (
        torch.from_numpy(np.where(is_found, distances, np.inf)),
        torch.from_numpy(np.where(is_found, rows, len(among) - 1)),
    )
