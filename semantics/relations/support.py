"""Whether one shape stands or hangs on another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torch.nn.functional import normalize

from semantics.relations.shape import Shape
from semantics.settings import RelationSettings


@dataclass(frozen=True)
class Footing:
    """A surface beneath a thing."""

    drop: float  # from the thing's bottom down to it
    distance: float  # from under the thing's centre to where it was seen
    is_touched: bool


def likely_supports(
    thing: Shape,
    others: list[Shape],
    floors: list[Shape],
    walls: list[Shape],
    unmasked: Shape | None,
    settings: RelationSettings,
) -> Iterator[Shape]:
    """Likeliest first. Legs and brackets are often missed, so the last ones do not touch it. A ceiling is a wall."""
    yield from (wall for wall in walls if lies_against(thing, wall, settings))
    ground = {each: found for each in floors if (found := footing(thing, each, settings, is_floor=True))}
    raised = {each: found for each in others if (found := footing(thing, each, settings))}
    to_floor = min((found.drop for found in ground.values()), default=math.inf) - settings.contact * thing.diagonal
    is_flat = {each: each.height < settings.flat * each.width for each in raised}
    ground = {
        each: found for each, found in raised.items() if is_flat[each] and found.drop > to_floor
    } or ground  # rugs
    footings = raised | ground
    yield from sorted(
        (each for each in footings if footings[each].is_touched), key=lambda each: footings[each].distance
    )
    yield from (each for each in others if lies_against(thing, each, settings))
    if unmasked is not None and stands_on(thing, unmasked, settings):
        return

    span = max(thing.width + thing.height, 1e-12)
    costs = {
        each: found.drop / span * (1 if each in ground else settings.raised_cost) for each, found in footings.items()
    }
    # The scraps of wall that lie in no plane are all over a room, and so are near anything.
    planes = (wall for wall in walls if min(wall.width, wall.height) < settings.flat * wall.length)
    costs |= {wall: settings.wall_cost + thing.gap(wall) / span for wall in planes}
    yield from sorted((each for each in costs if costs[each] < settings.most_cost), key=costs.__getitem__)


def footing(thing: Shape, support: Shape, settings: RelationSettings, *, is_floor: bool = False) -> Footing | None:
    """No photo shows the surface under a thing, and a plain one has few Gaussians, so the nearest stand for it.

    A floor goes on where it was not seen.
    """
    contact = settings.contact * thing.diagonal
    highest = thing.bottom + max(settings.sunk * thing.height, contact)
    if support.bottom > (thing.bottom if support.top > highest else highest) and not is_floor:
        return None
    is_small = support.length < settings.least_support * math.sqrt(thing.length * thing.width)
    if (is_small or float(support.beside(thing.center[None])) > settings.overhang * thing.width) and not is_floor:
        return None
    heights, beside = support.distinct @ thing.up, thing.beside(support.distinct)
    if not (is_low := heights < highest).any():
        return None
    count = min(settings.least_beneath, int(is_low.sum()))
    reach = float(beside[is_low].kthvalue(count).values)
    is_near = (beside <= reach + contact) & (heights < thing.top + contact)
    level = float(heights[is_near & is_low].quantile(settings.upper_surface))
    is_level = is_near & ((heights - level).abs() < contact)
    is_hole = reach > thing.diagonal + settings.widest_hole * support.width
    is_cover = (is_level & is_low).sum() < settings.least_level * (is_near & ~is_low).sum()  # as a table over a chair
    offsets = support.distinct - (thing.center - thing.up * thing.height / 2)
    inwards = normalize(offsets[is_near & is_low].mean(dim=0) @ thing.rotation[:, :2], dim=0)
    edge = float((offsets[is_low] @ thing.rotation[:, :2] @ inwards).quantile(settings.past_edge))
    if (is_hole or is_cover or edge > settings.overhang * thing.width + reach / 2) and not is_floor:
        return None
    distance = float(offsets[is_low].norm(dim=1).kthvalue(count).values)
    return Footing(max(thing.bottom - level, 0), distance, thing.bottom - level < 2 * contact)


def stands_on(thing: Shape, support: Shape, settings: RelationSettings) -> bool:
    found = footing(thing, support, settings)
    return found is not None and found.is_touched


def lies_against(thing: Shape, support: Shape, settings: RelationSettings) -> bool:
    """Flat, as a picture does on a wall."""
    return thing.width < settings.thin * min(thing.length, thing.height) and clings_to(thing, support, settings)


def clings_to(thing: Shape, support: Shape, settings: RelationSettings) -> bool:
    """As a handle does to a door. What merely lies under the other does not."""
    contact, middle = settings.contact * thing.diagonal, thing.bottom + thing.height / 2
    if support.area < thing.area or not support.bottom < middle < support.top:
        return False
    if float(support.beyond(thing.center[None]).norm()) > contact:
        return False
    return float((thing.gaps(support) < 2 * contact).float().mean()) > settings.least_attached
