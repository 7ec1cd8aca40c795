"""Which superpoints are floor, wall or ceiling. A rug, a picture or a door lies in their planes, but is a thing."""

from dataclasses import dataclass

import numpy as np

from semantics.things.candidates import Candidates
from semantics.things.fragments import Fragment, tile
from semantics.things.nouns import FURNITURE
from semantics.things.planes import Plane, find_level, find_walls, tolerances
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.settings import ThingSettings
from semantics.things.surfaces import Surfaces

_UPRIGHT = 0.25  # the mean square of the normals' z, at most
_PARALLEL = 0.95  # of cosine


@dataclass(frozen=True)
class Structure:
    labels: np.ndarray  # int64 [Q]: a number into `names`, or -1
    names: list[str]  # those of the planes, and then one of each for what lies in no plane, such as a curved wall
    floor: Plane | None
    is_doubtful: np.ndarray  # bool [Q]: it stands a little out from its plane, and no mask of structure holds it

    @property
    def stature(self) -> float:
        """The cameras' height above the floor, by which furniture's sizes are judged."""
        return 1.0 if self.floor is None else max(abs(self.floor.offset), 0.5)


def find_structure(candidates: Candidates, surfaces: Surfaces, settings: ThingSettings) -> Structure:
    """What lies in a plane is structure, unless its fragment is a thing. What lies in none can be by its name."""
    fragments, limits, areas = tile(candidates, surfaces, settings), settings.structure, surfaces.areas
    planes = _planes(fragments, candidates, surfaces, settings)
    names = np.array([*(plane.name for plane in planes), *STRUCTURE_NAMES])
    heights, is_wall = np.full((len(names), len(surfaces)), np.inf), names == "wall"
    for row, found in zip(heights, planes, strict=False):
        row[found.reaches] = (found.heights(surfaces.centers) / tolerances(surfaces, settings.planes))[found.reaches]
    before, behind = np.where(is_wall[:, None], limits.wall_slab, limits.level_slab).T[:, :, None]
    distances = np.maximum(heights / before, -heights / behind)
    labels = np.where(distances.min(axis=0) < 1, distances.argmin(axis=0), -1)

    any_thing, furniture = 1 - candidates.chance(*STRUCTURE_NAMES, "no thing", "part"), candidates.chance(*FURNITURE)
    own, fitting = ({name: candidates.chance(kind + name) for name in STRUCTURE_NAMES} for kind in ("", "on "))

    def is_fitting(fragment: Fragment, plane: int) -> bool:
        """A wall's name echoes the furniture before it, so furniture has to stand out from the wall."""
        source, chances = fragment.source, [fitting[names[plane]][fragment.source]]
        if np.diff(surfaces.extents(fragment.rows), axis=0).max() < limits.largest_fitting:
            chances.append(any_thing[source] - furniture[source])
        if is_wall[plane] and np.median(heights[plane, fragment.rows]) > limits.stands_out:
            chances.append(any_thing[source])
        return fragment.confidence > limits.least_fitting and max(chances) > limits.least_chance

    def can_be(name: str, rows: np.ndarray) -> bool:
        rise = np.median(surfaces.centers[rows, 2] - surfaces.eyes[rows, 2])
        if name == "floor":  # which is the first plane, if it has one
            return np.median(heights[0, rows]) < limits.thickest if name in names[: len(planes)] else False
        return rise > 0 if name == "ceiling" else (surfaces.normals[rows, 2] ** 2).mean() < _UPRIGHT

    for each in fragments:
        rows, name = each.rows, max(own, key=lambda name: own[name][each.source])
        votes = np.bincount(labels[rows] + 1, areas[rows], len(names) + 1)[1:] / areas[rows].sum()
        plane = int(votes.argmax())
        if candidates.is_named[each.source]:
            labels[rows] = -1
        elif votes.sum() > limits.least_in_plane and is_fitting(each, plane):
            labels[rows[is_wall[labels[rows]] == is_wall[plane]]] = -1
        elif votes.sum() > limits.least_in_plane:
            labels[rows[(labels[rows] < 0) & (heights[plane, rows] < limits.thickest)]] = plane
        elif own[name][each.source] > 0.5 and can_be(name, rows):
            votes[len(planes) :] += 1e-9 * (name != "floor")  # a wall that touches no plane
            labels[rows[labels[rows] < 0]] = np.where(names == name, votes, -1).argmax()
        else:  # a thing keeps its foot and its back
            rows = rows[labels[rows] >= 0]
            labels[rows[heights[labels[rows], rows] > np.where(is_wall[labels[rows]], -1, limits.foot)]] = -1
    is_surface = (sum(own.values()) > 0.5) & (candidates.confidences > limits.least_fitting)
    stands_out = heights[labels, np.arange(len(labels))] > limits.foot
    is_doubtful = (labels >= 0) & stands_out & ~candidates.members[is_surface].any(axis=0)
    return Structure(labels, names.tolist(), next((each for each in planes if each.name == "floor"), None), is_doubtful)


def _planes(
    fragments: list[Fragment], candidates: Candidates, surfaces: Surfaces, settings: ThingSettings
) -> list[Plane]:
    """Names can only rule a plane out, as they do a table top or the side of a train."""
    sources, limits = np.full(len(surfaces), -1), settings.structure
    for each in fragments:
        sources[each.rows] = each.source

    def rows_of(plane: Plane) -> np.ndarray:
        return plane.reaches & (abs(plane.heights(surfaces.centers)) < tolerances(surfaces, settings.planes))

    def mean_over(plane: Plane, chances: np.ndarray, unmasked: float) -> float:
        areas = surfaces.areas * rows_of(plane)
        return np.r_[chances, unmasked][sources] @ areas / max(areas.sum(), 1e-12)

    def is_plausible(plane: Plane, least: float, *kinds: str) -> bool:
        chances = (
            candidates.chance(plane.name, f"on {plane.name}", *kinds) if candidates.words else ~candidates.is_named
        )
        return mean_over(plane, chances, 0.5) > least

    def is_front(plane: Plane, wall: Plane) -> bool:
        """Of furniture that hides the stretch of that wall behind it."""
        if plane.normal @ wall.normal < _PARALLEL or mean_over(plane, candidates.chance(*FURNITURE), 0) < 0.5:
            return False
        depth = np.median(wall.heights(surfaces.centers[rows_of(plane)]))
        return limits.furniture_depths[0] < depth < limits.furniture_depths[1] and (plane.reaches & wall.reaches).any()

    alike = {"floor": ["wall"], "ceiling": []}  # one mask may hold a floor and its wall
    found = (find_level(surfaces, name, settings.planes) for name in ("floor", "ceiling"))
    levels = [plane for plane in found if plane and is_plausible(plane, limits.least_level_chance, *alike[plane.name])]
    walls = find_walls(surfaces, levels, settings.planes)
    walls = [plane for plane in walls if is_plausible(plane, limits.least_wall_chance, "by wall")]
    return levels + [plane for plane in walls if not any(is_front(plane, wall) for wall in walls)]
