"""The browser's world, and its cameras as the capture's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from apps.export.page.walkway import find_walkway, is_room
from rasterizer import Camera
from rasterizer.geometry import rotation_matrices
from runs.run import Run
from scene.camera_paths import CameraLayout, pose_at
from semantics.objects.boxes import upright_axes
from utils.robust_extent import median_and_radii

WALKING_PIVOT = 0.05  # from the camera to the point that it orbits in a room
_DISTANCE = 3.0  # from the cameras to their subject, in the browser; its controls' speeds suit this
_SURROUNDED = 3.5  # times the radius of a quarter of the Gaussians; where a fifth lie beyond, they are surroundings


@dataclass(frozen=True)
class Pose:
    """A browser's camera, in its own world."""

    wxyz: tuple[float, ...]  # camera to world, in COLMAP's axes
    position: tuple[float, ...]
    fov_y: float  # radians
    width: int
    height: int


class Stage:
    """The subject is at the origin with +z up, at one size. So any unit, origin and up direction fly the same."""

    def __init__(self, run: Run, given_up: Sequence[float] | None = None) -> None:
        cameras, points = [named.camera for named in run.layout_cameras()], run.sample_points()
        self.layout = layout = CameraLayout.of(cameras, points if cameras else _subject(points), given_up)
        up, self.to_capture = layout.up, upright_axes(torch.from_numpy(layout.up)).numpy()
        self._focus, self.unit = layout.focus, layout.distance / _DISTANCE

        self.walkway = find_walkway(run.model, layout) if is_room(layout) else None
        odd_pitches = np.abs(layout.axes[:, 2] @ up - np.median(layout.axes[:, 2] @ up))
        start = 0 if self.walkway is None else int((self.walkway.clearances - 2 * odd_pitches).argmax())
        first, center, (_, down, forward) = layout.cameras[start], layout.centers[start], layout.axes[start]
        if abs(forward @ up) > 0.999:  # an orbit camera has no heading at the pole
            forward = forward - 0.05 * down
        reach = max(float((layout.focus - center) @ forward), 0.5 * layout.distance)
        reach = reach if self.walkway is None else WALKING_PIVOT * self.unit
        self.start_position, self.start_look_at = self.in_browser(center), self.in_browser(center + reach * forward)
        self.start_fov_y = 2 * float(np.arctan(first.height / 2 / first.fy))

    def camera(self, pose: Pose, longest_px: float) -> Camera:
        """In the capture's frame, with the window's shape and at most its size."""
        axes = (self.to_capture @ rotation_matrices(torch.tensor([pose.wxyz], dtype=torch.float64))[0].numpy()).T
        world_to_camera = pose_at(axes, self.in_capture(np.array(pose.position)))
        focal = pose.height / 2 / np.tan(pose.fov_y / 2)
        window = Camera(world_to_camera, focal, focal, pose.width / 2, pose.height / 2, pose.width, pose.height)
        return window.shrunk_to(longest_px)

    def in_browser(self, point: np.ndarray) -> np.ndarray:
        return (point - self._focus) @ self.to_capture / self.unit

    def in_capture(self, point: np.ndarray) -> np.ndarray:
        return self._focus + self.unit * self.to_capture @ point


def _subject(points: np.ndarray) -> np.ndarray:
    """The dense middle of a scene, which is only floaters from outside. All of a lone object."""
    if not len(points):
        return points
    radii = median_and_radii(torch.from_numpy(points))[1].numpy()
    inner, outer = np.quantile(radii, [0.25, 0.8])
    return points[radii <= inner] if outer > _SURROUNDED * inner else points
