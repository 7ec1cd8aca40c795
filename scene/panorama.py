"""An equirectangular photo of the whole sphere, as the lens of six pinhole views: the faces of a cube."""

import math
from dataclasses import dataclass

import numpy as np

from scene.lens import Lens
from utils.user_error import UserError

EQUIRECTANGULAR = "EQUIRECTANGULAR"
FACES = {  # each one's right, down and forward, in the panorama's axes
    "front": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "right": ((0, 0, -1), (0, 1, 0), (1, 0, 0)),
    "back": ((-1, 0, 0), (0, 1, 0), (0, 0, -1)),
    "left": ((0, 0, 1), (0, 1, 0), (-1, 0, 0)),
    "up": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "down": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
}
_SEAM_REACH = 0.03  # of the width
_LEAST_SEAM_CONTRAST = 3  # in levels of 255; a plain or black edge tells nothing


@dataclass(frozen=True)
class Panorama(Lens):
    """The picture's middle looks along +z, and its top along -y. `fx` and `fy` are pixels to a radian."""

    face: str = "front"

    @staticmethod
    def of_size(width: int, height: int, where: str) -> "Panorama":
        if not has_panorama_shape(width, height):
            raise UserError(
                f"{where} is a panorama of {width} x {height}, but one of 360 by 180 degrees is twice as wide as high. "
                "Pad a cropped one to the whole sphere, and mask the padding."
            )
        return Panorama(width, height, width / math.tau, height / math.pi, width / 2, height / 2, EQUIRECTANGULAR)

    @property
    def diverged(self) -> bool:
        return False

    def pinhole(self) -> Lens:
        side = max(1, round(self.width / 4))
        return Lens(side, side, side / 2, side / 2, side / 2, side / 2)

    def sampling_grid(self, pinhole: Lens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        right, down = pinhole.pixel_rays()
        x, y, z = (a * right + b * down + c for a, b, c in zip(*FACES[self.face], strict=True))
        columns = np.arctan2(x, z) * self.fx + (self.cx - 0.5)
        rows = np.arctan2(y, np.hypot(x, z)) * self.fy + (self.cy - 0.5)
        return columns, rows, np.ones(rows.shape, bool)


def has_panorama_shape(width: int, height: int) -> bool:
    return height > 0 and abs(width - 2 * height) <= max(1, width // 500)


def are_faces(names: list[str]) -> bool:
    """Whether these are the views of one panorama."""
    return bool(names) and names == [f"{face}/{names[0].partition('/')[2]}" for face in FACES]


def wraps_around(pixels: np.ndarray) -> bool:
    """Whether the left edge of [H, W, C] goes on from its right, as in no photo that merely has a panorama's shape."""
    reach = math.ceil(_SEAM_REACH * pixels.shape[1])
    left, right, inner_left, inner_right = (pixels[:, at, :3].astype(float) for at in (0, -1, reach, -1 - reach))
    is_seamless = np.abs(left - right).mean() < np.abs(inner_left - inner_right).mean() / 2
    return bool(is_seamless and left.std(axis=0).mean() > _LEAST_SEAM_CONTRAST)
