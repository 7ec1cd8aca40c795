"""What is not selected, but hangs on the thing and on nothing else: its wisps, its lost parts, and things upon it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from editing.neighbourhood import Neighbourhood, neighbours, thinned
from editing.survey import REACH
from gaussian_model.object_table import ObjectTable
from semantics.kmeans import sum_by

# Lengths are in spacings.
SURROUNDED = 0.7  # of a wisp's neighbours are the thing's
WIDEST_WISP = 1.5
TOUCHING = 2.5
FEWEST = 12  # Gaussians; a smaller group is a wisp
LARGEST_CRUMB = 0.04  # of the thing's picture, for a group to be taken where there are no objects to ask
LARGEST_PART = 0.15  # for one that is no object, or that the views saw as a part of the thing
_NEIGHBOURS = 10
_MOST_NODES = 250_000


@dataclass(frozen=True)
class LooseEnds:
    parts: Tensor  # bool [n]: they belong to the thing
    wisps: Tensor  # bool [n]: they go when it goes, but are no use to it
    upon: list[tuple[int, int | None]]  # for each other thing that only it holds up: its Gaussians' count, its object


def find_loose_ends(near: Neighbourhood, thing: Tensor, free: Tensor, objects: ObjectTable | None) -> LooseEnds:
    """Only the `free` Gaussians, bool [n], are ever taken. `objects` are for the same n Gaussians."""
    clearance = near.clearance(near.means)
    is_slim, is_close = near.widths < WIDEST_WISP * near.spacing, near.gaps < TOUCHING * near.spacing
    asked = (free & is_close & is_slim & (clearance > 1)).nonzero()[:, 0]
    about = (near.gaps < 2 * TOUCHING * near.spacing).nonzero()[:, 0]
    parts = torch.zeros_like(thing)
    around = thing[about][neighbours(near.means[about], near.means[asked], _NEIGHBOURS + 1)[1][:, 1:]]
    parts[asked] = around.float().mean(dim=1) >= SURROUNDED

    others = ~thing & ~parts
    groups = _groups(near, others)
    is_far = (near.means - near.survey.center).norm(dim=1) > 0.9 * REACH * near.survey.diagonal
    traits = torch.stack([others, is_close, is_far | (clearance < 1.5), ~is_slim], dim=1) & others[:, None]
    counts, close, held, wide = torch.zeros(len(groups), 4).index_add_(0, groups, traits.float()).T
    is_loose = (close > 0) & (held == 0)
    wisps = free & others & is_slim & (is_loose & (counts < FEWEST))[groups]

    shown, upon = near.survey.shown, []
    for group in (is_loose & (counts >= FEWEST) & (wide < counts / 2)).nonzero()[:200, 0].tolist():
        rows = others & (groups == group)
        size = float(shown[rows].sum() / shown[thing].sum().clamp_min(1e-12))
        own, is_part = (None, size < LARGEST_CRUMB) if objects is None else _identity(objects, rows, thing)
        if is_part and size < LARGEST_PART and free[rows].float().mean() > 0.5:
            parts |= rows & free
        elif own is not None or size >= LARGEST_CRUMB:
            upon.append((int(rows.sum()), own))
    return LooseEnds(parts, wisps, sorted(upon, key=lambda each: -each[0]))


def _groups(near: Neighbourhood, rows: Tensor) -> Tensor:
    """int64 [n], below n: the same for those of `rows` that are joined by being among each other's nearest."""
    nodes = thinned(torch.arange(len(rows)), _MOST_NODES)
    distances, nearest = neighbours(near.means[nodes], near.means[nodes], _NEIGHBOURS + 1)
    is_link = (distances <= distances[:, -1][nearest]) & rows[nodes][:, None] & rows[nodes][nearest]
    ends = is_link.nonzero()[:, 0].numpy(), nearest[is_link].numpy()
    groups = connected_components(coo_matrix((np.ones(len(ends[0])), ends), (len(nodes),) * 2), directed=False)[1]
    if len(nodes) < len(rows) and (kept := rows[nodes]).any():
        return torch.from_numpy(groups).long()[kept][neighbours(near.means[nodes[kept]], near.means, 1)[1][:, 0]]
    return torch.from_numpy(groups).long() if len(nodes) == len(rows) else torch.zeros(len(rows), dtype=torch.int64)


def _identity(objects: ObjectTable, rows: Tensor, thing: Tensor) -> tuple[int | None, bool]:
    """The object that the group is, if any, and whether the views agree as well on one that joins it to the thing."""
    masses = sum_by(objects.pieces, objects.weights[:, None] * torch.stack([rows, thing], 1), objects.members.shape[1])
    present = masses.any(dim=1)
    in_group, in_thing = (objects.members[:, present].float() @ masses[present]).T
    total, whole = masses[:, 0].sum(), objects.whole_weights
    holds = in_group > total / 2
    own = objects.support * (holds & (in_group > whole / 2))
    joint = objects.support * (holds & (in_thing > in_group / 2) & (in_group + in_thing > 0.7 * whole))
    return int(own.argmax()) if own.any() else None, bool(joint.max() >= 0.8 * own.max())
