"""Smooth camera paths that stay near the cameras of a capture."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from rasterizer import Camera
from scene.find_up import find_up
from utils.robust_extent import median_and_radii

LOOP_FRAMES = 120
_MAX_TOUR_FRAMES = 1200
_TOUR_RADIANS_PER_FRAME = math.radians(1.5)
_TOUR_KEYFRAME_RADIANS = math.radians(20)  # cameras closer than this would only add the hand's shake
_FULL_ORBIT_GAP = math.radians(100)  # with a wider gap between cameras, an orbit swings to and fro
_ORBIT_SMOOTHING = 4.0  # the concentration of the von Mises window over azimuth
_FORWARD_FACING_COSINE = math.cos(math.radians(15))
_INWARD_COSINE = math.cos(math.radians(35))


@dataclass(frozen=True)
class CameraLayout:
    """Where a capture's cameras stand, what they look at and which way is up, in float64."""

    cameras: Sequence[Camera]
    centers: np.ndarray  # [M, 3]
    axes: np.ndarray  # [M, 3, 3]: each camera's right, down and forward, as rows
    up: np.ndarray  # [3]
    focus: np.ndarray  # [3]
    distance: float  # from a typical camera to what it sees

    @staticmethod
    def of(cameras: Sequence[Camera], points: np.ndarray, up: Sequence[float] | None = None) -> CameraLayout:
        """`points` [P, 3] are a sample of the scene. Without cameras, a ring about the points stands in for them."""
        if not cameras:
            cameras = _ring_about(points, _unit(np.array(up or (0.0, -1.0, 0.0))))
        axes = np.stack([camera.world_to_camera[:3, :3].cpu().double().numpy() for camera in cameras])
        centers = np.stack([camera.center.cpu().double().numpy() for camera in cameras])
        depth = _typical_depth(centers, axes[:, 2], points)
        found_up = _unit(np.array(up, dtype=float)) if up else find_up(axes, centers, points, depth)
        return CameraLayout(cameras, centers, axes, found_up, _find_focus(centers, axes[:, 2], depth), depth)

    def best_path(self) -> str:
        """spiral for a forward-facing capture, orbit for one around a subject, interpolate for a walk."""
        forward = self.axes[:, 2]
        if np.linalg.norm(forward.mean(axis=0)) > _FORWARD_FACING_COSINE:
            return "spiral"
        facing_focus = (forward * _unit(self.focus - self.centers)).sum(axis=1)
        return "orbit" if np.median(facing_focus) > _INWARD_COSINE else "interpolate"


def orbit(layout: CameraLayout, frames: int | None = None) -> list[Camera]:
    """A loop about the focus at the cameras' own distance and height, over the arc that they cover."""
    offsets = layout.centers - layout.focus
    east = _perpendicular(offsets[0], layout.up)
    basis = np.stack([east, np.cross(layout.up, east), layout.up])
    x, y, heights = basis @ offsets.T
    azimuths, radii = np.arctan2(y, x), np.hypot(x, y)

    ordered = np.sort(azimuths)
    gaps = np.diff(ordered, prepend=ordered[-1] - 2 * math.pi)
    angles = _loop(frames)
    if gaps.max() > _FULL_ORBIT_GAP:
        half_arc = math.pi - gaps.max() / 2
        angles = ordered[gaps.argmax()] + half_arc + 0.9 * max(half_arc, 0.1) * np.sin(angles)

    weights = np.exp(_ORBIT_SMOOTHING * np.cos(angles[:, None] - azimuths))
    weights /= weights.sum(axis=1, keepdims=True)
    radius = np.maximum(weights @ radii, 0.05 * layout.distance)
    local = np.stack([radius * np.cos(angles), radius * np.sin(angles), weights @ heights], axis=1)
    return [looking_at(layout.focus, center, layout.up, layout.cameras[0]) for center in layout.focus + local @ basis]


def spiral(layout: CameraLayout, frames: int | None = None) -> list[Camera]:
    """Two turns about the most central camera, moving in and out once, always facing the same spot."""
    middle = np.linalg.norm(layout.centers - layout.centers.mean(axis=0), axis=1).argmin()
    center, axes = layout.centers[middle], layout.axes[middle]
    reach = np.quantile(np.abs((layout.centers - center) @ axes.T), 0.6, axis=0)
    reach = reach.clip(0.03 * layout.distance, 0.15 * layout.distance)
    angles = _loop(frames)
    local = reach * np.stack([np.cos(2 * angles), np.sin(2 * angles), np.sin(angles)], axis=1)
    target = center + axes[2] * max(float((layout.focus - center) @ axes[2]), 0.5 * layout.distance)
    looks_straight_down = abs(axes[2] @ layout.up) > 0.9
    up = -axes[1] if looks_straight_down else layout.up
    return [looking_at(target, position, up, layout.cameras[middle]) for position in center + local @ axes]


def interpolate(layout: CameraLayout, frames: int | None = None) -> list[Camera]:
    """A tour from the first camera to the last, through enough of the others to follow them without their shake."""
    poses = _pose_vectors(layout)
    kept = [0]
    for index in range(1, len(poses) - 1):
        if np.linalg.norm(poses[index] - poses[kept[-1]]) > _TOUR_KEYFRAME_RADIANS:
            kept.append(index)
    return _spline(layout, [*kept, len(poses) - 1], frames)


def through_keyframes(layout: CameraLayout, frames: int) -> list[Camera]:
    """A path at a steady pace through every camera of `layout`, at the first one's size."""
    return _spline(layout, list(range(len(layout.cameras))), frames)


def _spline(layout: CameraLayout, keyframes: list[int], frames: int | None) -> list[Camera]:
    first = layout.cameras[0]
    log_zooms = np.log([camera.fy / camera.height * first.height / first.fy for camera in layout.cameras])
    values = np.column_stack([_pose_vectors(layout), log_zooms])[keyframes]
    values = values[np.linalg.norm(np.diff(values, axis=0, prepend=np.inf), axis=1) > 1e-9]
    if len(values) == 1:
        return [first] * (frames or LOOP_FRAMES)
    knots = np.linalg.norm(np.diff(values, axis=0, prepend=values[:1]), axis=1).cumsum()
    frames = frames or int(np.clip(knots[-1] / _TOUR_RADIANS_PER_FRAME, LOOP_FRAMES, _MAX_TOUR_FRAMES))

    times = np.linspace(0, knots[-1], frames)
    segment = (np.searchsorted(knots, times, side="right") - 1).clip(max=len(knots) - 2)
    span = np.diff(knots)[segment, None]
    t = (times - knots[segment])[:, None] / span
    tangents = np.gradient(values, knots, axis=0)  # of a cubic Hermite curve
    start, chord = values[segment], values[segment + 1] - values[segment]
    bend = (1 - t) * (span * tangents[segment] - chord) + t * (chord - span * tangents[segment + 1])
    cameras = []
    for row in start + t * chord + t * (1 - t) * bend:
        center, quaternion, zoom = layout.focus + row[:3] * layout.distance, row[3:7], math.exp(row[7])
        rotation_vector = _unit(quaternion[1:]) * 2 * math.atan2(np.linalg.norm(quaternion[1:]), quaternion[0])
        pose = pose_at(cv2.Rodrigues(rotation_vector)[0], center)
        cameras.append(replace(first, world_to_camera=pose, fx=first.fx * zoom, fy=first.fy * zoom))
    return cameras


def _pose_vectors(layout: CameraLayout) -> np.ndarray:
    """[M, 7] position and quaternion, each scaled so that a distance between rows is about radians of view change."""
    quaternions: list[np.ndarray] = []
    for axes in layout.axes:
        rotation_vector = cv2.Rodrigues(axes)[0][:, 0]
        half_angle = np.linalg.norm(rotation_vector) / 2
        quaternion = np.array([math.cos(half_angle), *(math.sin(half_angle) * _unit(rotation_vector))])
        quaternions.append(-quaternion if quaternions and quaternion @ quaternions[-1] < 0 else quaternion)
    return np.column_stack([(layout.centers - layout.focus) / layout.distance, 2 * np.stack(quaternions)])


def _find_focus(centers: np.ndarray, forward: np.ndarray, depth: float) -> np.ndarray:
    """The point nearest every optical axis. Where the axes are parallel, a weak pull towards `depth` settles it."""
    metrics = np.eye(3) - 0.995 * forward[:, :, None] * forward[:, None, :]
    return np.linalg.solve(metrics.sum(axis=0), np.einsum("mij,mj->i", metrics, centers + depth * forward))


def _typical_depth(centers: np.ndarray, forward: np.ndarray, points: np.ndarray) -> float:
    step = max(1, len(centers) // 32)
    rays = points[None] - centers[::step, None]
    depths = np.einsum("mpi,mi->mp", rays, forward[::step])
    ahead = depths[depths > 0.9 * np.linalg.norm(rays, axis=2)]
    return float(np.median(ahead)) if len(ahead) else float(np.linalg.norm(centers.std(axis=0))) or 1.0


def _ring_about(points: np.ndarray, up: np.ndarray) -> list[Camera]:
    median, radii = median_and_radii(torch.from_numpy(points) if len(points) else torch.zeros(1, 3))
    middle, size = median.numpy(), float(np.quantile(radii, 0.8))
    east = _perpendicular(np.array([0.0, 0.0, -1.0]), up)
    lens = Camera(torch.eye(4), 600, 600, 320, 240, 640, 480)
    return ring_of_cameras(middle, 3.5 * (size or 1.0) * (east + 0.35 * up), up, lens)


def ring_of_cameras(target: np.ndarray, offset: np.ndarray, up: np.ndarray, lens: Camera) -> list[Camera]:
    """Twelve upright ones that face the target: the first at `offset` from it, and the others rotated about up."""
    return [looking_at(target, target + cv2.Rodrigues(angle * up)[0] @ offset, up, lens) for angle in _loop(12)]


def looking_at(target: np.ndarray, center: np.ndarray, up: np.ndarray, lens: Camera) -> Camera:
    forward = _unit(target - center)
    down = _perpendicular(-up, forward)
    pose = pose_at(np.stack([np.cross(down, forward), down, forward]), center)
    return replace(lens, world_to_camera=pose, cx=lens.width / 2, cy=lens.height / 2)


def pose_at(axes: np.ndarray, center: np.ndarray) -> torch.Tensor:
    """World to camera, for a camera whose right, down and forward are the rows of `axes`."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = axes, -axes @ center
    return torch.from_numpy(pose)


def _perpendicular(direction: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """The unit vector across `axis` that is nearest to `direction`; any such vector where the two are parallel."""
    across = _unit(direction) - axis * (_unit(direction) @ axis)
    return _unit(across if np.linalg.norm(across) > 1e-6 else np.cross(axis, np.eye(3)[np.abs(axis).argmin()]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def _loop(frames: int | None) -> np.ndarray:
    return np.linspace(0, 2 * math.pi, frames or LOOP_FRAMES, endpoint=False)
