"""A phrase such as "red bicycle" may fit only the parts that its adjective fits. It still means the whole bicycle."""

from collections.abc import Sequence

import torch
from torch import Tensor

from semantics.objects.catalog import Catalog, SceneObject

CUT = (0.15, 0.85)  # of an object lies in the selection, if the selection cuts through it
LEAST_CUT = 3  # objects
LEAST_GROWTH = 4  # of the whole over the selection
HELD = 0.7  # of the selection lies in the whole


def described_noun(phrase: str) -> str | None:
    """The last word, if more than an article stands before it."""
    *adjectives, noun = phrase.lower().split() or [""]
    return noun if set(adjectives) - {"a", "an", "the"} else None


def cuts_through(catalog: Catalog, selected: Tensor, numbers: Sequence[int]) -> bool:
    """Whether the selected pieces, bool [P], cut through several of those objects.

    One book of a stack cuts through no object that is named book: each lies in it, holds it or lies apart.
    """
    if len(numbers) < LEAST_CUT:
        return False
    masses = catalog.masses * selected
    shared = catalog.members @ masses
    is_cut = (shared > CUT[0] * catalog.sizes) & (shared < CUT[1] * catalog.sizes) & (shared < HELD * masses.sum())
    return int(is_cut.cpu()[list(numbers)].sum()) >= LEAST_CUT


def whole_around(catalog: Catalog, selected: Tensor, instances: Sequence[SceneObject]) -> Tensor:
    """bool [P]: the first instance that holds the selected pieces and is far larger, or no piece."""
    masses = catalog.masses * selected
    for instance in instances:
        pieces = torch.zeros_like(selected).index_fill_(0, catalog.table.pieces[instance.rows], True)
        if masses[pieces].sum() > HELD * masses.sum() and catalog.masses[pieces].sum() > LEAST_GROWTH * masses.sum():
            return pieces
    return torch.zeros_like(selected)
