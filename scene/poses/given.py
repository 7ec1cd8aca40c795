"""A capture's views as the solver takes them, and whether their poses fit their photos."""

from dataclasses import replace

import numpy as np
import torch

from rasterizer import Camera
from scene.capture import View
from scene.poses.cameras import K1, Cameras
from scene.poses.keypoints import PhotoPixels, find_keypoints
from scene.poses.matching import match_pairs
from scene.poses.two_view import epipolar_errors, verified
from utils.thread_map import thread_map

_CHECKED_PAIRS, _CHECKED_SIDE_PX, _CHECKED_KEYPOINTS = 16, 640, 1024
_PARTNER_RANKS = (1, 3, 2, 6)  # by nearness. Next neighbours share their errors, and far ones have no matches
_LEAST_PAIRS, _LEAST_MATCHES = 3, 30


def picture_of(view: View, *, with_depth: bool = False) -> PhotoPixels:
    photo = view.load_photo()
    depth = view.load_depth().numpy() if with_depth and view.has_depth else None
    return PhotoPixels(photo.rgb.numpy(), None if photo.valid is None else photo.valid.numpy(), depth)


def cameras_of(views: list[View], device: torch.device) -> Cameras:
    cameras = [view.camera for view in views]
    poses = torch.stack([camera.world_to_camera.double() for camera in cameras]).to(device)
    return Cameras.of_poses(
        poses, poses.new_tensor([[each.fx, each.fy, each.cx, each.cy, *[0] * 6] for each in cameras])
    )


def view_cameras(cameras: Cameras, seen: list[View], views: list[View]) -> list[Camera]:
    """The inverse of `cameras_of(seen)`, at the sizes of `views`."""
    rows = zip(cameras.world_to_camera.cpu(), cameras.lenses[:, :K1].tolist(), seen, views, strict=True)
    return [
        replace(small.camera, world_to_camera=pose, fx=fx, fy=fy, cx=cx, cy=cy).resized(
            view.camera.width, view.camera.height
        )
        for pose, (fx, fy, cx, cy), small, view in rows
    ]


def misfit_px(views: list[View], device: torch.device) -> float | None:
    """How much worse the given poses explain a few pairs' matches than those pairs' own best poses do.

    It is the median over the pairs, in pixels at a long side of at most 640. None if too few pairs have matches.
    """
    chosen, pairs = np.unique(_near_pairs(views), return_inverse=True)
    small = [views[index].shrunk_to(_CHECKED_SIDE_PX) for index in chosen]
    keypoints = find_keypoints(thread_map(picture_of, small), _CHECKED_KEYPOINTS, device)
    cameras = cameras_of(small, torch.device("cpu"))  # a GPU would take longer to load its kernels than to run them
    matches = match_pairs(keypoints, torch.tensor(pairs, device=device).view(-1, 2))
    rays = cameras.to(device).rays(keypoints.pixels)
    inliers, own = verified(rays, matches, keypoints.tolerance_px)
    errors = torch.stack(
        [epipolar_errors(rays, inliers, each) for each in (cameras.relative_poses(inliers.pairs.cpu()).to(device), own)]
    )
    by_pair = np.split(errors.cpu().numpy(), inliers.counts.cpu().numpy().cumsum(), axis=1)
    medians = [np.median(each, axis=1) for each in by_pair if each.shape[1] >= _LEAST_MATCHES]
    if len(medians) < _LEAST_PAIRS:
        return None
    return float(np.sqrt(np.median([max(given**2 - best**2, 0) for given, best in medians])))


def _near_pairs(views: list[View]) -> np.ndarray:
    """[E, 2]: views spread over the capture, each with one that is near it in place and direction."""
    cameras = cameras_of(views, torch.device("cpu"))
    centers, axes = cameras.centers.numpy(), cameras.rotations[:, 2].numpy()
    spread = np.linalg.norm(centers - centers.mean(axis=0), axis=1).mean() + 1e-30
    pairs = []
    for turn, first in enumerate(np.unique(np.linspace(0, len(views) - 1, _CHECKED_PAIRS).round().astype(int))):
        distances = np.linalg.norm(centers - centers[first], axis=1) / spread + 2 * np.linalg.norm(
            axes - axes[first], axis=1
        )
        distances[first] = -1
        rank = min(_PARTNER_RANKS[turn % len(_PARTNER_RANKS)], 1 + len(views) // 25, len(views) - 1)
        pairs.append((first, distances.argsort(kind="stable")[rank]))
    return np.array(pairs)
