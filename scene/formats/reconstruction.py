"""What every reader returns: the capture as its files state it, before any photo is opened."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scene.depth_recipe import DepthCamera
from scene.lens import Lens
from utils.user_error import UserError

OPENGL_TO_COLMAP_AXES = np.array([1, -1, -1, 1])  # factors for the columns of a camera-to-world matrix


class ColmapImage(NamedTuple):
    name: str
    pose: list[float]  # world to camera: qw, qx, qy, qz, tx, ty, tz
    camera_id: int


class ShotDepth(NamedTuple):
    name: str  # the depth map, relative to the capture
    camera: DepthCamera | None = None  # None: the map is registered to the photo
    confidence_name: str | None = None


@dataclass(frozen=True, eq=False)
class Shot:
    name: str  # the photo, as listed
    world_to_camera: np.ndarray  # float64 [4, 4], rigid, in COLMAP's axes; not finite where the file has no usable pose
    lens: Lens | Callable[[int, int], Lens]  # a function of the photo's size where the file leaves that out
    held_out: bool | None = None  # None when the capture has no split of its own
    mask_name: str | None = None  # relative to the capture, or to its mask_folder
    depth: ShotDepth | None = None
    frame: int | None = None  # its index among the frames that play, where the capture has a video


@dataclass(eq=False)
class Reconstruction:
    source: Path  # the file or folder that was read, for messages
    shots: list[Shot]
    names_start_at_root: bool = False  # names are relative to the capture, not to its photo folder
    photo_folder: str | None = None  # inside the capture, where the format fixes it
    mask_folder: str | None = None  # likewise, for the masks that shots name
    points: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # float64 [P, 3]
    point_colors: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.uint8))  # uint8 [P, 3]
    depth_unit: float | None = None  # the length of a depth map's 1, in the poses' unit, where that is known
    up: tuple[float, float, float] | None = None  # where the format has its world aligned with gravity
    focal_is_guess: bool = False
    is_metric: bool = False
    is_log: bool = False  # the shots are every frame of a recording
    video: Path | None = None  # whose frames are the photos
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def pose_from_camera_to_world(camera_to_world: np.ndarray, where: str) -> np.ndarray:
    """Invert a [3, 4] pose in COLMAP's axes. A uniform scale in its rotation block is dropped."""
    if not (np.abs(camera_to_world) < 1e30).all():
        return np.full((4, 4), np.nan)
    left, stretch, right = np.linalg.svd(camera_to_world[:, :3])
    rotation = left @ right
    if stretch[2] <= 0.9 * stretch[0]:
        raise UserError(f"the pose of {where} is not a rotation and a translation. Export the poses again.")
    if np.linalg.det(rotation) < 0:
        raise UserError(f"the pose of {where} is mirrored. Export the poses with right-handed axes.")
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3] = rotation.T
    world_to_camera[:3, 3] = -rotation.T @ camera_to_world[:, 3]
    return world_to_camera
