"""Which Gaussians make up which objects, and which of those are whole things."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from utils.sum_by import sum_by

PER_GAUSSIAN = ("superpoints", "weights", "offsets")
_PER_OBJECT = (
    "members",
    "whole_weights",
    "pooled",
    "crops",
    "views",
    "support",
    "areas",
    "roles",
    "unseen",
    "sides",
    "is_flat",
    "blurs",
    "is_corrected",
)


class Role(IntEnum):
    """No superpoint is in two objects that are things or structure."""

    PART = 0  # or a grouping, or another outline of a thing
    THING = 1
    STRUCTURE = 2
    DISMISSED = 3  # by the user


@dataclass(frozen=True)
class ObjectTable:
    """Each Gaussian lies in one of P superpoints, and each of O objects is a set of them, with its row as its id."""

    superpoints: Tensor  # int64 [N]
    weights: Tensor  # [N]: how much each Gaussian showed in the views with masks
    members: Tensor  # bool [O, P]
    whole_weights: Tensor  # [O]: the sum of its Gaussians' weights before any edit
    pooled: Tensor  # unit-length [O, C]: the mean of its masks' embeddings
    crops: Tensor  # unit-length [O, C]: the mean of its crops' embeddings, or zeros; [O, 0] if none has any
    views: Tensor  # [O]: how many have a mask of it
    support: Tensor  # [O] in 0..1: the mean IoU with such a mask, over all views that show it
    areas: Tensor  # [O]: the fraction of a picture that it usually fills
    up: Tensor  # [3], of unit length
    roles: Tensor | None = None  # uint8 [O], of Role; None until the things have been found
    names: Mapping[int, str] = field(default_factory=dict)  # by id: those given by masks or the user, and structure's
    # [O, 2]: its box's least width, and how far that goes on below what was seen, in diagonals of what was seen
    unseen: Tensor | None = None
    sides: Tensor | None = None  # [O] in -1..1: to which side of its box the unseen part of that width lies
    is_flat: Tensor | None = None  # bool [O]: as a picture is, so that most of its Gaussians' spread is fog
    blurs: Tensor | None = None  # [O]: how far its place may be off, in those diagonals
    is_corrected: Tensor | None = None  # bool [O]: the user gave its name
    # bfloat16 [N, 3]: from each Gaussian's centre to the surface that it draws, in its own axes, so that edits move it
    offsets: Tensor | None = None

    def __len__(self) -> int:
        return len(self.members)

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {name: column for name, column in vars(self).items() if isinstance(column, Tensor)}

    def sum_by_superpoint(self, values: Tensor) -> Tensor:
        """[P, E]: each superpoint's sum of its Gaussians' values [N, E]."""
        return sum_by(self.superpoints, values, self.members.shape[1])

    def masses(self) -> Tensor:
        """[P]: the sum of each superpoint's blend weights."""
        return self.sum_by_superpoint(self.weights[:, None])[:, 0]

    def sum_by_object(self, weights: Tensor) -> Tensor:
        """[O]: each object's sum of its Gaussians' weights [N]."""
        return self.members.float() @ self.sum_by_superpoint(weights[:, None])[:, 0]

    def select(self, rows: Tensor) -> ObjectTable:
        """For the Gaussians at `rows`. The objects keep their ids."""
        columns: dict[str, Any] = {name: column[rows] for name, column in self.tensors.items() if name in PER_GAUSSIAN}
        return replace(self, **columns)

    def joined(self, other: ObjectTable) -> ObjectTable:
        """For these Gaussians and then the other's, which lie in the same superpoints."""
        return replace(self, **self._stacked(other, PER_GAUSSIAN))

    def only(self, ids: Tensor) -> ObjectTable:
        """Those objects, int64 [K], numbered from 0."""
        columns = {name: column[ids] for name, column in self.tensors.items() if name in _PER_OBJECT}
        names = {new: self.names[old] for new, old in enumerate(ids.tolist()) if old in self.names}
        return replace(self, **columns, names=names)

    def with_objects_of(self, other: ObjectTable) -> ObjectTable:
        """These objects and then the other's, which are sets of the same superpoints."""
        names = {**self.names, **{len(self) + own_id: name for own_id, name in other.names.items()}}
        return replace(self, **self._stacked(other, _PER_OBJECT), names=names)

    def _stacked(self, other: ObjectTable, names: tuple[str, ...]) -> dict[str, Any]:
        """Those columns of both. One that only one of them has is zero in the other."""
        both, columns = (self.tensors, other.tensors), {}
        for name, either in (both[0] | both[1]).items():
            if name in names:
                parts = (each.get(name, either.new_zeros(len(each[names[0]]), *either.shape[1:])) for each in both)
                columns[name] = torch.cat([*parts])
        return columns

    def beside(self, other: ObjectTable) -> tuple[ObjectTable, ObjectTable]:
        """Both again, with the superpoints and objects of both, so that they can be `joined`. These keep their ids."""
        count, other_count = self.members.shape[1], other.members.shape[1]
        width = max(self.crops.shape[1], other.crops.shape[1])
        own, theirs = (
            replace(
                table, members=F.pad(table.members, sides), crops=F.pad(table.crops, (0, width - table.crops.shape[1]))
            )
            for table, sides in ((self, (0, other_count)), (other, (count, 0)))
        )
        both = own.with_objects_of(theirs)
        return both, replace(both, superpoints=other.superpoints + count, weights=other.weights, offsets=other.offsets)

    def split(self, rows: Tensor) -> ObjectTable:
        """The same objects, in superpoints that each lie inside the rows, bool [N], or outside them."""
        count = self.members.shape[1]
        inside, outside = (self.superpoints[side].bincount(minlength=count) > 0 for side in (rows, ~rows))
        is_cut = inside & outside
        moved = (count - 1 + is_cut.cumsum(dim=0))[self.superpoints]
        superpoints = torch.where(rows & is_cut[self.superpoints], moved, self.superpoints)
        return replace(self, superpoints=superpoints, members=torch.cat([self.members, self.members[:, is_cut]], dim=1))

    def to(self, device: torch.device) -> ObjectTable:
        moved: dict[str, Any] = {name: column.to(device) for name, column in self.tensors.items()}
        return replace(self, **moved)
