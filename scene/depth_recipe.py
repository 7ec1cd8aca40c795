"""From a stored depth map to camera z at the pixels of a view."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch

from scene.depth_file import read_confidence, read_depth
from scene.lens import Lens
from scene.panorama import FACES, Panorama
from scene.photo_file import oriented

_MAX_SMOOTH_RATIO = 1.05  # between neighbouring depths of one surface
_BUFFER_DENSITY = 0.9  # of the z-buffer, relative to the sensor: a little coarser, so that surfaces have no cracks


@dataclass(frozen=True, eq=False)
class DepthCamera:
    lens: Lens  # a pinhole
    to_color: np.ndarray  # float64 [4, 4], rigid: from this camera's axes to the colour camera's


@dataclass(frozen=True, eq=False)
class DepthRecipe:
    """One stored depth map, and what is done to it."""

    path: Path
    unit: float  # the length of a stored 1, in the capture's unit
    camera: DepthCamera | None = None  # None: the map is stretched over the stored photo
    confidence_path: Path | None = None  # a picture that is black where the depth is not to be trusted
    orientation: int = 1  # the EXIF orientation to apply

    def read(self) -> np.ndarray:
        """float32 [h, w], in the capture's unit."""
        depth = read_depth(self.path) * np.float32(self.unit)
        if self.confidence_path is not None:
            depth *= read_confidence(self.confidence_path, depth.shape[1], depth.shape[0])
        return oriented(depth, self.orientation)

    def register(self, depth: np.ndarray, photo_lens: Lens, width: int, height: int) -> np.ndarray:
        """What was `read`, as float32 [height, width] for the view of that size of a photo of `photo_lens`."""
        view = photo_lens.pinhole().resized(width, height)
        if self.camera is None:
            depth = _resampled(depth, photo_lens.resized(depth.shape[1], depth.shape[0]), view)
            # A panorama has no one z, so its map holds distances.
            return depth / np.hypot(np.hypot(*view.pixel_rays()), 1) if isinstance(photo_lens, Panorama) else depth
        sensor = self.camera.lens.resized(depth.shape[1], depth.shape[0])
        buffer = _buffer_lens(sensor, view)
        return _resampled(_z_buffered(depth, sensor, self.camera.to_color, buffer), buffer, view)


def _buffer_lens(sensor: Lens, view: Lens) -> Lens:
    """The view at the sensor's density. In larger pixels, the nearest of many depths would be too near."""
    across, down = _BUFFER_DENSITY * sensor.fx / view.fx, _BUFFER_DENSITY * sensor.fy / view.fy
    if min(across, down) >= 1 and max(across, down) < 1.1:
        return view
    return view.resized(*(max(1, min(round(side), 4096)) for side in (view.width * across, view.height * down)))


def _z_buffered(depth: np.ndarray, sensor: Lens, to_color: np.ndarray, target: Lens) -> np.ndarray:
    """The nearest of the sensor's points in each pixel of `target`."""
    projection = np.array([[target.fx, 0, target.cx], [0, target.fy, target.cy], [0, 0, 1]]) @ to_color[:3]
    x, y = sensor.pixel_rays()
    columns, rows, z = ((a * x + (b * y + c)) * depth + translation for a, b, c, translation in projection.tolist())
    with np.errstate(all="ignore"):
        columns, rows = columns / z, rows / z
    seen = (depth > 0) & (z > 0) & (columns >= 0) & (columns < target.width) & (rows >= 0) & (rows < target.height)
    pixels = torch.from_numpy(rows[seen].astype(np.int64) * target.width + columns[seen].astype(np.int64))
    nearest = torch.zeros(target.height * target.width, dtype=torch.float32)
    nearest.scatter_reduce_(0, pixels, torch.from_numpy(z[seen]), "amin", include_self=False)
    return nearest.view(target.height, target.width).numpy()


def _resampled(depth: np.ndarray, lens: Lens, view: Lens) -> np.ndarray:
    """Interpolated within a surface, and the nearest pixel's at its edge, so that no depth lies between two."""
    if lens == view:
        return depth
    columns, rows, seen = _sampling_grid(lens, view)

    def sampled(values: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(values, columns, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)

    around = np.ones((3, 3), np.uint8)
    is_smooth = (cv2.dilate(depth, around) < _MAX_SMOOTH_RATIO * cv2.erode(depth, around)).view(np.uint8)
    blended, nearest = sampled(depth, cv2.INTER_LINEAR), sampled(depth, cv2.INTER_NEAREST)
    return np.where(sampled(is_smooth, cv2.INTER_NEAREST), blended, nearest) * seen


@lru_cache(maxsize=len(FACES))
def _sampling_grid(lens: Lens, view: Lens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return lens.sampling_grid(view)
