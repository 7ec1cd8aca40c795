"""Photo files to pixels, always in their stored orientation."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from scene.limits import MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE_PX, checked_size
from utils.user_error import UserError

PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
_EXIF_ORIENTATION = 0x0112
_JPEG_REDUCTIONS = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}


def read_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with Image.open(path) as image:
        return image.size


def read_orientation(path: Path) -> int:
    with Image.open(path) as image:
        return image.getexif().get(_EXIF_ORIENTATION, 1)


def read_pixels(path: Path, reduction: int = 1) -> np.ndarray:
    """uint8 [H, W, 3 or 4], RGB or RGBA."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
