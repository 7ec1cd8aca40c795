"""A phrase such as "red bicycle" may find only the parts that its adjective fits. An edit wants the whole bicycle."""

from torch import Tensor

from semantics.field import FeatureField
from semantics.kmeans import sum_by
from semantics.objects.relations import has_relation
from semantics.selection import Selection
from utils.user_error import UserError

CUT = (0.15, 0.85)  # of an object lies in the selection, if the selection cuts through it
LEAST_CUT = 3  # objects
LEAST_GROWTH = 4  # of the whole over the selection
HELD = 0.7  # of the selection lies in the whole


def whole_of(field: FeatureField, phrase: str, found: Selection, threshold: float) -> Tensor | None:
    """bool [N]: with the instance of the phrase's last word that holds what was found. None if that is whole already.

    It is not, if it cuts through objects of that name. One book of a stack cuts through none: each lies in it, holds
    it or lies apart.
    """
    *adjectives, noun = phrase.lower().split() or [""]
    if not set(adjectives) - {"a", "an", "the"} or has_relation(phrase) or field.objects is None or not found.matched:
        return None
    catalog, rows = field.objects.catalog, found.rows
    table = catalog.table
    masses = sum_by(table.pieces[rows], table.weights[rows, None], table.members.shape[1])[:, 0]
    shared = catalog.members @ masses
    is_cut = (shared > CUT[0] * catalog.sizes) & (shared < CUT[1] * catalog.sizes) & (shared < HELD * masses.sum())
    if sum(catalog.name_of(number) == noun for number in is_cut.nonzero()[:, 0].tolist()) < LEAST_CUT:
        return None
    try:
        instances = field.find(noun, threshold).instances
    except UserError:  # a run with a teacher of the user's own may know the phrase and not the word
        return None
    weights = table.weights * rows
    for instance in instances:
        if (
            weights[instance.rows].sum() > HELD * weights.sum()
            and table.weights[instance.rows].sum() > LEAST_GROWTH * weights.sum()
        ):
            return rows | instance.rows
    return None
