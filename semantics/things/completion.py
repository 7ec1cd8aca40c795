"""Choosing the groups that are things, and making them whole: their legs, their rims, and what no photo saw."""

from dataclasses import dataclass

import numpy as np

from semantics.things.merging import Groups
from semantics.things.settings import ThingSettings
from semantics.things.sizes import closeness
from semantics.things.structure import Structure
from semantics.things.surfaces import XYZ, Sets, sizes_of

_FLAT_METRES = 0.16  # the usual width or height of a flat thing, at most


@dataclass(frozen=True)
class Things:
    """T things, over Q superpoints."""

    labels: np.ndarray  # int64 [Q]; -1 for none
    stands: np.ndarray  # bool [T]: on the floor
    widths: np.ndarray  # [T]: its least width, in metres
    backs: np.ndarray  # [T, 3]: where what was not seen of that width lies; of unit length, or less if in doubt
    is_flat: np.ndarray  # bool [T]
    blurs: np.ndarray  # [T]: how far its place may be off, against its diagonal


def completed(groups: Groups, structure: Structure, settings: ThingSettings) -> Things:
    """The sure groups, with the loose superpoints that lie under furniture, or in a thing and touch it."""
    surfaces, metres, usual = groups.candidates.sets.surfaces, structure.metres, groups.candidates.usual_sizes
    is_sure = np.where(
        groups.in_planes > settings.structure.least_in_plane * groups.areas,
        groups.wholeness > settings.structure.least_fitting,
        groups.confidences > settings.least_thing,
    )
    kept = np.flatnonzero(groups.is_left & (is_sure | (groups.named >= 0)))
    (low, high), (seat, table, _, part) = groups.extents[kept].swapaxes(0, 1) * metres, groups.kinds[:, kept]
    sizes, chances = sizes_of(groups.extents[kept]) * metres, groups.chances[kept] @ usual.of_noun
    stands = _stand(groups, kept, structure, settings)
    is_leg = (sizes[:, 0] < settings.widest_leg) & (sizes[:, 2] > 2 * sizes[:, 0]) | (part > 0.5)
    roots, rises = np.sqrt(groups.chances[kept]), high[:, -1] - high[:, None, -1]
    is_base = (roots @ roots.T > settings.most_alike) | (seat > 0.5) & (
        groups.wholeness[kept, None] < settings.least_under
    )
    is_leg = is_leg[:, None] & (rises > settings.contact) | is_base & (rises > settings.base_depth)
    is_leg = (is_leg & _over(low, high, settings.margin) & stands).any(axis=1) & (groups.named[kept] < 0)
    is_far = np.linalg.norm((low + high)[:, XYZ] / 2, axis=1) > settings.farthest
    is_thing = ~is_leg & ~(is_far & (sizes[:, 0] > settings.farthest))
    kept, low, high, stands, seat, table, sizes, chances = (
        column[is_thing] for column in (kept, low, high, stands, seat, table, sizes, chances)
    )
    numbers = np.full(len(groups.areas) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    labels, is_seat = numbers[groups.labels], stands & (seat > settings.least_standing)

    # Its nouns say how wide it is. The rest lies behind what was seen; but a seat's lies under its table.
    likely = chances * closeness(usual.errors(sizes)[0]) * (usual.metres[:, 1] > 0) * (structure.floor is not None)
    widths = np.exp(likely @ np.log(np.fmax(usual.metres[:, 1], 1e-3)) / likely.sum(axis=1).clip(1e-12))
    widths = settings.of_usual_width * widths * (likely.sum(axis=1) > settings.least_standing)
    widths = np.where(
        is_seat, settings.least_width, np.maximum(widths, stands * settings.least_width).clip(0, sizes[:, 0])
    )
    own, middles = Sets.by_label(labels, surfaces), (low + high)[:, XYZ] / 2
    backs = middles - np.column_stack([own.mean(each) for each in surfaces.eyes.T]) * metres
    backs /= np.linalg.norm(backs, axis=1, keepdims=True).clip(1e-12)
    is_flat = ~stands & (chances @ (usual.metres[:, 1:].min(axis=1) < _FLAT_METRES) > 0.5)
    backs[is_flat] = 0
    blurs = settings.blur / np.linalg.norm(sizes, axis=1).clip(0.05)
    tops = np.flatnonzero(np.r_[table > 0.4, False][labels])
    offsets = surfaces.centers[tops] * metres - middles[is_seat, None]
    weights = surfaces.areas[tops] * (np.linalg.norm(offsets[:, :, :2], axis=2) < settings.table_reach)
    weights *= labels[tops] != np.flatnonzero(is_seat)[:, None]
    backs[is_seat] = (weights[:, :, None] * offsets).sum(axis=1) / weights.sum(axis=1, keepdims=True).clip(1e-12) * 2

    # A seat may go on to either side of its back.
    widening = (settings.least_width - (high - low)[is_seat, :-1]).clip(0)
    low[is_seat, :-1] -= widening
    high[is_seat, :-1] += widening
    low[stands, -1] = -np.inf
    is_doubtful = (structure.labels >= 0) & (structure.heights > settings.structure.foot)
    loose = np.flatnonzero((labels < 0) & ((structure.labels < 0) | is_doubtful))
    places = surfaces.places[loose, None] * metres
    outside = np.maximum(low - places, places - high).max(axis=2)  # [loose, T]
    links = np.zeros((len(labels), len(kept) + 1))
    np.add.at(links, (surfaces.links[0], labels[surfaces.links[1]]), 1)
    is_under = stands & (places[:, :, -1] < high[:, -1] - settings.under)
    merits = links[loose, :-1] / links[loose].sum(axis=1, keepdims=True).clip(1) + is_under * (1 + is_seat) / 2
    merits = np.where(outside < settings.margin, merits - outside.clip(0), 0)
    merits *= is_seat | ~is_doubtful[loose, None]  # the back legs of a chair that stands against a wall
    labels[loose] = np.c_[np.full(len(loose), settings.least_touch), merits].argmax(axis=1) - 1
    return Things(labels, stands, widths, backs, is_flat, blurs)


def _stand(groups: Groups, kept: np.ndarray, structure: Structure, settings: ThingSettings) -> np.ndarray:
    """bool [T]: which of those groups are furniture, neither high on a wall nor on another thing."""
    extents, (seat, _, furniture, _), usual = groups.extents[kept], groups.kinds[:, kept], groups.candidates.usual_sizes
    (low, high), (bottoms, tops) = extents.swapaxes(0, 1) * structure.metres, structure.above_floor(extents).T
    chances = groups.chances[kept] @ usual.of_noun * (usual.metres[:, 2] > 0)
    as_seen, from_floor = (
        (chances * closeness(usual.errors(heights[:, None].clip(0).repeat(3, axis=1))[2])).sum(axis=1)
        for heights in (tops - bottoms, tops)
    )
    is_carried = (_over(low, high, 0) & (abs(low[:, None, -1] - high[:, -1]) < settings.contact)).any(axis=1)
    is_other = ~is_carried & (furniture > settings.least_standing) & (bottoms < settings.highest_standing)
    stands = np.where(seat > settings.least_standing, bottoms < settings.highest_seat, is_other)
    return stands & ((as_seen <= 1.5 * from_floor) | (bottoms < settings.under))


def _over(low: np.ndarray, high: np.ndarray, margin: float) -> np.ndarray:
    """bool [T, T]: from above, the row's thing has its middle in the column's, which is wider."""
    middles, widths = (low + high)[:, None] / 2, (high - low)[:, :-1].min(axis=1)
    return ((middles > low - margin) & (middles < high + margin))[:, :, :-1].all(axis=2) & (widths[:, None] < widths)
