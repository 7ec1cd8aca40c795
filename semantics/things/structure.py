"""Which superpoints are floor, wall or ceiling, unless a thing takes them: a rug, a picture or a door."""

from dataclasses import dataclass

import numpy as np

from semantics.things.candidates import Candidates
from semantics.things.planes import Plane, find_level, find_walls, tolerances
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.settings import ThingSettings
from semantics.things.sizes import STATURE_METRES
from semantics.things.surfaces import XYZ, Surfaces

_UPRIGHT = 0.4  # the square of a normal's z, at most
_PARALLEL = 0.95  # of cosine


@dataclass(frozen=True)
class Structure:
    labels: np.ndarray  # int64 [Q]: a number into `names`, or -1
    names: list[str]  # those of the planes, and then one of each for what lies in no plane, such as a curved wall
    heights: np.ndarray  # [Q]: before its plane, in tolerances; 0 without one
    floor: Plane | None
    metres: float  # in the surfaces' unit: known, or by the cameras' height above the floor, or else a guess
    scale_trust: float  # a factor on the errors of sizes in those metres: 1 where they are known, and 0 for a guess

    def is_of(self, *names: str) -> np.ndarray:
        """bool [Q]"""
        return np.isin([*self.names, ""], names)[self.labels]

    def above_floor(self, extents: np.ndarray) -> np.ndarray:
        """[K, 2]: the bottom and the top of extents [K, 2, DIRECTIONS], in metres; NaN without a floor."""
        if self.floor is None:
            return np.full((len(extents), 2), np.nan)
        points = extents[:, :, XYZ]
        points[:, :, :2] = points[:, :, :2].mean(axis=1, keepdims=True)
        return self.floor.heights(points) * self.metres


def find_structure(candidates: Candidates, surfaces: Surfaces, settings: ThingSettings, is_metric: bool) -> Structure:
    """What lies in a plane is structure. What lies near one, or in none, can be by its name."""
    planes, limits = _planes(candidates, surfaces, settings), settings.structure
    names = np.array([*(plane.name for plane in planes), *STRUCTURE_NAMES])
    heights, is_wall = np.full((len(names), len(surfaces)), np.inf), names == "wall"
    for row, found in zip(heights, planes, strict=False):
        row[found.reaches] = (found.heights(surfaces.centers) / tolerances(surfaces, settings.planes))[found.reaches]
    before, behind = np.where(is_wall[:, None], limits.wall_slab, limits.level_slab).T[:, :, None]
    distances = np.maximum(heights / before, -heights / behind)
    labels = np.where(distances.min(axis=0) < 1, distances.argmin(axis=0), -1)

    is_upright, is_high = surfaces.normals[:, 2] ** 2 < _UPRIGHT, surfaces.centers[:, 2] > surfaces.eyes[:, 2]
    for name, can_be_alone in (("floor", False), ("wall", is_upright), ("ceiling", is_high)):
        is_meant = (labels < 0) & (candidates.chance_at(name) > limits.least_named)
        gaps = np.where((names == name)[:, None], abs(heights), np.inf)
        is_near = gaps.min(axis=0) < limits.thickest
        labels[is_meant & can_be_alone] = len(planes) + STRUCTURE_NAMES.index(name)
        labels[is_meant & is_near] = gaps.argmin(axis=0)[is_meant & is_near]
    own = np.nan_to_num(heights[labels, np.arange(len(labels))], posinf=0)
    floor = next((each for each in planes if each.name == "floor"), None)
    metres = surfaces.unit if is_metric else STATURE_METRES / (1.0 if floor is None else max(abs(floor.offset), 0.5))
    trust = 1.0 if is_metric else settings.stature_trust * (floor is not None)
    return Structure(labels, names.tolist(), own, floor, metres, trust)


def _planes(candidates: Candidates, surfaces: Surfaces, settings: ThingSettings) -> list[Plane]:
    """Names can only rule a plane out, as they do a table top or the side of a train."""
    limits, sets, slack = settings.structure, candidates.sets, tolerances(surfaces, settings.planes)
    is_bare = np.bincount(sets.rows, minlength=len(surfaces)) == 0
    is_named = np.bincount(sets.rows, candidates.is_named[sets.owners], len(surfaces)) > 0

    def chances(*kinds: str) -> np.ndarray:
        return np.where(is_bare, 0.5, candidates.chance_at(*kinds) if candidates.words else 1) * ~is_named

    def rows_of(plane: Plane) -> np.ndarray:
        return plane.reaches & (abs(plane.heights(surfaces.centers)) < slack)

    def mean_over(plane: Plane, values: np.ndarray) -> float:
        areas = surfaces.areas * rows_of(plane)
        return values @ areas / max(areas.sum(), 1e-12)

    def is_front(plane: Plane, wall: Plane) -> bool:
        """Of furniture that hides the stretch of that wall behind it."""
        if plane.normal @ wall.normal < _PARALLEL or mean_over(plane, of_bare_wall) > limits.most_front_chance:
            return False
        depth = np.median(wall.heights(surfaces.centers[rows_of(plane)]))
        return limits.furniture_depths[0] < depth < limits.furniture_depths[1] and (plane.reaches & wall.reaches).any()

    levels = []
    for name, *kinds in (("floor", "on floor", "wall"), ("ceiling", "on ceiling")):  # a mask may hold floor and wall
        plane = find_level(surfaces, name, settings.planes)
        # Without nouns, only its flatness tells it from a cut through the tops of the walls.
        likely = chances(name, *kinds) * (1 if candidates.words else surfaces.normals[:, 2] ** 4)
        if plane and mean_over(plane, likely) > limits.least_level_chance:
            levels.append(plane)
    of_wall, of_bare_wall = chances("wall", "on wall", "by wall"), chances("wall")
    walls = find_walls(surfaces, levels, settings.planes)
    walls = [plane for plane in walls if mean_over(plane, of_wall) > limits.least_wall_chance]
    return levels + [plane for plane in walls if not any(is_front(plane, wall) for wall in walls)]
