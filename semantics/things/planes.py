"""The planes that bound a scene: flat, large, level or upright, and with nothing behind them.

They are found by the Hough transform, in which each superpoint votes for the planes that face as it does.
"""

from dataclasses import dataclass

import numpy as np

from semantics.things.settings import PlaneSettings
from semantics.things.surfaces import Surfaces, quantile

_BINS = 3  # to a plane's tolerance
_FARTHEST = 12.0  # from the cameras' middle


@dataclass(frozen=True)
class Plane:
    name: str  # floor, wall or ceiling
    normal: np.ndarray  # [3], towards the cameras
    offset: float
    reaches: np.ndarray  # bool [Q]: the superpoints that lie before, in or behind the stretch that it covers

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal - self.offset


def tolerances(surfaces: Surfaces, settings: PlaneSettings) -> np.ndarray:
    """[Q]: how far from a plane a superpoint of it may lie."""
    return settings.tolerance * surfaces.ranges.clip(1, 3)


def find_level(surfaces: Surfaces, name: str, settings: PlaneSettings) -> Plane | None:
    """The floor or the ceiling: of the nearly level planes, the one with most in it and least beyond it.

    A table top may hide nearly all of the floor, but not its own legs and the walls' feet.
    """
    sign, everywhere = 1 if name == "floor" else -1, np.ones(len(surfaces), bool)
    slopes = np.linspace(-settings.most_slope, settings.most_slope, 9)
    normals = np.stack(np.broadcast_arrays(slopes[:, None], slopes, sign), axis=-1).reshape(-1, 3)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    offsets, inside, beyond = _hough(surfaces, surfaces.normals[:, 2] ** 2 > 0.1, normals, settings.tolerance)
    merits = inside - settings.beyond_weight * beyond
    merits[:, offsets > np.median(sign * surfaces.eyes[:, 2]) - settings.least_distance] = 0
    while merits.max() >= settings.least_area * surfaces.areas.sum():
        row, column = np.unravel_index(merits.argmax(), merits.shape)
        plane = _refined(Plane(name, normals[row], offsets[column], everywhere), surfaces, everywhere, settings)
        depths, (least, most) = -plane.heights(surfaces.centers), settings.depths_beyond
        is_in, is_beyond = abs(depths) < tolerances(surfaces, settings), (depths > least) & (depths < most)
        if surfaces.areas @ is_beyond <= settings.most_beyond * (surfaces.areas @ is_in):
            return plane
        merits[:, offsets > offsets[column] - least] = 0
    return None


def find_walls(surfaces: Surfaces, levels: list[Plane], settings: PlaneSettings) -> list[Plane]:
    """Upright planes, the fullest first. Each stretch of one is judged by itself."""
    centers, slack = surfaces.centers, tolerances(surfaces, settings)
    up = levels[0].normal * np.sign(levels[0].normal[2]) if levels else np.array([0.0, 0.0, 1.0])
    angles = np.radians(np.arange(0, 180, 1.5))
    normals = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    normals -= (normals @ up)[:, None] * up
    between = np.all([np.ones(len(centers)), *(each.heights(centers) > 2 * slack for each in levels)], axis=0)
    is_free, walls = between, []
    offsets, inside, _ = _hough(surfaces, is_free, normals, settings.tolerance)
    for _ in range(settings.most_walls):
        row, column = np.unravel_index(inside.argmax(), inside.shape)
        if inside[row, column] < settings.least_area * surfaces.areas.sum():
            break
        rough = Plane("wall", normals[row], offsets[column], is_free)
        plane = _refined(rough, surfaces, is_free, settings)
        is_in = is_free & (np.minimum(abs(plane.heights(centers)), abs(rough.heights(centers))) < 1.2 * slack)
        along = centers @ np.cross(up, plane.normal)
        rows = np.flatnonzero(is_in & (abs(surfaces.normals @ plane.normal) > 0.5))
        rows = rows[along[rows].argsort(kind="stable")]
        for stretch in np.split(rows, np.flatnonzero(np.diff(along[rows]) > settings.widest_gap) + 1):
            if wall := _as_wall(plane, stretch, along, between, surfaces, settings):
                walls.append(wall)
        inside -= _hough(surfaces, is_in, normals, settings.tolerance)[1]
        is_free = is_free & ~is_in
    return walls


def _as_wall(
    plane: Plane, rows: np.ndarray, along: np.ndarray, between: np.ndarray, surfaces: Surfaces, settings: PlaneSettings
) -> Plane | None:
    """Those superpoints of the plane, if they make up a large surface, most of which has nothing behind it."""
    areas = surfaces.areas
    if areas[rows].sum() < settings.least_area * areas.sum():
        return None
    ends = quantile(np.c_[along[rows], surfaces.centers[rows, 2]], areas[rows], (0.03, 0.97))
    if (ends[1] - ends[0] < settings.least_size).any():
        return None
    distance = np.average(plane.heights(surfaces.eyes[rows]), weights=areas[rows])
    if abs(distance) < settings.least_distance:
        return None
    side = np.sign(distance)
    reaches = (along > ends[0, 0] - settings.overhang) & (along < ends[1, 0] + settings.overhang)
    wall = Plane("wall", side * plane.normal, side * plane.offset, reaches)
    heights, slack = wall.heights(surfaces.centers), tolerances(surfaces, settings)
    is_behind = between & reaches & (heights < -2.5 * slack) & (heights > -settings.depth_behind)
    is_behind &= wall.heights(surfaces.eyes) > 0  # what a camera on the other side saw lies in another room
    strips = ((along - ends[0, 0]).clip(-1, 2 * _FARTHEST) / settings.strip + 1 / settings.strip).astype(int)
    is_close = between & (abs(heights) < 2.5 * slack)
    own, behind, close = (np.bincount(strips[of], areas[of], strips.max() + 1) for of in (rows, is_behind, is_close))
    is_clear = (behind < settings.most_behind * own) & (own > settings.least_flat * close)
    return wall if own[is_clear].sum() > settings.least_clear * own.sum() else None


def _hough(surfaces: Surfaces, rows: np.ndarray, normals: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
    """Offsets [B], and for each normal and offset the area that faces that way in the plane, and beyond it, [A, B]."""
    step, areas = tolerance / _BINS, surfaces.areas[rows] * (normals @ surfaces.normals[rows].T) ** 2
    half = int(_FARTHEST / step)
    bins = np.rint(normals @ surfaces.centers[rows].T / step).astype(int).clip(-half, half) + half
    bins += np.arange(len(normals))[:, None] * (2 * half + 1)
    counts = np.bincount(bins.ravel(), areas.ravel(), len(normals) * (2 * half + 1))
    sums = counts.reshape(len(normals), -1)[:, 1:-1].cumsum(axis=1)
    inside = sums[:, 4 * _BINS :] - sums[:, 2 * _BINS : -2 * _BINS]
    return (np.arange(inside.shape[1]) + 3 * _BINS + 1.5 - half) * step, inside, sums[:, : -4 * _BINS]


def _refined(plane: Plane, surfaces: Surfaces, is_free: np.ndarray, settings: PlaneSettings) -> Plane:
    """By iteratively reweighted least squares."""
    slack = tolerances(surfaces, settings)
    rows = np.flatnonzero(is_free & (abs(plane.heights(surfaces.centers)) < 4 * slack))
    centers, slack = surfaces.centers[rows], slack[rows]
    for _ in range(3 if len(rows) else 0):
        weights = surfaces.areas[rows] * (surfaces.normals[rows] @ plane.normal) ** 2
        weights = weights * np.exp(-((plane.heights(centers) / slack) ** 2)) + 1e-12
        middle = np.average(centers, axis=0, weights=weights)
        normal = np.linalg.eigh((centers - middle).T * weights @ (centers - middle))[1][:, 0]
        if abs(normal @ plane.normal) < np.cos(settings.most_slope):
            break
        normal = normal * np.sign(normal @ plane.normal)
        plane = Plane(plane.name, normal, float(middle @ normal), plane.reaches)
    return plane
