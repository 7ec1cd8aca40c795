"""Choosing the groups that are things, and making them whole: their legs and their rims."""

from dataclasses import dataclass

import numpy as np

from semantics.things.merging import Groups
from semantics.things.nouns import FURNITURE
from semantics.things.settings import ThingSettings
from semantics.things.structure import Structure
from semantics.things.surfaces import XYZ, crossed, sizes_of

_WIDEST_BASE = 1.5  # of what it carries


@dataclass(frozen=True)
class Things:
    """T things, over Q superpoints."""

    labels: np.ndarray  # int64 [Q]; -1 for none
    extents: np.ndarray  # [T, 2, DIRECTIONS] in metres, without what was loose
    stands: np.ndarray  # bool [T]: on the floor
    is_seat: np.ndarray  # bool [T]
    is_table: np.ndarray  # bool [T]
    size_chances: np.ndarray  # [T, S]: that its noun has each of the usual sizes


def completed(groups: Groups, structure: Structure, settings: ThingSettings) -> Things:
    """The sure groups that are no legs and no backdrop, with the loose superpoints that belong to them."""
    limits, lengths = settings.structure, sizes_of(groups.extents).max(axis=1) * structure.metres
    is_sure = np.where(
        groups.in_planes > limits.least_in_plane * groups.areas,
        groups.wholeness > np.where(lengths > limits.largest_fitting, *limits.least_fitting[::-1]),
        groups.confidences > settings.least_thing,
    )
    kept = np.flatnonzero(groups.is_left & (is_sure | (groups.named >= 0)))
    extents, stands = groups.extents[kept] * structure.metres, _stand(groups, kept, structure, settings)
    is_far = np.linalg.norm(extents.mean(axis=1)[:, XYZ], axis=1) > settings.farthest
    is_backdrop = is_far & (sizes_of(extents)[:, 0] > settings.farthest)
    is_leg, is_base = _legs_and_bases(groups, kept, extents, stands, settings) & (groups.named[kept, None] < 0)
    is_thing, numbers = ~is_backdrop & ~(is_leg | is_base).any(axis=1), np.full(len(groups.areas) + 1, -1)
    numbers[kept[is_thing]] = np.arange(is_thing.sum())
    bases, carried = (is_base & is_thing).nonzero()
    numbers[kept[bases]] = numbers[kept[carried]]
    kept, extents, stands = kept[is_thing], extents[is_thing], stands[is_thing]
    seat, table, _, _ = groups.kinds[:, kept]
    is_seat = stands & (seat > settings.least_standing)
    things = Things(numbers[groups.labels], extents, stands, is_seat, table > 0.4, groups.size_chances[kept])
    _take_loose(things, groups, structure, settings)
    return things


def _stand(groups: Groups, kept: np.ndarray, structure: Structure, settings: ThingSettings) -> np.ndarray:
    """bool [T]: which of those groups are furniture, neither high on a wall nor on another thing."""
    extents, (seat, furniture) = groups.extents[kept], (groups.if_whole(*each)[kept] for each in (("seat",), FURNITURE))
    (low, high), bottoms = extents.swapaxes(0, 1) * structure.metres, structure.above_floor(extents)[:, 0]
    is_carried = (_over(low, high, 0) & (abs(low[:, None, -1] - high[:, -1]) < settings.contact)).any(axis=1)
    usual, chances = groups.candidates.usual_sizes, groups.size_chances[kept] * groups.candidates.furniture_sizes
    heights = chances @ np.nan_to_num(usual.metres[:, 2]) / chances.sum(axis=1).clip(1e-12)  # a floor lamp is all head
    is_low = bottoms < np.maximum(settings.highest_standing, 0.8 * heights)
    is_other = ~is_carried & (furniture > settings.least_standing) & is_low
    return np.where(seat > settings.least_standing, bottoms < settings.highest_seat, is_other)


def _legs_and_bases(
    groups: Groups, kept: np.ndarray, extents: np.ndarray, stands: np.ndarray, settings: ThingSettings
) -> np.ndarray:
    """bool [2, T, T]: the row's group is a leg under the column's furniture, being slim or a part; or is its base."""
    (low, high), sizes, (seat, _, _, part) = extents.swapaxes(0, 1), sizes_of(extents), groups.kinds[:, kept]
    roots, depths = np.sqrt(groups.chances[kept]), high[:, -1] - high[:, None, -1]
    is_leg = (sizes[:, 0] < settings.widest_leg) & (sizes[:, 2] > 2 * sizes[:, 0]) | (part > 0.5)
    is_base = (roots @ roots.T > settings.most_alike) | (seat > 0.5) & (_WIDEST_BASE * sizes[:, :1] > sizes[:, 1])
    is_leg = is_leg[:, None] & (depths > settings.contact) & _over(low, high, settings.margin)
    is_base &= (depths > settings.base_depth) & _over(low, high, settings.margin, _WIDEST_BASE)
    return np.stack([is_leg, is_base]) & stands


def _take_loose(things: Things, groups: Groups, structure: Structure, settings: ThingSettings) -> None:
    """A superpoint of no thing joins the furniture that it lies under, or a thing that it lies in and touches."""
    surfaces, labels, is_seat = groups.candidates.sets.surfaces, things.labels, things.is_seat
    low, high = things.extents.swapaxes(0, 1).copy()
    widening = (settings.least_width - (high - low)[is_seat, :-1]).clip(
        0
    )  # a seat may go on to either side of its back
    low[is_seat, :-1] -= widening
    high[is_seat, :-1] += widening
    low[things.stands, -1] = -np.inf
    is_doubtful = (structure.labels >= 0) & (structure.heights > settings.structure.foot)
    loose = np.flatnonzero((labels < 0) & ((structure.labels < 0) | is_doubtful))
    places = surfaces.places[loose, None] * structure.metres
    outside = np.maximum(low - places, places - high).max(axis=2)  # [loose, T]
    links = crossed(surfaces.links[0], labels[surfaces.links[1]], (len(labels), len(low) + 1))[loose]
    is_under = things.stands & (places[:, :, -1] < high[:, -1] - settings.under)
    merits = links[:, :-1] / links.sum(axis=1, keepdims=True).clip(1) + is_under * (1 + is_seat) / 2
    merits = np.where(outside < settings.margin, merits - outside.clip(0), 0)
    merits *= is_seat | ~is_doubtful[loose, None]  # the back legs of a chair that stands against a wall
    labels[loose] = np.c_[np.full(len(loose), settings.least_touch), merits].argmax(axis=1) - 1


def _over(low: np.ndarray, high: np.ndarray, margin: float, widest: float = 1) -> np.ndarray:
    """bool [T, T]: from above, the row's thing has its middle in the column's, and is less than so much as wide."""
    middles, widths = (low + high)[:, None] / 2, (high - low)[:, :-1].min(axis=1)
    return ((middles > low - margin) & (middles < high + margin))[:, :, :-1].all(axis=2) & (
        widths[:, None] < widest * widths
    )
