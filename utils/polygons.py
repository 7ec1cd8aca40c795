"""The outline of a mask, as label files list it. A faulty one raises ValueError."""

from typing import Any

import numpy as np

_FARTHEST_PX = 2**20


def read_polygons(outline: Any) -> list[np.ndarray]:
    """A polygon is [[x, y], ...], OpenCV's [[[x, y]], ...] or COCO's [x, y, ...]. An outline is one, or a list."""
    polygons = _polygons([part for part in outline if part != []] if isinstance(outline, list) else outline)
    vertices = np.concatenate(polygons)
    if vertices.max() <= 1 and (vertices % 1).any():
        raise ValueError("the vertices are fractions of the picture, not pixels")
    return polygons


def _polygons(outline: Any) -> list[np.ndarray]:
    if not (isinstance(outline, list) and outline):
        raise ValueError("the segmentation is not a polygon or a list of polygons")
    if all(map(_is_vertex, outline)) or not any(isinstance(item, list) for item in outline):
        return [read_points(outline)]
    return [polygon for item in outline for polygon in _polygons(item)]


def _is_vertex(item: Any) -> bool:
    if not (isinstance(item, list) and item):
        return False
    return _is_vertex(item[0]) if len(item) == 1 else len(item) == 2 and not isinstance(item[0], list)


def read_points(numbers: Any) -> np.ndarray:
    values = np.array(numbers, np.float64).ravel()
    if len(values) % 2:
        raise ValueError(f"{len(values)} numbers are not pairs of x and y")
    if (wrong := values[~(np.abs(values) < _FARTHEST_PX)]).size:
        raise ValueError(f"a coordinate is {wrong[0]:g}")
    return values.reshape(-1, 2)
