"""The pieces of a scene as rigid bodies that are at rest: none overlaps another, and each free one stands on a foot.

All is in metres, with z up from the floor. No photo shows a thing's underside, and fusion loses thin legs, so the
foot is the outline of its lowest part, continued down to what is beneath.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull

from apps.export.maps.pieces import Piece
from apps.export.robots.convex_parts import LEVEL, Hull, convex_parts

MOST_FREE_SIDE = 0.9  # larger furniture is fixed
MOST_DROP = 1.5  # from a thing down to what is beneath, in its own heights; with more, it hangs
LOWEST_PARTS = (0.25, 0.6, 1.0)  # of a thing's height: the first whose foot holds it steady
LEAST_STEADINESS = 0.3  # the distance from its centre of mass to its foot's edge, over that centre's height
FLOOR_VOXELS = 3.0  # what is lower is the floor's plane
_PARTS = (0.3, 1.2)  # convex ones for the square root of a piece's points; and for the rest's, which lie scattered
_SPECK = 50  # points
_CLEARANCE = 1e-4
_STRAYS = 0.01
_MOST_SAMPLES = 400

Cuts = dict[Hull, Hull | None]  # what is left of each


@dataclass(frozen=True)
class Body:
    piece: Piece
    hulls: list[Hull]
    center: np.ndarray | None = None  # [3]: of mass, if it is free to move


def bodies_of(pieces: Sequence[Piece], floors: Collection[int], loose: Collection[int]) -> list[Body]:
    """`floors` and `loose` are ids: of what the floor's plane stands for, and of the things that do not hang."""
    bodies, small = {}, {}
    for piece in pieces:
        points, normals = _solid_part(piece)
        most = round(len(points) ** 0.5 * _PARTS[piece.id < 0]) + 1
        hulls = [] if piece.id in floors else convex_parts(points, normals, piece.surface.voxel, most)
        bodies[piece.id] = Body(piece, hulls)
        if hulls and piece.id in loose and np.ptp(points[:, :2], axis=0).max() < MOST_FREE_SIDE:
            small[piece.id] = points
    settled: set[Hull] = set()
    for own_id in sorted(small, key=lambda each: np.median(small[each][:, 2])):  # what carries others comes first
        body, points, reach = bodies[own_id], small[own_id], 3 * bodies[own_id].piece.surface.voxel
        column = np.stack([points.min(axis=0) * [1, 1, 0] - reach, points.max(axis=0) + reach])
        others = [hull for each in bodies.values() if each is not body for hull in each.hulls]
        others = [hull for hull, meets in zip(others, _meet(column, others), strict=True) if meets]
        attempts = (_on_foot(body, points, part, others, settled) for part in LOWEST_PARTS)
        if found := next(filter(None, attempts), None):
            bodies[own_id], cuts = found
            settled.update(bodies[own_id].hulls)
            for each in bodies.values():
                each.hulls[:] = filter(None, (cuts.get(hull, hull) for hull in each.hulls))
    return list(bodies.values())


def _solid_part(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """Its points and normals, less specks and what is really floor."""
    points, normals, faces = piece.surface.vertices, piece.surface.normals, piece.surface.faces
    edges = faces[:, :2].ravel(), faces[:, 1:].ravel()
    islands = connected_components(coo_array((np.ones(len(edges[0])), edges), (len(points),) * 2), directed=False)[1]
    sizes, heights = np.bincount(islands), points[:, 2] / piece.surface.voxel
    is_floor = (heights < 0.5) | ((heights < FLOOR_VOXELS) & ((normals[:, 2] > LEVEL) | (piece.id < 0)))
    rows = ~is_floor & (sizes[islands] >= min(_SPECK, sizes.max() / 4))
    return points[rows], normals[rows]


def _on_foot(
    body: Body, points: np.ndarray, part: float, others: list[Hull], settled: set[Hull]
) -> tuple[Body, Cuts] | None:
    """With a foot under that lowest part of its height, and what others lose to it. None if it would fall or topple."""
    voxel, (bottom, middle, top) = body.piece.surface.voxel, np.quantile(points[:, 2], [_STRAYS, 0.5, 1 - _STRAYS])
    sample = points[:: len(points) // _MOST_SAMPLES + 1]
    starts, up = sample * [1, 1, 0], np.tile([0.0, 0.0, 1.0], (len(sample), 1))
    tops = np.stack([np.zeros(len(sample)), *(each.reach(starts, up) for each in others if each.bounds[0, 2] < middle)])
    grounds = np.where(tops < middle + voxel, tops, 0).max(axis=0)
    ground = float(np.quantile(grounds, 0.5, method="nearest"))
    bottom = max(bottom, ground)
    if bottom - ground > MOST_DROP * (top - bottom) + voxel or top < ground + voxel:
        return None
    lowest = sample[(sample[:, 2] <= bottom + part * (top - bottom)) & (grounds > ground - voxel / 2)]
    foot = np.concatenate([lowest * [1, 1, 0] + [0, 0, ground + _CLEARANCE], _raised(lowest, ground + voxel)])
    cuts: Cuts = {}
    if (sole := _parted(Hull.of(foot), others, settled, cuts)) is None:
        return None
    outline = sole.vertices[sole.vertices[:, 2] < ground + voxel / 4, :2]
    if len(outline) < 3 or np.linalg.matrix_rank(outline - outline[0], tol=voxel / 4) < 2:
        return None
    center = np.array([*(outline.min(axis=0) + outline.max(axis=0)) / 4 + outline.mean(axis=0) / 2, 1])
    height = (middle - ground).clip(voxel) / 2
    if -(ConvexHull(outline).equations @ center).max() < LEAST_STEADINESS * height:
        return None
    above = (Hull.of(_raised(each.vertices, ground + voxel / 2)) for each in body.hulls)
    hulls = filter(None, [_parted(each, others, settled, cuts) for each in above])
    return replace(body, hulls=[sole, *hulls], center=center * [1, 1, ground + height]), cuts


def _parted(hull: Hull | None, others: list[Hull], settled: set[Hull], cuts: Cuts) -> Hull | None:
    """Of two hulls that overlap, the one that loses less gives way, unless it is settled. `cuts` gains the others."""
    for whole, meets in zip(others, _meet(hull.bounds, others) if hull else [], strict=False):
        if hull and meets and (other := cuts.get(whole, whole)) and (own := hull.clear_of(other)) is not hull:
            theirs = other.clear_of(hull)
            if whole not in settled and _loss(other, theirs) < _loss(hull, own):
                cuts[whole] = theirs
            else:
                hull = own
    return hull


def _loss(before: Hull, after: Hull | None) -> float:
    return before.volume - (after.volume if after else 0)


def _raised(points: np.ndarray, least: float) -> np.ndarray:
    return np.maximum(points, [-np.inf, -np.inf, least])


def _meet(bounds: np.ndarray, others: list[Hull]) -> np.ndarray:
    """bool for each: whether its box meets that one, [2, 3]."""
    theirs = np.array([each.bounds for each in others]).reshape(-1, 2, 3)
    return ((theirs[:, 0] < bounds[1]) & (theirs[:, 1] > bounds[0])).all(axis=1)
