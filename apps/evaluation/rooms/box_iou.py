"""The exact overlap of boxes, however they are rotated."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from torch import Tensor

from semantics.objects.boxes import Box

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([(corner, corner | bit) for corner in range(8) for bit in (1, 2, 4) if not corner & bit])
_SLACK = 1e-9  # of a side, so that an edge in another box's face is inside it

_Arrays = tuple[np.ndarray, ...]  # a box's centre, size and rotation


def box_around(points: Tensor, axes: Tensor) -> Box:
    """The smallest about float64 points [M, 3] that lies along the columns of `axes`."""
    low, high = (points @ axes).aminmax(dim=0)
    return Box(axes @ (low + high) / 2, high - low, axes)


def box_ious(ones: Sequence[Box], others: Sequence[Box]) -> np.ndarray:
    """[len(ones), len(others)]"""
    rows, columns = (
        [tuple(part.cpu().numpy() for part in (box.center, box.size, box.rotation)) for box in boxes]
        for boxes in (ones, others)
    )
    return np.array([_iou(one, other) for one in rows for other in columns]).reshape(len(rows), len(columns))


def _iou(one: _Arrays, other: _Arrays) -> float:
    reach = (np.linalg.norm(one[1]) + np.linalg.norm(other[1])) / 2
    if np.linalg.norm(one[0] - other[0]) > reach or min(*one[1], *other[1]) <= 0:
        return 0.0
    corners = np.concatenate([_edges_inside(one, other), _edges_inside(other, one)])
    try:
        shared = ConvexHull(corners - one[0]).volume if len(corners) else 0.0
    except QhullError:  # they only touch
        return 0.0
    return float(shared / (one[1].prod() + other[1].prod() - shared))


def _edges_inside(box: _Arrays, other: _Arrays) -> np.ndarray:
    """[M, 3]: the ends of what is left of a box's edges when they are clipped to the other (Liang and Barsky)."""
    ends = (box[0] + (_CORNERS * box[1]) @ box[2].T)[_EDGES]
    start, end = ((ends - other[0]) @ other[2] / other[1]).swapaxes(0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = (np.array([-1, 1])[:, None, None] * (0.5 + _SLACK) - start) / (end - start)
    enters, leaves = crossings.min(axis=0).max(axis=1).clip(min=0), crossings.max(axis=0).min(axis=1).clip(max=1)
    kept = enters <= leaves
    fractions = np.stack([enters, leaves], axis=1)[kept, :, None]
    return (ends[kept, :1] * (1 - fractions) + ends[kept, 1:] * fractions).reshape(-1, 3)
