"""Which capture to open, and how."""

import math
from dataclasses import dataclass, field

from utils.user_error import UserError


@dataclass
class SceneSettings:
    name: str | None = None  # a named scene, read from data/<name>; with no path either, the built-in scene
    path: str | None = None  # a capture's folder, its pose file or one COLMAP model; or a video or bare photos
    url: str | None = None  # the zip archive that a named scene is downloaded from when data/<name> is absent
    images: str | None = None  # the photo folder inside the capture, such as images_4; null finds it
    masks: str = "auto"  # the mask folder inside the capture; auto: its own masks and its photos' border; none
    downscale: float | None = None  # divide each side of the photos by this; null is 1, or more in a light recipe
    resolution: int | None = None  # the original Feature 3DGS's -r: 1, 2, 4, 8, -1, -2 or a width
    size: list[int] | None = None  # stretch every view to [width, height]
    holdout_every: int = 8  # hold out every Nth photo unless the capture has its own split; 0 trains on all
    split: str = "first"  # first: by name, from the first photo; original: by stem, from the third
    alpha: str = "composite"  # composite: blend transparent pixels onto the background; ignore: learn nothing there
    background: list[float] = field(default_factory=lambda: [0.0, 0.0, 0.0])  # red, green, blue in 0..1
    depth: bool = True  # read the capture's depth maps, if it has any
    depth_unit: float | None = None  # the length of a depth map's 1 in the poses' unit; null: the format's, or fitted
    max_views: int | None = None  # thin the photos out to this many sharp ones; 0 keeps all; null: 300 of an RGB-D log

    def __post_init__(self) -> None:
        for key in ("name", "path", "images", "masks"):
            if getattr(self, key) == "":
                raise UserError(f"scene.{key} is empty; give it a value or leave it out.")
        if self.downscale is not None and not (math.isfinite(self.downscale) and self.downscale >= 1):
            raise UserError(f"scene.downscale is {self.downscale:g}; use 1 for full size, 2 for half, and so on.")
        if self.resolution is not None and (self.resolution == 0 or self.resolution < -2):
            raise UserError(
                f"scene.resolution is {self.resolution}; use 1, 2, 4, 8, -1, -2 or a width. "
                "To train at a teacher's size, set scene.size=[WIDTH,HEIGHT]."
            )
        if self.size is not None and (len(self.size) != 2 or min(self.size) < 1):
            raise UserError(f"scene.size is {self.size}; use [WIDTH,HEIGHT] in pixels.")
        if (self.downscale not in (None, 1)) + (self.resolution is not None) + (self.size is not None) > 1:
            raise UserError("scene.downscale, scene.resolution and scene.size each set the views' size; keep one.")
        if self.holdout_every < 0 or self.holdout_every == 1:
            raise UserError(f"scene.holdout_every is {self.holdout_every}; use 2 or more, or 0 to train on all photos.")
        if self.depth_unit is not None and not 1e-12 < self.depth_unit < 1e12:
            raise UserError(f"scene.depth_unit is {self.depth_unit:g}; use a length above 0, as 0.001 for millimetres.")
        if self.max_views is not None and (self.max_views < 0 or self.max_views == 1):
            raise UserError(f"scene.max_views is {self.max_views}; use 2 or more, or 0 to keep every photo.")
        if self.split not in ("first", "original"):
            raise UserError(f"scene.split is '{self.split}'; use first or original.")
        if self.alpha not in ("composite", "ignore"):
            raise UserError(f"scene.alpha is '{self.alpha}'; use composite or ignore.")
        if len(self.background) != 3 or not all(0 <= value <= 1 for value in self.background):
            raise UserError(f"scene.background is {self.background}; use three values in 0..1, such as [1,1,1].")


def size_at_resolution(width: int, height: int, rule: int) -> tuple[int, int]:
    """The size that the original trains a photo at, under its -r."""
    if rule in (1, 2, 4, 8):
        return round(width / rule), round(height / rule)
    if rule == -2:
        return 480, 320
    new_width = rule if rule > 0 else min(width, 1600)
    return new_width, height * new_width // width
