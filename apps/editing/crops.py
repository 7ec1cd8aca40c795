"""Small views of one place, cut from the photos' own. Cameras, points and images are on the CPU."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rasterizer import Camera
from scene.camera_paths import ring_of_cameras
from scene.spread_cameras import farthest_points
from semantics.image_lookup import image_places
from utils.axes_about import axes_about

_NEAREST = 2.0  # times the distance of the cameras' nearest quarter; those beyond see too little
_MOST_ENLARGED = 2.0  # a crop's pixels for one of its photo's


def facing(cameras: Sequence[Camera], points: Tensor) -> list[Camera]:
    """Those that have the most of the points [M, 3] in their picture, less the far ones."""
    some, center = points[:: len(points) // 64 + 1], points.mean(dim=0)
    fractions = _within_sides(cameras, some).all(dim=2).float().mean(dim=1)
    distances = (torch.stack([camera.center.float() for camera in cameras]) - center).norm(dim=1)
    kept = fractions >= fractions.max() / 3
    kept &= distances <= _NEAREST * distances[kept].quantile(0.25)
    return [cameras[number] for number in kept.nonzero()[:, 0].tolist()]


def showing(cameras: Sequence[Camera], corners: Tensor) -> list[Camera]:
    """Those that may have some of a box, with corners [8, 3], in their picture."""
    kept = _within_sides(cameras, corners).any(dim=1).all(dim=1)
    return [cameras[number] for number in kept.nonzero()[:, 0].tolist()]


def spread_out(cameras: Sequence[Camera], center: Tensor, count: int) -> list[Camera]:
    """Up to `count` of them, whose directions from `center` are as far apart as they can be."""
    directions = F.normalize(torch.stack([camera.center.float() for camera in cameras]) - center, dim=1)
    central = int((directions @ directions.mean(dim=0)).argmax())
    return [cameras[number] for number in farthest_points(directions, count, central)]


def cropped(camera: Camera, points: Tensor, side_px: int) -> Camera:
    """The part of its picture that holds the points [M, 3], up to `side_px` on its longer side."""
    places, depths = image_places(camera, points)
    places = places if (depths > 0).all() else torch.tensor([[-1.0, -1], [1, 1]])
    pixels = (places.clamp(-1, 1) + 1) / 2 * torch.tensor([camera.width, camera.height])
    (left, top), (right, bottom) = pixels.amin(dim=0).floor().tolist(), pixels.amax(dim=0).floor().tolist()
    width, height = int(right - left) + 1, int(bottom - top) + 1
    scale = min(_MOST_ENLARGED, side_px / max(width, height))
    return camera.cropped(left, top, width, height).resized(math.ceil(scale * width), math.ceil(scale * height))


def ring_about(center: Tensor, radius: float, up: Tensor, side_px: int) -> list[Camera]:
    """Square views that the ball just fills, from all around it and a little above."""
    offset = 3 * radius * (axes_about(up)[0] + 0.5 * up).double()
    focal = side_px / 2 * math.sqrt((float(offset.norm()) / radius) ** 2 - 1)
    lens = Camera(torch.eye(4), focal, focal, side_px / 2, side_px / 2, side_px, side_px)
    return ring_of_cameras(center.double().numpy(), offset.numpy(), up.double().numpy(), lens)


def pixel_rays(camera: Camera) -> Tensor:
    """[H, W, 3] in the world, each as long as one unit of depth."""
    y, x = torch.meshgrid(torch.arange(camera.height) + 0.5, torch.arange(camera.width) + 0.5, indexing="ij")
    rays = torch.stack([*camera.to_rays(x, y), torch.ones_like(x)], dim=-1)
    return rays @ camera.world_to_camera[:3, :3].float()


def _within_sides(cameras: Sequence[Camera], points: Tensor) -> Tensor:
    """bool [V, M, 5]: whether each point is on the inner side of each of a frustum's four planes, and in front."""
    poses = torch.stack([camera.world_to_camera.float() for camera in cameras])
    lenses = torch.tensor([[[each.fx, each.fy], [each.cx, each.cy], [each.width, each.height]] for each in cameras])
    across, depths = (points @ poses[:, :3, :3].mT + poses[:, None, :3, 3]).split(2, dim=2)
    pixels = across * lenses[:, None, 0] + depths * lenses[:, None, 1]
    return torch.cat([pixels > 0, pixels < depths * lenses[:, None, 2], depths > 0], dim=2)
