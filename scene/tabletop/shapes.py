"""Signed distances to simple shapes. Points are float32 [3, N] with z up; distances are [N], negative inside."""

from collections.abc import Callable

import numpy as np

Solid = Callable[[np.ndarray], np.ndarray]
Triple = tuple[float, float, float]


def column(values: Triple) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("in,in->n", vectors, vectors))


def transform(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """matrix @ vectors, without BLAS, whose threads cost more than they save on products this thin."""
    return np.einsum("ij,jn->in", matrix, vectors)


def z_rotation(degrees: float) -> np.ndarray:
    """The rotation about the vertical, [3, 3]."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)


def ball(center: Triple, radius: float) -> Solid:
    middle = column(center)
    return lambda points: length(points - middle) - radius


def ellipsoid(center: Triple, radii: Triple) -> Solid:
    """A lower bound on the distance, which is all that marching needs."""
    middle, squeeze = column(center), min(radii) / column(radii)
    return lambda points: length((points - middle) * squeeze) - min(radii)


def rod(start: Triple, end: Triple, start_radius: float, end_radius: float) -> Solid:
    origin, axis = column(start), column(end) - column(start)
    per_length = axis[:, 0] / (axis**2).sum()

    def distance(points: np.ndarray) -> np.ndarray:
        offsets = points - origin
        along = (per_length @ offsets).clip(0, 1)
        return length(offsets - axis * along) - (start_radius + (end_radius - start_radius) * along)

    return distance


def ring(center: Triple, radius: float, thickness: float, upright: bool = False) -> Solid:
    """A torus that lies flat, or stands in the x-z plane."""
    middle = column(center)

    def distance(points: np.ndarray) -> np.ndarray:
        x, y, z = points - middle
        across, axial = (z, y) if upright else (y, z)
        return np.sqrt((np.sqrt(x * x + across * across) - radius) ** 2 + axial * axial) - thickness

    return distance


def drum(bottom: float, top: float, radius: float, rounding: float, flare: float = 0.0) -> Solid:
    """A cylinder on the vertical axis, whose radius grows by `flare` per unit of height."""

    def distance(points: np.ndarray) -> np.ndarray:
        x, y, z = points
        outward = np.sqrt(x * x + y * y) - (radius - rounding) - flare * (z - bottom)
        upward = np.abs(z - (top + bottom) / 2) - ((top - bottom) / 2 - rounding)
        return _corner_distance(np.stack([outward / (1 + flare**2) ** 0.5, upward])) - rounding

    return distance


def block(center: Triple, half_sizes: Triple, rounding: float, degrees: float = 0.0) -> Solid:
    middle, core, unrotate = column(center), column(half_sizes) - rounding, z_rotation(-degrees)
    return lambda points: _corner_distance(np.abs(unrotate @ (points - middle)) - core) - rounding


def blend(softness: float, first: Solid, *others: Solid) -> Solid:
    """The union, with creases filled in over about `softness`."""

    def distance(points: np.ndarray) -> np.ndarray:
        nearest = first(points)
        for shape in others:
            other = shape(points)
            closeness = np.maximum(softness - np.abs(nearest - other), 0)
            nearest = np.minimum(nearest, other) - closeness * closeness * (0.25 / softness)
        return nearest

    return distance


def carve(shape: Solid, hollow: Solid) -> Solid:
    return lambda points: np.maximum(shape(points), -hollow(points))


def _corner_distance(beyond: np.ndarray) -> np.ndarray:
    return length(np.maximum(beyond, 0)) + np.minimum(beyond.max(0), 0)
