"""Points from posed photos alone.

Keypoints are matched between neighbouring photos and triangulated. The remaining points lie on the rays of random
pixels, at about the depth of the nearest keypoint in that photo, so that plain surfaces are covered too.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from scene.capture import Capture, View
from scene.poses.cameras import CX, CY, FX, FY, Cameras
from scene.poses.given import cameras_of, picture_of
from scene.poses.keypoints import PhotoPixels, find_keypoints
from scene.poses.matching import match_pairs
from scene.poses.model import SparseModel
from scene.poses.verdict import LEAST_PARALLAX
from utils.thread_map import thread_map

_MAX_PHOTOS = 64
_LONG_SIDE_PX = 400
_KEYPOINTS_PER_PHOTO = 1536
_NEIGHBOURS = 3
_MAX_ERROR_PX = 1.0
_DEPTH_JITTER_PER_RADIAN = 0.5  # log depth is this uncertain per radian between a pixel and its nearest keypoint
_BLIND_DEPTH_JITTER = 0.25


@dataclass(frozen=True)
class _Frame:
    """A small photo and its camera, in a frame where the cameras have mean 0 and extent 1."""

    rgb: np.ndarray  # uint8 [H, W, 3]
    usable: np.ndarray  # bool [H, W]: neither masked nor background
    rotation: np.ndarray  # [3, 3], world to camera
    center: np.ndarray  # [3]
    focal: np.ndarray  # [2]
    principal: np.ndarray  # [2]
    keypoints: np.ndarray  # float32 [K, 2]: those that were triangulated
    depths: np.ndarray  # [K]

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """[K, 2] to [K, 3] in the world, scaled to a depth of 1."""
        return np.column_stack([(pixels - self.principal) / self.focal, np.ones(len(pixels))]) @ self.rotation

    def colors(self, pixels: np.ndarray) -> np.ndarray:
        columns, rows = np.clip(pixels.astype(int), 0, np.array(self.rgb.shape[1::-1]) - 1).T
        return self.rgb[rows, columns]


def photo_points(
    capture: Capture, count: int, random: np.random.Generator, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """float64 [count, 3] in the capture's frame, and uint8 [count, 3], from the training views."""
    views = capture.train_views
    spread = np.linspace(0, len(views) - 1, min(len(views), _MAX_PHOTOS)).round().astype(int)
    views = [views[index].shrunk_to(_LONG_SIDE_PX) for index in spread]
    pictures = list(thread_map(lambda view: _without_background(view, capture.background), views))
    cameras = cameras_of(views, device)
    origin = cameras.centers.mean(dim=0)
    model = _triangulated(pictures, replace(cameras, centers=(cameras.centers - origin) / capture.extent))

    chosen = random.permutation(len(model.points))[:count]
    parts = [(model.points.cpu().numpy()[chosen], model.colors().cpu().numpy()[chosen])]
    parts += _fill(_frames(pictures, model), count - len(chosen), random)
    points, colors = (np.concatenate(column) for column in zip(*parts, strict=True))
    return points * capture.extent + origin.cpu().numpy(), colors


def _without_background(view: View, background: tuple[float, ...]) -> PhotoPixels:
    rgb, valid, _ = picture_of(view)
    backdrop = np.rint(np.multiply(background, 255))
    return PhotoPixels(rgb, (cv2.inRange(rgb, backdrop, backdrop) == 0) & (True if valid is None else valid))


def _triangulated(pictures: list[PhotoPixels], cameras: Cameras) -> SparseModel:
    """With only the points whose distance is known."""
    device = cameras.centers.device
    keypoints = find_keypoints(pictures, _KEYPOINTS_PER_PHOTO, device)
    pairs = torch.tensor(_neighbouring_pairs(cameras), dtype=torch.int64, device=device).view(-1, 2)
    model = SparseModel.empty(keypoints, cameras, torch.ones(len(cameras), dtype=torch.bool, device=device))
    model = model.triangulated(model.agreeing(match_pairs(keypoints, pairs), 2 * _MAX_ERROR_PX), _MAX_ERROR_PX)
    return model.with_tracks(*model.tracks.where((model.parallax() > LEAST_PARALLAX)[model.tracks.track_of]))


def _neighbouring_pairs(cameras: Cameras) -> list[tuple[int, int]]:
    """Pairs that are close in place and direction, but far enough apart to give depth."""
    centers, axes = cameras.centers.cpu().numpy(), cameras.rotations[:, 2].cpu().numpy()
    baseline = np.linalg.norm(centers[:, None] - centers, axis=2)
    cost = np.where(baseline > 0.05, baseline + 2 * np.linalg.norm(axes[:, None] - axes, axis=2), np.inf)
    nearest = np.argsort(cost.round(6), axis=1, kind="stable")[:, :_NEIGHBOURS].tolist()
    return sorted({(min(a, b), max(a, b)) for a, row in enumerate(nearest) for b in row if np.isfinite(cost[a, b])})


def _frames(pictures: list[PhotoPixels], model: SparseModel) -> list[_Frame]:
    cameras, tracks = model.cameras, model.tracks
    offsets = model.points[tracks.track_of] - cameras.centers[tracks.photo_of]
    depths = (offsets * cameras.rotations[tracks.photo_of, 2]).sum(dim=1).cpu().numpy()
    pixels = model.keypoints.pixels.flatten(0, 1)[tracks.keypoints].cpu().numpy()
    photo_of = tracks.photo_of.cpu().numpy()
    of_cameras = cameras.rotations, cameras.centers, cameras.lenses[:, [FX, FY]], cameras.lenses[:, [CX, CY]]
    rotations, centers, focals, principals = (each.cpu().numpy() for each in of_cameras)
    frames = []
    for photo, (rgb, usable, _) in enumerate(pictures):
        assert usable is not None
        camera, own = (rotations[photo], centers[photo], focals[photo], principals[photo]), photo_of == photo
        frames.append(_Frame(rgb, usable, *camera, pixels[own], depths[own]))
    return frames


def _fill(frames: list[_Frame], count: int, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """`count` points on the rays of random pixels, shared evenly between the photos."""
    frames = [frame for frame in frames if frame.usable.any()] or frames
    known = np.concatenate([frame.depths for frame in frames])
    typical_depth = float(np.median(known)) if len(known) >= 50 else _convergence_depth(frames)
    parts = []
    for index, frame in enumerate(frames):
        own_count = len(range(index, count, len(frames)))
        candidates = np.flatnonzero(frame.usable if frame.usable.any() else ~frame.usable)
        rows, columns = np.divmod(random.choice(candidates, own_count), frame.usable.shape[1])
        pixels = np.column_stack([columns, rows]) + random.random((own_count, 2))
        depth, jitter = np.full(own_count, typical_depth), np.full(own_count, _BLIND_DEPTH_JITTER)
        if own_count and len(frame.depths) >= 10:
            anchors = torch.from_numpy(frame.keypoints)
            chunks = torch.tensor(pixels, dtype=torch.float32).split(8192)
            nearest = [torch.cdist(chunk, anchors).topk(3, largest=False) for chunk in chunks]
            distance_px, anchor = (torch.cat(column).numpy() for column in zip(*nearest, strict=True))
            depth = np.median(frame.depths[anchor], axis=1)  # outvotes a false match
            jitter = np.minimum(jitter, _DEPTH_JITTER_PER_RADIAN * distance_px[:, 0] / frame.focal[0])
        depth = depth * np.exp(jitter * random.standard_normal(own_count))
        parts.append((frame.center + frame.rays(pixels) * depth[:, None], frame.colors(pixels)))
    return parts


def _convergence_depth(frames: list[_Frame]) -> float:
    """How far ahead the cameras' axes pass closest to each other; twice the extent if they do not converge."""
    centers = np.array([frame.center for frame in frames])
    axes = np.array([frame.rotation[2] for frame in frames])
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    if np.linalg.eigvalsh(across.mean(0))[0] > 0.01:
        focus = np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, centers))
        low, depth = np.quantile(((focus - centers) * axes).sum(1), [0.25, 0.5])
        if low > 0 and depth > 0.1:  # half of a panorama's views look away from any point
            return float(depth)
    return 2.0
