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
from utils.connected_components import connected_components

_NEIGHBOURS, _SETS_PER_PASS = 16, 32
_STRAYS = 0.04  # at each end of an extent
_RIM = 0.7  # of a superpoint's radius is added there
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
    neighbours: np.ndarray  # int64 [Q, 16]: the nearest first
    touches: np.ndarray  # bool [Q, 16]: which of them
    unit: float  # in the capture's
    origin: np.ndarray  # [3]: the cameras' middle, in the capture's frame
    axes: np.ndarray  # [3, 3]: x, y and z there, as columns

    @staticmethod
    def of(catalog: Catalog, cameras: Sequence[Camera], settings: ThingSettings) -> Surfaces:
        centers, radii = catalog.superpoint_shapes
        shown = ((catalog.masses > 0) & centers.isfinite().all(dim=1) & radii.isfinite()).nonzero()[:, 0]
        poses = torch.stack([camera.seen_from(catalog.model.origin).world_to_camera.double() for camera in cameras])
        eyes, axes = poses.inverse()[:, :3, 3].to(centers), upright_axes(catalog.table.up).to(centers)
        origin = eyes.mean(dim=0).cpu().double().numpy() + catalog.model.origin
        centers, eyes = ((points - eyes.mean(dim=0)) @ axes for points in (centers[shown], eyes))
        ranges, nearest = torch.cdist(centers, eyes).min(dim=1)
        passes, count = centers.split(ROWS_PER_PASS[centers.device.type]), min(_NEIGHBOURS + 1, len(shown))
        found = torch.cat([torch.cdist(some, centers).topk(count, largest=False).indices for some in passes])

        masses, neighbours = catalog.masses[shown].cpu().double().numpy(), found.cpu().numpy()[:, count > 1 :]
        unit = max(float(quantile(ranges.cpu().numpy(), masses, 0.5)), 1e-12)
        places, sizes, viewpoints, distances = (
            part.cpu().double().numpy() / unit for part in (centers, radii[shown], eyes[nearest], ranges)
        )
        reach = settings.link_radii * (sizes[:, None] + sizes[neighbours]) + settings.link_gap * distances[:, None]
        reach = reach.clip(max=settings.longest_link * distances[:, None].clip(1))
        touches = np.linalg.norm(places[:, None] - places[neighbours], axis=2) < reach
        rows = shown.cpu().numpy()
        return Surfaces(
            rows,
            places,
            sizes,
            viewpoints,
            distances,
            masses,
            neighbours,
            touches,
            unit,
            origin,
            axes.cpu().double().numpy(),
        )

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

    @cached_property
    def places(self) -> np.ndarray:
        """[Q, DIRECTIONS]"""
        return self.centers @ DIRECTIONS.T

    @cached_property
    def ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """int64 [DIRECTIONS, Q] each: the superpoints in their order along each, and each one's place in that order."""
        order = self.places.T.argsort(axis=1, kind="stable")
        return order, order.argsort(axis=1)

    @cached_property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that touch, in both orders."""
        ones, places = self.touches.nonzero()
        return np.r_[ones, self.neighbours[ones, places]], np.r_[self.neighbours[ones, places], ones]


@dataclass(frozen=True)
class Sets:
    """K sets of superpoints, none of them empty, as E entries in the order of the sets."""

    owners: np.ndarray  # int64 [E]
    rows: np.ndarray  # int64 [E]
    count: int
    surfaces: Surfaces

    @staticmethod
    def by_label(labels: np.ndarray, surfaces: Surfaces) -> Sets:
        """For each of the labels [Q] but -1, in their order."""
        rows = np.flatnonzero(labels >= 0)
        rows = rows[labels[rows].argsort(kind="stable")]
        found, owners = np.unique(labels[rows], return_inverse=True)
        return Sets(owners, rows, len(found), surfaces)

    def only(self, entries: np.ndarray) -> Sets:
        return Sets(self.owners[entries], self.rows[entries], self.count, self.surfaces)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.owners.searchsorted(np.arange(self.count))

    @cached_property
    def areas(self) -> np.ndarray:
        return np.bincount(self.owners, self.surfaces.areas[self.rows], self.count)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """[K], by area, of values [Q]."""
        return np.bincount(self.owners, (self.surfaces.areas * values)[self.rows], self.count) / self.areas

    @cached_property
    def beside(self) -> np.ndarray:
        """int32 [E, neighbours]: the entry that each neighbour has in the same set, or -1."""
        count, found = len(self.surfaces), []
        table = np.full(_SETS_PER_PASS * count, -1, np.int32)  # small, so that it stays in the cache
        for entries in np.split(np.arange(len(self.rows)), self.starts[_SETS_PER_PASS::_SETS_PER_PASS]):
            firsts, rows = self.owners[entries] % _SETS_PER_PASS * count, self.rows[entries]
            table[firsts + rows] = entries
            found.append(table.take(firsts[:, None] + self.surfaces.neighbours[rows]))
            table[firsts + rows] = -1
        return np.concatenate(found)

    def components(self) -> np.ndarray:
        """int64 [E]: the first entry of the connected piece of its set that each is in."""
        places = np.flatnonzero((self.beside >= 0) & self.surfaces.touches[self.rows])
        edges = np.stack([places // max(1, self.beside.shape[1]), self.beside.take(places)])
        return connected_components(torch.from_numpy(edges).T, len(self.rows)).numpy()

    def extents(self, strays: Sequence[float] = (_STRAYS,)) -> np.ndarray:
        """[K, 2 x strays, DIRECTIONS]: where each set begins and ends along each, less those fractions of it."""
        surfaces, weights = self.surfaces, np.sqrt(self.surfaces.masses)
        (order, ranks), firsts = surfaces.ranks, self.owners * len(surfaces)
        totals = np.bincount(self.owners, weights[self.rows], self.count)[:, None]
        wanted = totals.cumsum(axis=0) - totals * np.array([(1 - each, each) for each in strays]).ravel()
        ends = np.empty((*wanted.shape, len(DIRECTIONS)))
        for axis in range(len(DIRECTIONS)):
            rows = order[axis][np.sort(firsts + ranks[axis][self.rows]) - firsts]
            found = weights[rows].cumsum().searchsorted(wanted).clip(max=len(rows) - 1)
            ends[..., axis] = surfaces.places[rows[found], axis]
        return ends + np.multiply.outer(self.mean(surfaces.radii), [-_RIM, _RIM] * len(strays))[..., None]


def sizes_of(extents: np.ndarray) -> np.ndarray:
    """[K, 3]: length, width and height, from extents [K, 2, DIRECTIONS]."""
    spans = extents[:, 1] - extents[:, 0]
    level = spans[:, :-1].reshape(-1, 2, len(_ANGLES) // 2)
    sides = np.sort(level[np.arange(len(level)), :, level.prod(axis=1).argmin(axis=1)], axis=1)
    return np.column_stack([sides[:, 1], sides[:, 0], spans[:, -1]])


def crossed(
    ones: np.ndarray, others: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None = None
) -> np.ndarray:
    """A table of that shape, with the sum of the weights for each pair of labels. -1 is the last row or column."""
    places = np.ravel_multi_index((ones, others), shape, mode="wrap")
    return np.bincount(places, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)


def quantile(values: np.ndarray, weights: np.ndarray, fractions: float | Sequence[float]) -> np.ndarray:
    """Of values [M] or [M, D], with weights [M]. Several fractions add a first axis."""
    order = values.argsort(axis=0, kind="stable")
    sums = weights[order].cumsum(axis=0)
    ranks = (sums < np.multiply.outer(np.atleast_1d(fractions), sums[-1:])).sum(axis=1).clip(max=len(values) - 1)
    found = np.take_along_axis(values, np.take_along_axis(order, ranks, axis=0), axis=0)
    return found if np.ndim(fractions) else found[0]
