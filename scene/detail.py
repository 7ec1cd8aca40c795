"""How much fine texture a capture's photos have, and how sharp one of them is."""

from typing import NamedTuple

import cv2
import numpy as np

from scene.capture import Photo, View
from utils.thread_map import thread_map

SAMPLED_PHOTOS = 8
ROW_STEP = 4
COARSE_PX = 8
MEASURED_LINES = 96


class Detail(NamedTuple):
    texture: float  # the mean difference of neighbours in a row, in levels of 255: about 5 for a room, 10 for foliage
    sharpness: float  # `photo_sharpness`: about 0.1, and 0.03 for photos that are enlarged or blurred by two pixels


def photo_detail(views: list[View]) -> Detail:
    """Of a few of the photos, less what their masks hide."""
    textures, sharpnesses = zip(*thread_map(_detail_of, views[:: -(-len(views) // SAMPLED_PHOTOS)]), strict=True)
    return Detail(float(np.mean(textures)), float(np.median(sharpnesses)))


def photo_sharpness(photo: Photo) -> tuple[float, float]:
    """Along rows and along columns: the squared differences between neighbours, over those at COARSE_PX.

    Blur lowers the ratio, and neither exposure nor the amount of texture changes it.
    """
    green, valid = photo.rgb.numpy()[..., 1], None if photo.valid is None else photo.valid.numpy()
    return _row_sharpness(green, valid), _row_sharpness(green.T, None if valid is None else valid.T)


def _row_sharpness(picture: np.ndarray, valid: np.ndarray | None) -> float:
    if picture.shape[1] <= COARSE_PX:
        return 1.0
    rows = slice(None, None, max(len(picture) // MEASURED_LINES, 1))
    here, near, far = (np.s_[:, shift : picture.shape[1] - COARSE_PX + shift] for shift in (0, 1, COARSE_PX))
    lines = np.ascontiguousarray(picture[rows])
    mask = None if valid is None else (valid[rows][here] & valid[rows][near] & valid[rows][far]).astype(np.uint8)
    fine, coarse = (cv2.norm(lines[here], lines[other], cv2.NORM_L2SQR, mask) for other in (near, far))
    return (fine + 1) / (coarse + 1)


def _detail_of(view: View) -> tuple[float, tuple[float, float]]:
    photo = view.load_photo()
    differences = np.abs(np.diff(photo.rgb.numpy()[::ROW_STEP].astype(np.int16), axis=1))
    if photo.valid is not None:
        valid = photo.valid.numpy()[::ROW_STEP]
        differences = differences[valid[:, 1:] & valid[:, :-1]]
    return differences.sum() / max(differences.size, 1), photo_sharpness(photo)
