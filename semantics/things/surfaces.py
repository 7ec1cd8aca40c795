"""The superpoints as patches of surface, upright and in a unit that suits any capture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from rasterizer import Camera
from semantics.kmeans import ROWS_PER_PASS
from semantics.objects.boxes import upright_axes
from semantics.objects.catalog import Catalog
from semantics.things.settings import ThingSettings

_NEIGHBOURS = 16
_STRAYS = 0.03  # at each end of an extent
_ANGLES = np.radians(np.arange(0, 180, 22.5))
DIRECTIONS = np.r_[np.c_[np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], [[0, 0, 1]]]  # level ones, and then up
XYZ = [0, 4, 8]  # among them


@dataclass(frozen=True)
class Surfaces:
    """The Q superpoints that showed, on the host. z is up, and the unit is their usual distance from a camera."""

    superpoints: np.ndarray  # int64 [Q]
    centers: np.ndarray  # [Q, 3], from the cameras' middle
    radii: np.ndarray  # [Q]
    eyes: np.ndarray  # [Q, 3]: the nearest camera
    ranges: np.ndarray  # [Q]: its distance, with which a place's error grows
    masses: np.ndarray  # [Q]: blend weights
    neighbours: np.ndarray  # int64 [Q, K]: the nearest, itself included
    links: tuple[np.ndarray, np.ndarray]  # the pairs that touch, in both orders
    unit: float  # in the capture's

    @staticmethod
    def of(catalog: Catalog, cameras: Sequence[Camera], settings: ThingSettings) -> Surfaces:
        centers, radii = catalog.superpoint_shapes
        shown = ((catalog.masses > 0) & centers.isfinite().all(dim=1) & radii.isfinite()).nonzero()[:, 0]
        poses = torch.stack([camera.seen_from(catalog.model.origin).world_to_camera.double() for camera in cameras])
        eyes, axes = poses.inverse()[:, :3, 3].to(centers), upright_axes(catalog.table.up).to(centers)
        centers, eyes = ((points - eyes.mean(dim=0)) @ axes for points in (centers[shown], eyes))
        ranges, nearest = torch.cdist(centers, eyes).min(dim=1)
        passes, count = centers.split(ROWS_PER_PASS[centers.device.type]), min(_NEIGHBOURS + 1, len(shown))
        found = torch.cat([torch.cdist(some, centers).topk(count, largest=False).indices for some in passes])

        masses, neighbours = catalog.masses[shown].cpu().double().numpy(), found.cpu().numpy()
        unit = max(float(quantile(ranges.cpu().numpy(), masses, 0.5)), 1e-12)
        places, sizes, viewpoints, distances = (
            part.cpu().double().numpy() / unit for part in (centers, radii[shown], eyes[nearest], ranges)
        )
        links = _links(places, sizes, distances, neighbours, settings)
        return Surfaces(shown.cpu().numpy(), places, sizes, viewpoints, distances, masses, neighbours, links, unit)

    def __len__(self) -> int:
        return len(self.masses)

    @cached_property
    def normals(self) -> np.ndarray:
        """[Q, 3], of either sign, by the neighbours' principal axes. Their length in 0..1 says how flat it is there."""
        offsets = self.centers[self.neighbours] - self.centers[self.neighbours].mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)
        return axes[:, :, 0] * (1 - variances[:, :1].clip(0) / variances[:, 1:2].clip(1e-12))

    @cached_property
    def areas(self) -> np.ndarray:
        """[Q], roughly and in no unit: a blend weight favours what is near and was filmed long."""
        return np.sqrt(self.masses) * self.ranges.clip(0.5, 2)

    def extents(self, rows: np.ndarray) -> np.ndarray:
        """[2, DIRECTIONS]: where those superpoints begin and end along each, less a few strays."""
        weights = np.sqrt(self.masses[rows])
        ends = quantile(self.centers[rows] @ DIRECTIONS.T, weights, (_STRAYS, 1 - _STRAYS))
        return ends + np.array([[-0.5], [0.5]]) * np.average(self.radii[rows], weights=weights)


def _links(
    centers: np.ndarray, radii: np.ndarray, ranges: np.ndarray, neighbours: np.ndarray, settings: ThingSettings
) -> tuple[np.ndarray, np.ndarray]:
    reach = settings.link_radii * (radii[:, None] + radii[neighbours]) + settings.link_gap * ranges[:, None]
    ones, places = np.nonzero(np.linalg.norm(centers[:, None] - centers[neighbours], axis=2) < reach)
    return np.r_[ones, neighbours[ones, places]], np.r_[neighbours[ones, places], ones]


def quantile(values: np.ndarray, weights: np.ndarray, fractions: float | Sequence[float]) -> np.ndarray:
    """Of values [M] or [M, D], with weights [M]. Several fractions add a first axis."""
    order = values.argsort(axis=0, kind="stable")
    sums = weights[order].cumsum(axis=0)
    ranks = (sums < np.multiply.outer(np.atleast_1d(fractions), sums[-1:])).sum(axis=1).clip(max=len(values) - 1)
    found = np.take_along_axis(values, np.take_along_axis(order, ranks, axis=0), axis=0)
    return found if np.ndim(fractions) else found[0]
