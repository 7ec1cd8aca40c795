"""An open, noisy surface as a few convex solids, by splitting whichever hull covers the most free space."""

import heapq
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from scipy.ndimage import binary_fill_holes
from scipy.spatial import ConvexHull, QhullError

# Lengths are in voxels.
THICKNESS = 2.0  # that a surface is given behind it
TOLERANCE = 0.75  # the mean gap between a surface and its hull
ROUGHNESS = 1.5  # of a level surface, on each side
LEAST_SIDE = 4.0  # of a part that is split
LEVEL = 0.85  # the least upward component of a level surface's normal
_LEAST_LEVEL, _MOST_ABOVE = 0.25, 0.1  # fractions of a part's points
_LEAST_GAIN = 0.15  # of its box's volume, for a part to be split elsewhere than in the middle
_LEAST_COVER, _BARE_GAP = 0.38, 10.0  # of a hull's area by surface; and the gap that a bare hull counts as
_TOP, _MOSTLY_TOP = 0.6, 0.3  # a quantile of the heights that face up; and the fraction of all points about it
_RIPPLES = 0.1  # their height, in standard deviations across the top
_FLAT = 2e-4
_SAMPLES = 128
_POINTS_PER_PRODUCT = 800  # which stays in the cache, and wakes no BLAS thread


def _directions(number: int) -> np.ndarray:
    heights, angles = np.linspace(-1, 1, number), np.arange(number) * np.pi * (3 - 5**0.5)
    return np.stack([(1 - heights**2) ** 0.5 * np.cos(angles), (1 - heights**2) ** 0.5 * np.sin(angles), heights])


_DIRECTIONS = _directions(96)


def _outermost(columns: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Those of the points [3, P] that lie furthest along one of the directions [K, 3]."""
    if (length := columns.shape[1]) > _POINTS_PER_PRODUCT:
        parts = (columns[:, start : start + _POINTS_PER_PRODUCT] for start in range(0, length, _POINTS_PER_PRODUCT))
        return _outermost(np.hstack([_outermost(part, directions) for part in parts]), directions)
    return columns[:, np.bincount((directions @ columns).argmax(axis=1)).nonzero()[0]]


@dataclass(frozen=True, eq=False)
class Hull:
    vertices: np.ndarray  # [V, 3]
    planes: np.ndarray  # [F, 4]: a point p is inside where all of planes @ (p, 1) are below 0
    volume: float
    area: float

    @staticmethod
    def of(points: np.ndarray) -> "Hull | None":
        """Of their outermost ones. None if they are flat."""
        if len(points) < 4:
            return None
        columns = np.ascontiguousarray(points.T)
        outermost = _outermost(columns, _DIRECTIONS.T / np.ptp(columns, axis=1).clip(1e-9)).T
        try:
            hull = ConvexHull(outermost)
        except QhullError:
            return None
        is_solid = hull.volume > _FLAT * hull.area**1.5
        return Hull(outermost[hull.vertices], hull.equations, hull.volume, hull.area) if is_solid else None

    @cached_property
    def bounds(self) -> np.ndarray:
        """[2, 3]"""
        return np.stack([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    def reach(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """[M]: how far each line runs from its point until it leaves the hull, or -inf if it misses."""
        normals, offsets = self.planes[:, :3], self.planes[:, 3:]
        speeds = normals @ directions.T
        speeds[np.abs(speeds) < 1e-9] = 1e-9
        times = (normals @ -points.T - offsets) / speeds
        bars = np.copysign(
            np.inf, -speeds
        )  # which keep the planes that it enters by apart from those that it leaves by
        enters, leaves = np.minimum(times, bars).max(axis=0), np.maximum(times, bars).min(axis=0)
        return np.where(enters <= leaves, leaves, -np.inf)

    def clear_of(self, other: "Hull") -> "Hull | None":
        """Cut off where it reaches into the other, across the face normal that loses least. None if nothing is left."""
        normals = np.concatenate([other.planes[:, :3], -self.planes[:, :3]])
        limits = (normals @ other.vertices.T).max(axis=1)
        depths = limits - (normals @ self.vertices.T).min(axis=1)
        if depths[best := depths.argmin()] < 1e-6:
            return self
        beyond = self.vertices @ normals[best] - limits[best]
        kept, lost = self.vertices[beyond > 0, None], self.vertices[beyond <= 0]
        fractions = beyond[beyond > 0, None] / (beyond[beyond > 0, None] - beyond[beyond <= 0])
        return Hull.of(np.concatenate([kept, kept + fractions[..., None] * (lost - kept)], axis=1).reshape(-1, 3))


def convex_parts(points: np.ndarray, normals: np.ndarray, voxel: float, most: int) -> list[Hull]:
    """For a surface's points [P, 3] with z up, and their normals towards free space.

    A table's top becomes a slab of its own, without ripples and without the gaps where things hid it.
    """
    if (top := _table_top(points, normals)) is None:
        return _split(points, normals, voxel, most)
    height, is_top = top
    cells = np.round(points[is_top, :2] / voxel).astype(int)
    is_covered = np.zeros(np.ptp(cells, axis=0) + 1, bool)
    is_covered[tuple((cells - cells.min(axis=0)).T)] = True
    cells = np.argwhere(binary_fill_holes(is_covered)) + cells.min(axis=0)
    slab = np.pad(cells * voxel, ((0, 0), (0, 1)), constant_values=height)
    rests = [~is_top & side for side in (points[:, 2] < height - THICKNESS * voxel, points[:, 2] > height + voxel)]
    hulls = _split(slab, np.tile([0.0, 0.0, 1.0], (len(slab), 1)), voxel, most // 2 + 1)
    return hulls + [each for rows in rests for each in _split(points[rows], normals[rows], voxel, most // 2 + 1)]


def _table_top(points: np.ndarray, normals: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Its height and its points, bool [P], if much of the surface is one. Fog puts pits below it."""
    level = points[normals[:, 2] > LEVEL]
    if len(level) <= _MOSTLY_TOP * len(points):
        return None
    offsets = np.abs(level[:, 2] - (height := float(np.quantile(level[:, 2], _TOP))))
    spread = np.cov(level[offsets <= np.median(offsets), :2].T, bias=True)
    ripples = _RIPPLES * np.linalg.eigvalsh(spread)[0].clip(0) ** 0.5
    if (offsets < ripples).sum() <= _MOSTLY_TOP * len(points):
        return None
    return height, (normals[:, 2] > -0.5) & (np.abs(points[:, 2] - height) < 2 * ripples)


def _split(points: np.ndarray, normals: np.ndarray, voxel: float, most: int) -> list[Hull]:
    heap: list[tuple[float, int, Hull, np.ndarray]] = []
    numbers = count()

    def add(rows: np.ndarray) -> None:
        if (hull := Hull.of(_solid(points.take(rows, axis=0), normals.take(rows, axis=0), voxel))) is not None:
            sample = rows[:: len(rows) // _SAMPLES + 1]
            gaps = hull.reach(points[sample], normals[sample]).clip(0) / voxel
            gap = (gaps * (1 + 3 * normals[sample, 2].clip(0) ** 2)).mean()  # most where things will stand
            gap += _BARE_GAP * max(0, 1 - len(rows) * voxel**2 / (_LEAST_COVER * hull.area))
            is_done = gap < TOLERANCE or np.ptp(hull.bounds, axis=0).max() < (LEAST_SIDE + THICKNESS) * voxel
            heapq.heappush(heap, (0.0 if is_done else -gap * hull.area, next(numbers), hull, rows))

    add(np.arange(len(points)))
    while heap and heap[0][0] < 0 and len(heap) < most:
        rows = heapq.heappop(heap)[3]
        distances = _beyond_cut(points.take(rows, axis=0), voxel)
        add(rows[distances < voxel / 2])  # they overlap, so that no crack opens
        add(rows[distances > -voxel / 2])
    return [hull for _, _, hull, _ in sorted(heap, key=lambda entry: entry[1])]


def _solid(points: np.ndarray, normals: np.ndarray, voxel: float) -> np.ndarray:
    """With a back, and with a rough level top made exactly level, or nothing round would rest on it."""
    heights, faces_up, rough = points[:, 2], normals[:, 2] > LEVEL, ROUGHNESS * voxel
    solid = np.concatenate([points, points - THICKNESS * voxel * normals])
    if faces_up.any():
        top = np.median(heights[faces_up])
        is_top = faces_up & (np.abs(heights - top) < rough)
        if is_top.mean() > _LEAST_LEVEL and (heights > top + rough).mean() < _MOST_ABOVE:
            solid[is_top.nonzero()[0], 2] = top
            solid[:, 2] = solid[:, 2].clip(max=top)
    return solid


def _beyond_cut(points: np.ndarray, voxel: float) -> np.ndarray:
    """[P]: signed distances from the upright or level plane that leaves the smallest boxes, or else halves them."""
    sample = points[:: len(points) // (2 * _SAMPLES) + 1]
    axes = np.eye(3)
    axes[:2, :2] = np.linalg.eigh(np.cov(sample[:, :2].T, bias=True))[1]
    sample = sample @ axes
    ordered = sample.T.take(sample.T.argsort(), axis=1)  # [3, 3, n]: each coordinate, in the order along each axis

    def volumes(rows: np.ndarray) -> np.ndarray:
        return (np.maximum.accumulate(rows, axis=2) - np.minimum.accumulate(rows, axis=2) + voxel).prod(axis=0)

    before, after = volumes(ordered), volumes(ordered[..., ::-1])[:, ::-1]
    along = ordered[range(3), range(3)]
    cuts = (along[:, :-1] + along[:, 1:]) / 2
    is_inside = (cuts > along[:, :1] + voxel) & (cuts < along[:, -1:] - voxel)
    totals = np.where(is_inside, before[:, :-1] + after[:, 1:], np.inf)
    axis, place = np.unravel_index(totals.argmin(), totals.shape)
    if totals[axis, place] < (1 - _LEAST_GAIN) * before[0, -1]:
        return points @ axes[:, axis] - cuts[axis, place]
    axis = np.ptp(sample, axis=0).argmax()
    return points @ axes[:, axis] - (along[axis, 0] + along[axis, -1]) / 2
