"""Making things whole: their legs, their rims, and the floor that furniture must reach."""

from dataclasses import dataclass

import numpy as np

from semantics.things.merging import Groups
from semantics.things.settings import ThingSettings
from semantics.things.structure import Structure
from semantics.things.surfaces import DIRECTIONS, XYZ, Surfaces


@dataclass(frozen=True)
class Things:
    """T things, over Q superpoints."""

    labels: np.ndarray  # int64 [Q]; -1 for none
    floors: np.ndarray  # [T]: how far the floor is under the mean of its superpoints' centres, if it stands there
    widths: np.ndarray  # [T]: its least width


def completed(groups: Groups, structure: Structure, surfaces: Surfaces, settings: ThingSettings) -> Things:
    """The sure groups, with the loose superpoints that lie under furniture, or in a thing and touch it."""
    kept = np.flatnonzero(groups.is_left & (groups.confidences > settings.least_thing))
    (low, high), (seat, furniture, part) = groups.ends[kept].swapaxes(0, 1), groups.kinds[kept].T
    stands, lengths = _stand(low, high, seat, furniture, structure, settings), (high - low)[:, :-1].max(axis=1)
    is_leg = (lengths < settings.widest_leg) & ((high - low)[:, -1] > 2 * lengths) | (part > 0.5)
    is_leg &= (_over(low, high, settings.margin) & stands & (high[:, None, -1] < high[:, -1] - settings.contact)).any(
        axis=1
    )
    is_far = np.linalg.norm((low + high)[:, XYZ] / 2, axis=1) > settings.farthest
    is_thing = ~is_leg & ~(is_far & (lengths > settings.farthest))
    kept, low, high, stands, seat = (column[is_thing] for column in (kept, low, high, stands, seat))
    numbers = np.full(len(groups.ends) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    labels, is_seat = numbers[groups.labels], stands & (seat > settings.least_standing)

    # A seat may go on to either side of its back.
    widening = (settings.least_width - (high - low)[is_seat, :-1]).clip(0)
    low[is_seat, :-1] -= widening
    high[is_seat, :-1] += widening
    low[stands, -1] = -np.inf
    loose = np.flatnonzero((labels < 0) & ((structure.labels < 0) | structure.is_doubtful))
    places = surfaces.centers[loose, None] @ DIRECTIONS.T / structure.stature
    outside = np.maximum(low - places, places - high).max(axis=2)  # [loose, T]
    links = np.zeros((len(labels), len(kept) + 1))
    np.add.at(links, (surfaces.links[0], labels[surfaces.links[1]]), 1)
    is_under = stands & (places[:, :, -1] < high[:, -1] - settings.under)
    merits = links[loose, :-1] / links[loose].sum(axis=1, keepdims=True).clip(1) + is_under * (1 + is_seat) / 2
    merits = np.where(outside < settings.margin, merits - outside.clip(0), 0)
    merits *= is_seat | ~structure.is_doubtful[loose, None]  # the back legs of a chair that stands against a wall
    labels[loose] = np.c_[np.full(len(loose), settings.least_touch), merits].argmax(axis=1) - 1

    floors = np.zeros(len(kept))
    if structure.floor is not None:
        for number in np.flatnonzero(stands):
            floors[number] = structure.floor.heights(surfaces.centers[labels == number]).mean()
    return Things(
        labels, floors, np.where(is_seat, np.inf, lengths[is_thing]).clip(max=settings.least_width) * structure.stature
    )


def _stand(
    low: np.ndarray,
    high: np.ndarray,
    seat: np.ndarray,
    furniture: np.ndarray,
    structure: Structure,
    settings: ThingSettings,
) -> np.ndarray:
    """bool [T]: the things with those extents that are furniture, neither high on a wall nor on another thing."""
    if structure.floor is None:
        return np.zeros(len(low), bool)
    middles = (low + high) / 2
    clearances = structure.floor.heights(np.c_[middles[:, XYZ[:2]], low[:, -1]] * structure.stature) / structure.stature
    is_carried = (_over(low, high, 0) & (abs(low[:, None, -1] - high[:, -1]) < settings.contact)).any(axis=1)
    is_other = ~is_carried & (seat + furniture > settings.least_standing) & (clearances < settings.highest_standing)
    return np.where(seat > settings.least_standing, clearances < settings.highest_seat, is_other)


def _over(low: np.ndarray, high: np.ndarray, margin: float) -> np.ndarray:
    """bool [T, T]: from above, the row's thing has its middle in the column's, which is wider."""
    middles, widths = (low + high)[:, None] / 2, (high - low)[:, :-1].min(axis=1)
    return ((middles > low - margin) & (middles < high + margin))[:, :, :-1].all(axis=2) & (widths[:, None] < widths)
