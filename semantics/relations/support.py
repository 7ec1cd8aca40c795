"""Whether one shape stands or hangs on another."""

import math

from semantics.relations.shape import Shape
from semantics.settings import RelationSettings


def clearance(thing: Shape, support: Shape, settings: RelationSettings) -> float:
    """From its bottom down to the support's surface, in its own diagonals. Infinite where that is not beneath it.

    No photo shows the surface under a thing, and a plain one has few Gaussians, so the nearest ones stand for it.
    """
    contact, middle = settings.contact * thing.diagonal, thing.bottom + thing.height / 2
    if support.bottom > middle or support.length < settings.least_support * thing.width:
        return math.inf
    if float(support.beside(thing.center[None])) > settings.overhang * thing.width:
        return math.inf
    heights = support.distinct @ thing.up - thing.bottom
    is_low = heights < max(thing.height / 2, contact)
    if not is_low.any():
        return math.inf
    heights, distances = heights[is_low], thing.beside(support.distinct[is_low])
    nearest = distances.kthvalue(min(settings.least_beneath, len(distances))).values
    if nearest > thing.diagonal + settings.widest_hole * support.width:
        return math.inf
    drop = -float(heights[distances <= nearest + contact].quantile(settings.upper_surface))
    is_sunk = -drop > thing.height / 3 + contact
    return math.inf if is_sunk else max(drop, 0) / thing.diagonal


def stands_on(thing: Shape, support: Shape, settings: RelationSettings) -> bool:
    return clearance(thing, support, settings) < 2 * settings.contact


def lies_against(thing: Shape, support: Shape, settings: RelationSettings) -> bool:
    """As a picture does on a wall, or a magnet on a fridge; not what is merely covered by it."""
    contact = settings.contact * thing.diagonal
    if support.diagonal < thing.diagonal or support.bottom > thing.bottom + thing.height / 2:
        return False
    if float(support.beyond(thing.center[None]).norm()) > contact:
        return False
    return float((thing.gaps(support) < contact).float().mean()) > settings.least_attached
