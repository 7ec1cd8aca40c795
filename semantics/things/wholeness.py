"""What tells a whole thing from a part, a group or a patch of wall. Masks show all of them, and as surely."""

import numpy as np
import torch

from semantics.objects.overlaps import pairs_within
from semantics.things.candidates import Candidates
from semantics.things.nouns import FURNITURE
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.sizes import closeness, excess, misfit
from semantics.things.structure import Structure
from semantics.things.surfaces import sizes_of
from semantics.things.weights import Terms

_HELD, _SMALLER = 0.75, 0.7  # of a child lies in its parent, of which it is at most so much
_COPY_IOU = 0.6
_APART = 0.25  # of each of two candidates lies in the other, at most
_UNSIZED_FIT = 0.3  # of a noun that may have any size
_NEIGHBOURS = 8


def wholeness_terms(candidates: Candidates, structure: Structure) -> Terms:
    """[O] each. The logit that a candidate is one whole thing is linear in them."""
    sets, sure, usual = candidates.sets, candidates.confidences, candidates.usual_sizes
    no_thing, part = candidates.chance(*STRUCTURE_NAMES, "no thing"), candidates.chance("part")
    extents = sets.extents((0.04, 0.15))
    sizes, cores = (sizes_of(each) * structure.metres + 0.01 for each in (extents[:, :2], extents[:, 2:]))

    # Its size, against those of its nouns. Furniture's height counts from the floor, since legs are seldom seen.
    chances, errors = candidates.thing_chances @ usual.of_noun, usual.errors(sizes) * structure.scale_trust
    tops = usual.height_errors(structure.above_floor(extents[:, :2])[:, 1])
    fit, too_large = ((chances * each).sum(axis=1) for each in (closeness(misfit(errors)), excess(errors).clip(max=4)))
    full_fit = (chances * closeness(errors).prod(axis=0)).sum(axis=1)
    full_fit += _UNSIZED_FIT * (1 - chances.sum(axis=1)) * (1 - part)
    too_short, too_low = (
        (chances * (1 - closeness(each.clip(max=0)))).sum(axis=1)
        for each in (errors[0], np.where(candidates.furniture_sizes, tops, errors[2]))
    )

    # Its outline: where it meets other things, and not the structure
    is_inner = sets.beside[:, :_NEIGHBOURS] >= 0
    is_cut = ~is_inner & (structure.labels < 0)[sets.surfaces.neighbours[sets.rows, :_NEIGHBOURS]]
    areas = sets.surfaces.areas[sets.rows] / sets.areas[sets.owners]
    rim, loose = (np.bincount(sets.owners, areas * each) for each in (is_cut.mean(axis=1), is_inner.sum(axis=1) < 2))

    # The candidates that overlap it
    ones, others, within, holds = candidates.overlaps
    alike, is_copy = candidates.likeness[ones, others], 1 / (1 / within + 1 / holds - 1) > _COPY_IOU
    is_parent, is_child = (within > _HELD) & (holds < _SMALLER), (holds > _HELD) & (within < _SMALLER) & (within > 0.2)

    def best(values: np.ndarray) -> np.ndarray:
        found = np.zeros(len(sure), values.dtype)
        np.maximum.at(found, ones, values)
        return found

    return {
        "bias": np.ones(len(sure)),
        "confidence": sure,
        "lead": 2 * (sure - best((within > 0.5) * sure[others])).clip(-0.5, 0.3),
        "copies": np.log1p(np.bincount(ones, is_copy * sure[others], len(sure))),
        "surer_copy": 3 * (best(is_copy * sure[others]) - sure).clip(0),
        "parent": best(is_parent * (sure * (1 - no_thing) * np.exp(-too_large / 2))[others]),
        "fitter_parent": best(is_parent * alike * (sure * full_fit)[others] * (full_fit[others] > full_fit[ones])),
        "fit_child": best(is_child * (sure * fit)[others]),
        "no_thing": no_thing,
        "part": part,
        "furniture": candidates.chance(*FURNITURE),
        "fitting": candidates.chance("on wall", "on floor", "on ceiling"),
        "in_level": sets.mean(structure.is_of("floor", "ceiling")),
        "in_wall": sets.mean(structure.is_of("wall") & (structure.heights < 0.5)),
        "fit": fit,
        "too_short": too_short,
        "too_low": too_low,
        "log_pictured": np.log(candidates.pictured.clip(1e-5)) / 3 + 1.2,
        "log_length": np.log(sizes.max(axis=1)).clip(-3, 1.5) / 2,
        "log_slimness": np.log(np.median(sizes, axis=1) / sizes.max(axis=1)).clip(-3) / 2,
        "log_sprawl": np.log(sizes.max(axis=1) / cores.max(axis=1)).clip(0, 1.5),
        "rim": 2 * rim,
        "loose": loose,
    }


def without_pairs(wholeness: np.ndarray, candidates: Candidates, lead: float) -> np.ndarray:
    """A candidate goes after two alike ones that make it up side by side, unless it leads them by so much."""
    ones, others, within, holds = candidates.overlaps
    are_apart = ~np.eye(len(wholeness), dtype=bool)
    are_apart[ones, others] = within < _APART
    is_child = (holds > _HELD) & (within < 1 - _APART) & (within > _APART) & (candidates.likeness[ones, others] > _HELD)
    children = np.flatnonzero(is_child & (wholeness[others] > np.maximum(wholeness[ones] - lead, 0.5)))
    firsts, seconds = (children[each.numpy()] for each in pairs_within(torch.from_numpy(ones[children])))
    a, b = others[firsts], others[seconds]
    is_pair, lower = (
        are_apart[a, b] & are_apart[b, a] & (within[firsts] + within[seconds] > _HELD),
        np.zeros(len(wholeness)),
    )
    np.maximum.at(lower, ones[firsts[is_pair]], np.minimum(wholeness[a], wholeness[b])[is_pair])
    return np.where(lower > 0, np.minimum(wholeness, 0.9 * lower), wholeness)
