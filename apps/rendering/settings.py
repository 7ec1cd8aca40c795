"""What render.py renders and writes."""

import math
from dataclasses import dataclass, field

from utils.user_error import UserError

PATH_FILE = "path.json"
PANELS = ("rgb", "features", "depth")
RAW_MAPS = ("features", "depth", "alpha")


def check_up(up: list[float] | None) -> None:
    if up is not None and not (len(up) == 3 and 0 < math.hypot(*up) < math.inf):
        raise UserError(f"up is {up}; give a direction as three numbers, such as [0,0,1].")


@dataclass
class RenderSettings:
    path: str = "auto"  # auto, orbit, spiral, interpolate, test, train, or a JSON file of cameras
    frames: int | None = None  # the path's length; with a file, its cameras become keyframes
    fps: int | None = None  # by default 30, and 4 for test and train
    downscale: float = 1  # divide each side of the frames by this; below 1 enlarges them
    size: list[int] | None = None  # [width,height] of the frames; another shape shows more or less to the sides
    background: list[float] | None = None  # red, green and blue in 0..1; by default the colour that it was trained on
    up: list[float] | None = None  # the scene's up direction, such as [0,0,1]; by default found from the cameras
    panels: list[str] | None = None  # some of [rgb,features,depth], left to right; by default all that the model has
    raw: list[str] = field(default_factory=list)  # some of [features,depth,alpha], written as .npy too
    output: str | None = None  # by default renders/<path> in the run

    def __post_init__(self) -> None:
        for key, most in (("frames", 100_000), ("fps", 240)):
            value = getattr(self, key)
            if value is not None and not 1 <= value <= most:
                raise UserError(f"{key} is {value}; give a whole number from 1 to {most}.")
        if self.frames is not None and self.path in ("test", "train"):
            raise UserError(f"frames is {self.frames}, but path={self.path} renders each view once; leave frames out.")
        if not (math.isfinite(self.downscale) and self.downscale > 0):
            raise UserError(f"downscale is {self.downscale:g}; use 1 for full size, 2 for half, and so on.")
        if self.size is not None and (len(self.size) != 2 or min(self.size) < 1):
            raise UserError(f"size is {self.size}; give [WIDTH,HEIGHT] in pixels, such as [1920,1080].")
        if self.size is not None and self.downscale != 1:
            raise UserError("size and downscale each set the frames' size; keep one.")
        if self.background is not None and [0 <= value <= 1 for value in self.background] != [True] * 3:
            raise UserError(f"background is {self.background}; give three values in 0..1, such as [1,1,1] for white.")
        check_up(self.up)
        if self.panels is not None and not (self.panels and set(self.panels) <= set(PANELS)):
            raise UserError(f"panels is {self.panels}; give one or more of [{','.join(PANELS)}].")
        if not set(self.raw) <= set(RAW_MAPS):
            raise UserError(f"raw is {self.raw}; give some of [{','.join(RAW_MAPS)}].")
