"""What every reader returns: the capture as its files state it, before any photo is opened."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scene.lens import Lens


class ColmapImage(NamedTuple):
    name: str
    pose: list[float]  # world to camera: qw, qx, qy, qz, tx, ty, tz
    camera_id: int


@dataclass(frozen=True, eq=False)
class Shot:
    name: str  # as listed, with "/" separators
    world_to_camera: np.ndarray  # float64 [4, 4], rigid, in COLMAP's axes
    lens: Lens
    held_out: bool | None = None  # None when the capture has no split of its own
    mask_path: Path | None = None


@dataclass(eq=False)
class Reconstruction:
    source: Path  # the file or folder that was read, for messages
    shots: list[Shot]
    points: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # float64 [P, 3]
    point_colors: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.uint8))  # uint8 [P, 3]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
