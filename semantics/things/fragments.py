"""Fragments: the most whole candidates, side by side so that no superpoint is in two, cut where they do not touch."""

from dataclasses import dataclass

import numpy as np

from semantics.things.candidates import Candidates
from semantics.things.settings import ThingSettings
from semantics.things.surfaces import Sets


@dataclass(frozen=True)
class Fragments:
    """F of them."""

    labels: np.ndarray  # int64 [Q]; -1 for none
    sources: np.ndarray  # int64 [F]: the candidate that each was cut from
    fractions: np.ndarray  # [F]: of its source's area, less what was cut out of that


def tile(candidates: Candidates, wholeness: np.ndarray, is_free: np.ndarray, settings: ThingSettings) -> Fragments:
    """A whole one is cut out of a far larger one that looks different, or was given another name.

    What is left of the others, such as a chair's legs, takes only the superpoints that are free of structure, bool [Q].
    """
    sets, is_named = candidates.sets, candidates.is_named
    areas, sizes, rows_of = sets.surfaces.areas, sets.areas, np.split(sets.rows, sets.starts[1:])
    order = np.argsort(-wholeness, kind="stable")
    order = order[wholeness[order] > settings.least_wholeness]
    names = np.unique(candidates.names, return_inverse=True)[1]
    yields = np.where(
        is_named[:, None], names[:, None] != names, (candidates.likeness < settings.most_alike) & ~is_named
    )
    yields &= (wholeness[:, None] > settings.least_nested) & (sizes[:, None] < settings.nested_size * sizes)
    yields = np.c_[yields, np.ones(len(sizes), bool)]  # [taker, owner], and last for what has no owner
    owners, cut_out = np.full(len(areas), -1), np.zeros(len(sizes) + 1)
    for number in order:
        rows = rows_of[number][yields[number][owners[rows_of[number]]]]
        if areas[rows].sum() > (1 - settings.most_taken) * sizes[number]:
            np.add.at(cut_out, owners[rows], areas[rows])
            owners[rows] = number
    is_left = is_free & (owners < 0)
    for number in order[::-1]:
        owners[rows_of[number][is_left[rows_of[number]]]] = number

    tiles, labels = Sets.by_label(owners, sets.surfaces), np.full(len(areas), -1)
    firsts, pieces = np.unique(tiles.components(), return_inverse=True)
    sources = owners[tiles.rows[firsts]]
    fractions = (np.bincount(pieces, areas[tiles.rows]) / (sizes - cut_out[:-1]).clip(1e-9)[sources]).clip(max=1)
    is_kept = candidates.confidences[sources] * fractions**0.5 > settings.least_fragment
    labels[tiles.rows] = np.where(is_kept, is_kept.cumsum() - 1, -1)[pieces]
    return Fragments(labels, sources[is_kept], fractions[is_kept])
