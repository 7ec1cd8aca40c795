"""Whether one shape lies under, above, inside, between or to a side of others."""

import torch
from torch import Tensor

from semantics.relations.shape import Shape
from semantics.relations.support import stands_on
from semantics.settings import RelationSettings


def is_above(upper: Shape, lower: Shape, settings: RelationSettings) -> bool:
    """Also a little to the side, as a picture is over a sofa."""
    if stands_on(upper, lower, settings):
        return True
    least_height = min(upper.height, lower.height)
    if upper.bottom < lower.top - settings.interleaved * least_height or upper.top < lower.top:
        return False
    margin = settings.leaning * (min(upper.length, lower.length) + max(0, upper.bottom - lower.top))
    return min(float(lower.beside(upper.center[None])), float(upper.beside(lower.center[None]))) < margin


def is_under(lower: Shape, upper: Shape, settings: RelationSettings) -> bool:
    """Also between its legs."""
    if is_above(upper, lower, settings):
        return True
    if lower.top > upper.top or float(upper.beside(lower.center[None])) > 0:
        return False
    is_over = lower.beside(upper.distinct) < settings.contact * lower.diagonal
    heights = upper.distinct[is_over] @ upper.up
    return len(heights) > 0 and float(heights.quantile(0.25)) > lower.top - settings.contact * lower.height


def is_inside(inner: Shape, outer: Shape, settings: RelationSettings) -> bool:
    """It may stick out at the top, as a spoon does from a cup, but not merely stand on it."""
    lowest = outer.bottom - settings.contact * inner.diagonal
    highest = outer.top - settings.sunk * min(inner.height, outer.height)
    fits = inner.width < settings.spilling * outer.length and float(outer.beside(inner.center[None])) == 0
    return fits and lowest < inner.bottom < highest


def is_between(thing: Shape, one: Shape, other: Shape, settings: RelationSettings) -> bool:
    line, offset = other.center - one.center, thing.center - one.center
    along = float(offset @ line / (line @ line))
    aside = offset - along * line
    if not 0 < along < 1:
        return False
    direction = torch.nn.functional.normalize(aside, dim=0)[None]
    width = (1 - along) * one.reach(direction) + along * other.reach(direction) + thing.reach(direction)
    return float(aside.norm()) < float(width) + settings.off_line * float(line.norm()) * min(along, 1 - along)


def is_towards(thing: Shape, anchor: Shape, axes: Tensor, settings: RelationSettings) -> bool:
    """Whether it lies from the anchor along the first of three directions [3, 3], and not rather along another."""
    offsets = axes @ (thing.center - anchor.center)
    reaches = anchor.reach(axes) + thing.reach(axes)
    ahead, *aside = (offsets / reaches).tolist()
    return ahead > settings.least_offset and ahead > settings.cone * max(map(abs, aside))
