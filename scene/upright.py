"""Which way is up in a capture, and in each of its photos."""

from dataclasses import replace

import numpy as np
import torch

from rasterizer import Camera
from scene.camera_paths import CameraLayout
from scene.capture import Capture, View
from scene.photo_file import read_orientation

_LEAST_LEAN = 0.35  # of up across the picture; a photo taken from straight above has no top
_TURN_MARGIN = 1.5  # a side must be so much higher than the top edge, so that a slanted photo stays as it is
_POINTS = 4096
_EXIF_TURNS = {8: 1, 3: 2, 6: 3}  # anticlockwise


def up_of(capture: Capture, points: np.ndarray | None = None) -> np.ndarray:
    """A unit vector: the capture's own, or else what its cameras and its points, or these [P, 3], show."""
    if capture.up is not None:
        return np.array(capture.up, dtype=float)
    points = capture.points.numpy() if points is None else points
    return CameraLayout.of([_as_held(view) for view in capture.views], points[:: len(points) // _POINTS + 1]).up


def quarter_turns(capture: Capture, views: list[View]) -> dict[View, int]:
    """For each of `views`, the anticlockwise quarter turns that bring its photo upright."""
    up, turns = up_of(capture), {}
    for view in views:
        right, down, _ = view.camera.world_to_camera[:3, :3].double().numpy() @ up
        heights = -_TURN_MARGIN * down, right, down, -right  # of the top, right, bottom and left edges
        turns[view] = int(np.argmax(heights)) if np.hypot(right, down) > _LEAST_LEAN else _exif_turns(view)
    return turns


def _exif_turns(view: View) -> int:
    """Poses are often solved on the stored pixels, whatever the photo's EXIF says."""
    return _EXIF_TURNS.get(read_orientation(view.path), 0) if view.recipe.orientation == 1 else 0


def _as_held(view: View) -> Camera:
    pose = view.camera.world_to_camera.double()
    for _ in range(_exif_turns(view)):
        pose = torch.stack([pose[1], -pose[0], pose[2], pose[3]])
    return replace(view.camera, world_to_camera=pose)
