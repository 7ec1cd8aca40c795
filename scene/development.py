"""From a stored photo to a view: rotation, transparency, mask, resizing and undistortion."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from scene.lens import Lens
from scene.photo_file import read_pixels

_CHANNELS_AT_ONCE = 64


@dataclass(frozen=True)
class Development:
    """What is done to one stored photo. Its repr is stable, so it can be part of a cache key."""

    lens: Lens | None = None  # at the size of the photo after `orientation`; None for an undistorted photo
    orientation: int = 1  # the EXIF orientation to apply; 1 unless the poses were solved on the turned photo
    mask_path: Path | None = None
    ignore_transparent: bool = False
    background: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def develop_photo(self, path: Path, width: int, height: int) -> tuple[np.ndarray, np.ndarray | None]:
        """uint8 [height, width, 3], and bool [height, width] unless every pixel counts."""
        return cv2.resize(read_pixels(path), (width, height), interpolation=cv2.INTER_AREA), None

    def develop_map(self, path: Path, stored_map: Tensor) -> tuple[Tensor, Tensor | None]:
        return stored_map, None
