"""A user's corrections to the things. They change the object table, and no Gaussian."""

from dataclasses import replace

import torch
from torch import Tensor

from gaussian_model.object_table import ObjectTable, Role
from semantics.sentences import canonical
from semantics.things.rows import STRUCTURE_NAMES, entered, roles_of
from utils.user_error import UserError

_LEAST_KEPT = 0.1  # of a thing, for the rest of it to stay one when a correction takes some
_MOSTLY = 0.5


def named(table: ObjectTable, rows: Tensor, name: str) -> ObjectTable:
    """The Gaussians, bool [N], as one thing of that name, or as structure if the name is one of structure's.

    One whole object keeps its id. Things that are merged become parts, and one that loses a part keeps the rest.
    """
    if not (name := " ".join(name.split())):
        raise UserError("the name is empty; give some words, such as 'printer'.")
    table = table.split(rows)
    inside, masses = _superpoints_of(table, rows), table.masses()
    roles, rests = roles_of(table), table.members & ~inside
    is_touched = (roles != Role.PART) & (table.members & inside).any(dim=1)
    goes_on = is_touched & (rests.float() @ masses > _LEAST_KEPT * (table.members.float() @ masses))
    # An object that is named again is found by its role, so the others give theirs up afterwards.
    table = replace(
        table,
        members=torch.where(goes_on[:, None], rests, table.members),
        whole_weights=torch.where(goes_on, rests.float() @ masses, table.whole_weights),
        roles=roles.masked_fill(is_touched & ~goes_on, Role.DISMISSED),
    )
    plain = canonical(name, STRUCTURE_NAMES)
    role, name = (Role.STRUCTURE, plain) if plain in STRUCTURE_NAMES else (Role.THING, name)
    table, ids = entered(table, inside[None], [role], [name])
    is_corrected = torch.zeros_like(table.members[:, 0]) if table.is_corrected is None else table.is_corrected
    roles = roles_of(table).clone()
    merged = (is_touched & ~goes_on & (roles[: len(is_touched)] == Role.DISMISSED)).nonzero()[:, 0]
    roles[merged] = Role.PART
    return replace(
        table, roles=roles, names=_without(table, merged), is_corrected=is_corrected.index_fill(0, ids, True)
    )


def dismissed(table: ObjectTable, rows: Tensor) -> ObjectTable:
    """The things and structure that lie mostly in the Gaussians, bool [N], are none any more, and answer no phrase."""
    roles, members = roles_of(table), table.members.float()
    inside = table.sum_by_object(table.weights * rows)
    is_meant = ((roles == Role.THING) | (roles == Role.STRUCTURE)) & (inside > _MOSTLY * (members @ table.masses()))
    if not is_meant.any():
        raise UserError("no thing lies mostly in that selection, so none can be dismissed. Give a whole thing's id.")
    names = _without(table, is_meant.nonzero()[:, 0])
    return replace(table, roles=roles.masked_fill(is_meant, Role.DISMISSED), names=names)


def corrections_of(table: ObjectTable) -> list[tuple[str | None, Tensor]]:
    """Each name that the user gave, or None for a dismissal, with those of its Gaussians that are left, bool [N]."""
    roles = roles_of(table)
    is_named = torch.zeros_like(roles).bool() if table.is_corrected is None else table.is_corrected
    ids = ((roles == Role.DISMISSED) | (is_named & (roles != Role.PART))).nonzero()[:, 0].tolist()
    found = ((table.names.get(own_id), table.members[own_id][table.superpoints]) for own_id in ids)
    return [(name, rows) for name, rows in found if rows.any()]


def corrected(table: ObjectTable, rows: Tensor, name: str | None) -> ObjectTable:
    """With one of the `corrections_of` another table of the same Gaussians, whose outline it keeps."""
    return named(table, rows, name) if name else dismissed(named(table, rows, "dismissed"), rows)


def _superpoints_of(table: ObjectTable, rows: Tensor) -> Tensor:
    return table.superpoints[rows].bincount(minlength=table.members.shape[1]) > 0


def _without(table: ObjectTable, ids: Tensor) -> dict[int, str]:
    return {own_id: table.names[own_id] for own_id in sorted(table.names.keys() - set(ids.tolist()))}
