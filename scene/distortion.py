"""Lens models: where a ray (x, y, 1) lands, before focal length and principal point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Coordinates = tuple[np.ndarray, np.ndarray]


def _pinhole(x: np.ndarray, y: np.ndarray) -> Coordinates:
    return x, y


def _series(r2: np.ndarray, *coefficients: float) -> np.ndarray:
    """1 + c0 r^2 + c1 r^4 + ..."""
    total = np.zeros_like(r2)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * r2
    return 1 + total


def _tangential(x: np.ndarray, y: np.ndarray, p1: float, p2: float) -> Coordinates:
    r2 = x * x + y * y
    return 2 * p1 * x * y + p2 * (r2 + 2 * x * x), 2 * p2 * x * y + p1 * (r2 + 2 * y * y)


def _radial(x: np.ndarray, y: np.ndarray, *k: float) -> Coordinates:
    scale = _series(x * x + y * y, *k)
    return x * scale, y * scale


def _opencv(x: np.ndarray, y: np.ndarray, k1: float, k2: float, p1: float, p2: float, *k3_to_k6: float) -> Coordinates:
    r2 = x * x + y * y
    scale = _series(r2, k1, k2, *k3_to_k6[:1]) / _series(r2, *k3_to_k6[1:])
    dx, dy = _tangential(x, y, p1, p2)
    return x * scale + dx, y * scale + dy


def _brown(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Coordinates:
    """Four radial terms in one series; p1 and p2 as OpenCV orders them; the skew in units of fx."""
    k1, k2, k3, k4, p1, p2, p3, p4, skew = coefficients
    r2 = x * x + y * y
    scale, growth = _series(r2, k1, k2, k3, k4), _series(r2, p3, p4)
    dx, dy = _tangential(x, y, p1, p2)
    x, y = x * scale + dx * growth, y * scale + dy * growth
    return x + skew * y, y


def _brown_fisheye(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Coordinates:
    return _brown(*_fisheye(x, y), *coefficients)


def _fisheye(x: np.ndarray, y: np.ndarray, *k: float) -> Coordinates:
    radius = np.maximum(np.hypot(x, y), 1e-12)
    scale = np.arctan(radius) / radius
    return _radial(x * scale, y * scale, *k)


def _thin_prism_fisheye(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Coordinates:
    k1, k2, p1, p2, k3, k4, sx, sy = coefficients
    x, y = _fisheye(x, y)
    r2 = x * x + y * y
    scale = _series(r2, k1, k2, k3, k4)
    dx, dy = _tangential(x, y, p1, p2)
    return x * scale + dx + sx * r2, y * scale + dy + sy * r2


def _rad_tan_thin_prism_fisheye(x: np.ndarray, y: np.ndarray, *coefficients: float) -> Coordinates:
    *k, p0, p1, s0, s1, s2, s3 = coefficients
    x, y = _fisheye(x, y, *k)
    r2 = x * x + y * y
    dx, dy = _tangential(x, y, p1, p0)
    return x + dx + (s0 + s1 * r2) * r2, y + dy + (s2 + s3 * r2) * r2


def _field_of_view(x: np.ndarray, y: np.ndarray, omega: float) -> Coordinates:
    if abs(omega) < 1e-6:
        return x, y
    radius = np.maximum(np.hypot(x, y), 1e-12)
    scale = np.arctan(2 * radius * float(np.tan(omega / 2))) / (radius * omega)
    return x * scale, y * scale


def _division(x: np.ndarray, y: np.ndarray, k: float) -> Coordinates:
    scale = 2 / (1 + np.sqrt(1 - 4 * k * (x * x + y * y)))
    return x * scale, y * scale


def _unified(x: np.ndarray, y: np.ndarray, alpha: float, beta: float) -> Coordinates:
    depth = alpha * np.sqrt(beta * (x * x + y * y) + 1) + 1 - alpha
    return x / depth, y / depth


class LensModel(NamedTuple):
    focal_count: int  # parameters are f or fx, fy; then cx, cy; then the coefficients
    coefficient_count: int
    distort: Callable[..., Coordinates]

    @property
    def parameter_count(self) -> int:
        return self.focal_count + 2 + self.coefficient_count


# In the order of COLMAP's model ids.
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": LensModel(1, 0, _pinhole),
    "PINHOLE": LensModel(2, 0, _pinhole),
    "SIMPLE_RADIAL": LensModel(1, 1, _radial),
    "RADIAL": LensModel(1, 2, _radial),
    "OPENCV": LensModel(2, 4, _opencv),
    "OPENCV_FISHEYE": LensModel(2, 4, _fisheye),
    "FULL_OPENCV": LensModel(2, 8, _opencv),
    "FOV": LensModel(2, 1, _field_of_view),
    "SIMPLE_RADIAL_FISHEYE": LensModel(1, 1, _fisheye),
    "RADIAL_FISHEYE": LensModel(1, 2, _fisheye),
    "THIN_PRISM_FISHEYE": LensModel(2, 8, _thin_prism_fisheye),
    "RAD_TAN_THIN_PRISM_FISHEYE": LensModel(2, 12, _rad_tan_thin_prism_fisheye),
    "SIMPLE_DIVISION": LensModel(1, 1, _division),
    "DIVISION": LensModel(2, 1, _division),
    "SIMPLE_FISHEYE": LensModel(1, 0, _fisheye),
    "FISHEYE": LensModel(2, 0, _fisheye),
    "EUCM": LensModel(2, 2, _unified),
}
# Metashape's and RealityScan's lenses, which COLMAP has no model for.
LENS_MODELS = COLMAP_MODELS | {"BROWN": LensModel(2, 9, _brown), "BROWN_FISHEYE": LensModel(2, 9, _brown_fisheye)}
