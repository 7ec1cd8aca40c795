"""Entering sets of superpoints in the object table, as things or structure."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import ObjectTable, Role

STRUCTURE_NAMES = ("floor", "wall", "ceiling")
_IOU_POWERS = (4, 1.5)  # an object's weight in the traits of a set that it resembles, and in its embeddings


def roles_of(table: ObjectTable) -> Tensor:
    """uint8 [O]. Until the things have been found, every object is a part."""
    return torch.zeros_like(table.views, dtype=torch.uint8) if table.roles is None else table.roles


def entered(
    table: ObjectTable, sets: Tensor, roles: Sequence[Role], names: Sequence[str | None]
) -> tuple[ObjectTable, Tensor]:
    """The table with those sets, bool [K, P], and their ids. A set that is an object already keeps that object's id."""
    table, masses = replace(table, roles=roles_of(table)), table.masses()
    members, is_occupied = table.members.float(), table.superpoints.bincount(minlength=len(masses)) > 0
    sizes, counts = sets.float() @ masses, (sets & is_occupied).float() @ members.T
    is_same = (counts == (sets & is_occupied).sum(dim=1)[:, None]) & (counts == members @ is_occupied.float())
    is_new = ~is_same.any(dim=1)
    ids = torch.where(is_new, len(table) - 1 + is_new.cumsum(dim=0), (is_same * (1 + roles_of(table))).argmax(dim=1))

    shared = (sets[is_new] * masses) @ members.T
    ious = shared / (sizes[is_new, None] + members @ masses - shared).clamp_min(1e-12)
    best = ious.amax(dim=1).clamp_min(1e-6)
    weights, wider = (F.normalize((ious / best[:, None]) ** power * table.support, p=1, dim=1) for power in _IOU_POWERS)
    new = replace(
        table,
        members=sets[is_new],
        whole_weights=sizes[is_new],
        pooled=F.normalize(wider @ table.pooled, dim=1),
        crops=F.normalize(wider @ table.crops, dim=1),
        views=(weights @ table.views).clamp_min(1),
        support=weights @ table.support * best**0.25,
        areas=weights @ (table.areas / table.whole_weights.clamp_min(1e-12)) * sizes[is_new],
        roles=None,
        names={},
        unseen=None,
        sides=None,
        is_flat=None,
        blurs=None,
        is_corrected=None,
    )
    closest = iter(ious.argmax(dim=1).tolist())
    inherited = [table.names.get(next(closest)) if fresh else None for fresh in is_new.tolist()]
    names = [name or other for name, other in zip(names, inherited, strict=True)]
    table = table.with_objects_of(new)
    return replace(
        table,
        roles=roles_of(table).index_put((ids,), roles_of(table).new_tensor(roles)),
        whole_weights=table.whole_weights.index_put((ids,), sizes),
        names={**table.names, **{own_id: name for own_id, name in zip(ids.tolist(), names, strict=True) if name}},
    ), ids
