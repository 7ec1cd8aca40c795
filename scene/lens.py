"""The camera that took a stored photo, and the pinhole view that is cut from it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from scene.distortion import LENS_MODELS, Coordinates
from scene.limits import MAX_PHOTO_SIDE_PX
from utils.user_error import UserError

# A pinhole view stretches without bound towards 90 degrees off its axis, so a fisheye is cropped to 60.
_MAX_TANGENT = math.tan(math.radians(60))
_RADII = np.tan(np.linspace(0, math.radians(85), 1024))
_BORDER = np.linspace(0, 1, 33)


@dataclass(frozen=True)
class Lens:
    """Intrinsics in pixels, with the first pixel's centre at 0.5, and a distortion model of `LENS_MODELS`."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "PINHOLE"
    coefficients: tuple[float, ...] = ()

    @staticmethod
    def from_parameters(model: str, width: int, height: int, parameters: Sequence[float], where: str) -> Lens:
        """Check a camera given in COLMAP's terms. `where` names it in errors."""
        if model not in LENS_MODELS:
            raise unknown_model(where, model)
        focal_count, expected = LENS_MODELS[model].focal_count, LENS_MODELS[model].parameter_count
        if len(parameters) != expected:
            raise UserError(f"{where} has {len(parameters)} parameters, but {model} takes {expected}. Export it again.")
        if not (1 <= width <= MAX_PHOTO_SIDE_PX and 1 <= height <= MAX_PHOTO_SIDE_PX):
            raise UserError(f"{where} is {width} x {height}; each side must be 1 to {MAX_PHOTO_SIDE_PX:,} pixels.")
        fx, fy = parameters[0], parameters[focal_count - 1]
        cx, cy, *coefficients = parameters[focal_count:]
        if not all(abs(value) < 1e12 for value in parameters) or min(fx, fy) < 1e-6:
            raise UserError(
                f"{where} has the parameters {list(parameters)}; they must be finite, with a focal length above 0. "
                "Solve the poses again."
            )
        if not any(coefficients) and "FISHEYE" not in model:
            return Lens(width, height, fx, fy, cx, cy)
        return Lens(width, height, fx, fy, cx, cy, model, tuple(coefficients))

    @property
    def distorted(self) -> bool:
        return self.model != "PINHOLE"

    @property
    def diverged(self) -> bool:
        """Whether the distortion is so strong that no pinhole view can be cut from the photo."""
        return self.distorted and _inscribed_pinhole(self) is None

    def resized(self, width: int, height: int) -> Lens:
        if (width, height) == (self.width, self.height):
            return self
        sx, sy = width / self.width, height / self.height
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=self.cx * sx, cy=self.cy * sy
        )

    def pinhole(self) -> Lens:
        """The widest pinhole view of the same focal length that the photo fills."""
        pinhole = _inscribed_pinhole(self) if self.distorted else self
        if pinhole is None:
            raise UserError(
                f"a {self.model} camera with the distortion {list(self.coefficients)} leaves no usable pinhole view, "
                "so its calibration has probably diverged. Solve the poses again with a simpler camera model."
            )
        return pinhole

    def pixel_rays(self) -> Coordinates:
        """Of a pinhole: where its columns [1, W] and rows [H, 1] meet the plane z = 1."""
        x = (np.arange(self.width, dtype=np.float32)[None] + 0.5 - self.cx) / self.fx
        return x, (np.arange(self.height, dtype=np.float32)[:, None] + 0.5 - self.cy) / self.fy

    def sampling_grid(self, pinhole: Lens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel of `pinhole`: its column and row here (centres at whole numbers), and whether it is seen."""
        x, y = pinhole.pixel_rays()
        with np.errstate(all="ignore"):
            u, v = self.distort(*np.broadcast_arrays(x, y))
            u, v = u * self.fx + self.cx, v * self.fy + self.cy
        seen = (u >= 0) & (u <= self.width) & (v >= 0) & (v <= self.height)
        seen &= x * x + y * y <= self._radial_profile[0][-1] ** 2
        return np.where(seen, u - 0.5, 0), np.where(seen, v - 0.5, 0), seen

    def distort(self, x: np.ndarray, y: np.ndarray) -> Coordinates:
        return LENS_MODELS[self.model].distort(x, y, *self.coefficients)

    def _undistort(self, u: np.ndarray, v: np.ndarray) -> Coordinates:
        """Invert the radial part by table, which cannot diverge, then correct for the small remainder."""
        radii, distorted_radii = self._radial_profile
        aim_u, aim_v = u, v
        for _ in range(5):
            aim_radius = np.maximum(np.hypot(aim_u, aim_v), 1e-12)
            scale = np.interp(aim_radius, distorted_radii, radii) / aim_radius
            x, y = aim_u * scale, aim_v * scale
            landed_u, landed_v = self.distort(x, y)
            aim_u, aim_v = aim_u + u - landed_u, aim_v + v - landed_v
        return x, y

    @cached_property
    def _radial_profile(self) -> Coordinates:
        """Radii before and after distortion, up to where the model folds back on itself."""
        axis = np.zeros_like(_RADII)
        with np.errstate(all="ignore"):
            distorted = (self.distort(_RADII, axis)[0] - self.distort(-_RADII, axis)[0]) / 2
            end = int(np.argmin(np.append(np.diff(distorted) > 0, False))) + 1
        return _RADII[:end], distorted[:end]


@lru_cache(maxsize=8192)
def _inscribed_pinhole(lens: Lens) -> Lens | None:
    zeros, ones = np.zeros_like(_BORDER), np.ones_like(_BORDER)
    u = (np.stack([zeros, ones, _BORDER, _BORDER]) * lens.width - lens.cx) / lens.fx  # left, right, top, bottom
    v = (np.stack([_BORDER, _BORDER, zeros, ones]) * lens.height - lens.cy) / lens.fy
    with np.errstate(all="ignore"):
        x, y = lens._undistort(u, v)
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return None
    # Cut at whole pixels, so that a lens with little distortion is resampled close to its own pixel centres.
    left = math.ceil(max(x[0].max(), min(-_MAX_TANGENT, u.min())) * lens.fx + lens.cx - 0.25)
    right = math.floor(min(x[1].min(), max(_MAX_TANGENT, u.max())) * lens.fx + lens.cx + 0.25)
    top = math.ceil(max(y[2].max(), min(-_MAX_TANGENT, v.min())) * lens.fy + lens.cy - 0.25)
    bottom = math.floor(min(y[3].min(), max(_MAX_TANGENT, v.max())) * lens.fy + lens.cy + 0.25)
    width, height = right - left, bottom - top
    if not (lens.width / 4 <= width <= 4 * lens.width and lens.height / 4 <= height <= 4 * lens.height):
        return None
    return Lens(width, height, lens.fx, lens.fy, lens.cx - left, lens.cy - top)


def unknown_model(where: str, model: str) -> UserError:
    return UserError(
        f"{where} has the camera model {model}, which cannot be turned into a pinhole view. "
        "Solve the poses with a model such as OPENCV, or EQUIRECTANGULAR for 360-degree panoramas."
    )
