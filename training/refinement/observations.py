"""Which of the capture's points each training view sees, and what its photo shows there."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, grid_sample

from rasterizer import Camera
from scene.capture import Capture, Photo, View
from scene.depth_points import depth_points

BATCH_VIEWS = 32
MOST_POINTS = 200_000
DEPTH_POINTS = 20_000  # taken from the depth maps of a capture that has no points
VIEW_POINTS = (64, 4096)  # the fewest that the median view needs, and the most that a view uses
CELLS, CELL_POINTS = 40, 16  # the most along a side of a view's depth buffer, and the points that a cell is to hold
HIDDEN_BEYOND = 1.15  # times the depth of a cell's nearest point
NEAR = 1e-3  # in extents
THUMBNAIL_PX = 56  # the long side
LEAST_AGREEMENT = 0.25  # the correlation of the points' colours with the median photo


class Batch(NamedTuple):
    """B views, and K points of each."""

    rows: slice  # of the training views
    points: Tensor  # int64 [B, K]
    places: Tensor  # [B, 3, K] in the frames of the given cameras, in extents
    counts: Tensor  # bool [B, K]; false for padding
    lenses: Tensor  # [B, 4, 1]: the focal lengths and the centre, for a picture that spans -1 to 1


class Observations:
    """`photo_of` gives a view's photo at any size. It is shrunk to a thumbnail, which is NaN where it is masked."""

    def __init__(self, capture: Capture, photo_of: Callable[[View], Photo], device: torch.device) -> None:
        self.views, self.extent, self.device = capture.train_views, capture.extent, device
        chosen = torch.from_numpy(np.random.default_rng(0).permutation(len(capture.points))[:MOST_POINTS])
        self.colors = capture.point_colors[chosen].to(device) / 255
        middle, small = self.views[0].camera.center.double(), self.views[0].shrunk_to(THUMBNAIL_PX).camera
        points = ((capture.points[chosen] - middle) / self.extent).T.float().contiguous().to(device)
        batches = [slice(first, first + BATCH_VIEWS) for first in range(0, len(self.views), BATCH_VIEWS)]
        self.batches = [self._observe(rows, points, middle) for rows in batches]
        self._thumbnails = torch.stack([_thumbnail(photo_of(view), small) for view in self.views])

    @staticmethod
    def of(capture: Capture, photo_of: Callable[[View], Photo], device: torch.device) -> "Observations | None":
        """None if the points are too few, or are not those of the photos, as random or grey ones."""
        if not len(capture.points):
            points, colors = depth_points(capture.train_views, DEPTH_POINTS, np.random.default_rng(0))
            capture = replace(capture, points=torch.from_numpy(points), point_colors=torch.from_numpy(colors))
        if len(capture.points) < VIEW_POINTS[0] or (capture.point_colors == capture.point_colors[0]).all():
            return None
        observations = Observations(capture, photo_of, device)
        agreements = torch.cat([observations._agreement(batch) for batch in observations.batches])
        return observations if agreements.median() > LEAST_AGREEMENT else None

    def seen_colors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[B, 3, K] from pictures so small that a few pixels of error in a pose hardly matter; and which count."""
        grid = projected(batch.places, batch.lenses).mT[:, None]
        pictures = self._thumbnails[batch.rows].to(self.device)
        colors = grid_sample(pictures, grid, padding_mode="border", align_corners=False)[:, :, 0]
        return colors.nan_to_num(), batch.counts & colors[:, 0].isfinite()

    def _observe(self, rows: slice, points: Tensor, middle: Tensor) -> Batch:
        """Crowded cells give up points first, so that a photo's parts count about evenly."""
        cameras = [view.camera for view in self.views[rows]]
        poses = torch.stack([camera.world_to_camera.double() for camera in cameras])
        poses[:, :3, 3] = (poses[:, :3, :3] @ middle + poses[:, :3, 3]) / self.extent
        places, lenses = _moved(points, poses.to(points)), points.new_tensor(list(map(_lens, cameras)))[..., None]
        at = projected(places, lenses)
        depths = torch.where((places[:, 2] > NEAR) & (at.abs().amax(dim=1) < 1), places[:, 2], torch.inf)
        side = (depths.isfinite().sum(dim=1) / CELL_POINTS).sqrt().floor().clamp(1, CELLS)[:, None, None]
        column, row = ((at + 1) * (side / 2)).clamp(min=0).minimum(side - 1).long().unbind(dim=1)
        cells = row * CELLS + column
        nearest = depths.new_full((len(cameras), CELLS**2), torch.inf).scatter_reduce(1, cells, depths, "amin")
        is_seen = depths < HIDDEN_BEYOND * nearest.gather(1, cells)
        crowds = cells.new_zeros(nearest.shape).scatter_add(1, cells, is_seen.long()).gather(1, cells)
        order = torch.arange(1, len(self.colors) + 1, device=self.device)
        ranks = torch.where(is_seen, crowds * order * MOST_POINTS, 2**62) + order
        chosen = ranks.topk(min(VIEW_POINTS[1], len(order)), largest=False).indices
        places = places.gather(2, chosen[:, None].expand(-1, 3, -1))
        return Batch(rows, chosen, places, is_seen.gather(1, chosen), lenses)

    def _agreement(self, batch: Batch) -> Tensor:
        seen, counts = self.seen_colors(batch)
        total = counts.sum(dim=1)
        a, b = (each - weighted_mean(each, counts[:, None]) for each in (seen, self.colors[batch.points].mT))
        shared, of_a, of_b = ((each * counts[:, None]).sum(dim=(1, 2)) for each in (a * b, a * a, b * b))
        return (total >= VIEW_POINTS[0]) * shared / (of_a * of_b + 1e-12).sqrt()


def _thumbnail(photo: Photo, small: Camera) -> Tensor:
    picture = photo.rgb.permute(2, 0, 1) / 255
    picture = picture if photo.valid is None else picture.where(photo.valid, torch.nan)
    return adaptive_avg_pool2d(picture, (small.height, small.width))


def _moved(places: Tensor, poses: Tensor) -> Tensor:
    """[B, 3, K] from [..., 3, K] and [B, 4, 4]. Not a matrix product, which PyTorch may be set to round."""
    return sum((poses[:, :3, axis, None] * places[..., axis, None, :] for axis in range(3)), poses[:, :3, 3:])


def projected(places: Tensor, lenses: Tensor) -> Tensor:
    return places[:, :2] / places[:, 2:].clamp(min=NEAR) * lenses[:, :2] + lenses[:, 2:]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Along the last axis, which is kept."""
    return (values * weights).sum(dim=-1, keepdim=True) / (weights.sum(dim=-1, keepdim=True) + 1e-12)


def whole(values: Tensor) -> Tensor:
    """As int64, for sums over the views whose order is free."""
    return (values * 2**20).long()


def _lens(camera: Camera) -> list[float]:
    across, down = 2 / camera.width, 2 / camera.height
    return [across * camera.fx, down * camera.fy, across * camera.cx - 1, down * camera.cy - 1]
