"""The edits that correct the list of things. Every Gaussian stays as it is, so selections still hold."""

from dataclasses import replace

import torch
from torch import Tensor

from apps.editing.operations import Edited
from gaussian_model.object_table import ObjectTable, Role
from runs.run import Run
from semantics.field import FeatureField
from semantics.grammar import Phrase, parse
from semantics.objects.catalog import Catalog
from semantics.things.corrections import dismissed, named
from semantics.things.rows import roles_of
from utils.is_printable import is_printable
from utils.listed import listed
from utils.user_error import UserError

MOST_NAME_CHARACTERS = 100


def name(run: Run, rows: Tensor, words: str) -> Edited:
    words = " ".join(words.split())
    if len(words) > MOST_NAME_CHARACTERS or not all(map(is_printable, words)):
        raise UserError(f"the name is {words[:40]!r}; give at most {MOST_NAME_CHARACTERS} printable characters.")
    if not isinstance(parse(words), Phrase):
        raise UserError(
            f"a question would not read '{words}' as a name. Join its words with hyphens, or choose others."
        )
    table = named(_catalog(run, "a name").table, rows, words)
    if not table.weights[rows].any():
        raise UserError(f"no photo showed the Gaussians that would be '{words}', so they make no thing. Select more.")
    is_its = table.members[:, table.superpoints[rows][0]] & (roles_of(table) != Role.PART)
    own_id = next(each for each in is_its.nonzero()[:, 0].tolist() if each in table.names)
    return _with_table(run, table, rows, f"It is now {table.names[own_id]} #{own_id}.")


def dismiss(run: Run, rows: Tensor) -> Edited:
    catalog = _catalog(run, "dismissing a thing")
    table = dismissed(catalog.table, rows)
    numbers = (roles_of(table)[catalog.ids] != catalog.roles).nonzero()[:, 0].tolist()
    titles = [catalog.objects[number].title for number in numbers]
    return _with_table(run, table, rows, f"No longer listed: {listed(titles)}.")


def _catalog(run: Run, what: str) -> Catalog:
    return FeatureField.of(run).needs_objects(what).catalog


def _with_table(run: Run, table: ObjectTable, rows: Tensor, note: str) -> Edited:
    corrected = replace(run, model=replace(run.model, objects=table))
    return Edited(corrected, int(rows.sum()), rows, torch.arange(len(rows), device=rows.device), (note,))
