"""What is not selected, but hangs on the thing and on nothing else: floaters, lost parts, and things upon it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from apps.editing.neighbourhood import Neighbourhood, thinned
from apps.editing.planes import LAYER
from apps.editing.silhouettes import inside_silhouettes
from apps.editing.survey import REACH
from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable
from utils.connected_components import connected_components
from utils.nearest_neighbours import neighbours
from utils.sum_by import sum_by

# Lengths are in spacings.
SURROUNDED = 0.7  # of a floater's neighbours are the thing's
WIDEST_FLOATER = 1.5
TOUCHING = 2.5
FEWEST = 12  # Gaussians; a smaller group is a floater
LARGEST_CRUMB = 0.04  # of the thing's picture, for a group to be taken where there are no objects to ask
LARGEST_PART = 0.15  # for one that is no object, or that the views saw as a part of the thing
GROUNDED = 4.0  # a support's thicknesses: a group that comes nearer stands on it
COVERED = 0.6  # of a Gaussian's picture lies on the thing's
_MOST_GROUPS = 40
_NEIGHBOURS = 10
_MOST_NODES = 250_000


@dataclass(frozen=True)
class LooseEnds:
    parts: Tensor  # bool [n]: they belong to the thing
    floaters: Tensor  # bool [n]: they go when it goes, but are no use to it
    upon: list[tuple[int, int | None]]  # for each other thing that only it holds up: its Gaussians' count, its object


def find_loose_ends(model: GaussianModel, near: Neighbourhood, thing: Tensor, free: Tensor) -> LooseEnds:
    """Only the `free` Gaussians, bool [n], are ever taken."""
    clearance, shown = near.clearance(near.means), near.survey.shown
    is_slim, is_close = near.widths < WIDEST_FLOATER * near.spacing, near.gaps < TOUCHING * near.spacing
    parts = _surrounded(near, thing, free & is_close & is_slim & (clearance > 1))

    others = ~thing & ~parts & (clearance > LAYER)
    groups = _groups(near, others)
    is_far = (near.means - near.survey.center).norm(dim=1) > 0.9 * REACH * near.survey.diagonal
    traits = torch.stack([others, is_close, is_far, clearance < GROUNDED, ~is_slim], dim=1) & others[:, None]
    counts, close, far, low, wide = torch.zeros(len(groups), 5).index_add_(0, groups, traits.float()).T
    sizes = torch.zeros(len(groups)).index_add_(0, groups, shown * others) / shown[thing].sum().clamp_min(1e-12)
    is_loose, stands = (close > 0) & (far == 0), low > counts / 50
    floaters = others & is_slim & (is_loose & ~stands & (counts < FEWEST))[groups]

    # Its feet and its shade stand on the support as a neighbour does, but show only where it does.
    beneath = others & free & ((far == 0) & (sizes < LARGEST_PART))[groups] & (near.gaps < 3 * TOUCHING * near.spacing)
    covered = inside_silhouettes(model, near, thing, beneath) > COVERED
    floaters |= covered & (torch.zeros(len(groups)).index_add_(0, groups, covered.float()) > counts / 2)[groups]

    objects, upon = None if model.objects is None else model.objects.select(near.survey.near), []
    hanging = (is_loose & ~stands & (counts >= FEWEST) & (wide < counts / 2)).nonzero()[:, 0]
    for group in hanging[sizes[hanging].argsort(descending=True, stable=True)][:_MOST_GROUPS].tolist():
        rows = others & (groups == group)
        own, is_part = (None, sizes[group] < LARGEST_CRUMB) if objects is None else _identity(objects, rows, thing)
        asked_for = rows & near.selected & (own is not None)  # an object of the selection, though it is sparse
        taken = (rows & free) | asked_for
        is_wanted = is_part or asked_for.sum() > counts[group] / 4
        if is_wanted and sizes[group] < LARGEST_PART and taken.sum() > counts[group] / 2:
            parts |= taken
        elif (own is not None or sizes[group] >= LARGEST_CRUMB) and _touches(near.means[rows], near.means[thing]):
            upon.append((int(rows.sum()), own))
            floaters &= ~rows
    return LooseEnds(parts, floaters & free, upon)


def _touches(group: Tensor, thing: Tensor) -> bool:
    """By the group's own measure, since a sparse thing's spacing takes in half of the room."""
    some = thinned(group, 1000)
    return bool(neighbours(thinned(thing, 20_000), some, 1)[0].min() < 0.5 * some.std(dim=0).norm())


def _surrounded(near: Neighbourhood, thing: Tensor, asked: Tensor) -> Tensor:
    about, found = (near.gaps < 2 * TOUCHING * near.spacing).nonzero()[:, 0], torch.zeros_like(thing)
    around = thing[about][neighbours(near.means[about], near.means[asked], _NEIGHBOURS + 1)[1][:, 1:]]
    found[asked] = around.float().mean(dim=1) >= SURROUNDED
    return found


def _groups(near: Neighbourhood, rows: Tensor) -> Tensor:
    """int64 [n], below n: the same for those of `rows` that are joined by being among each other's nearest."""
    nodes = thinned(torch.arange(len(rows)), _MOST_NODES)
    distances, nearest = neighbours(near.means[nodes], near.means[nodes], _NEIGHBOURS + 1)
    is_link = (distances <= distances[:, -1][nearest]) & rows[nodes][:, None] & rows[nodes][nearest]
    links = torch.stack([is_link.nonzero()[:, 0], nearest[is_link]], dim=1)
    groups = connected_components(links.to(near.survey.near.device), len(nodes)).cpu()
    if len(nodes) < len(rows) and (kept := rows[nodes]).any():
        return groups[kept][neighbours(near.means[nodes[kept]], near.means, 1)[1][:, 0]]
    return groups if len(nodes) == len(rows) else torch.zeros(len(rows), dtype=torch.int64)


def _identity(objects: ObjectTable, rows: Tensor, thing: Tensor) -> tuple[int | None, bool]:
    """The object that the group is, if any, and whether the views agree as well on one that joins it to the thing."""
    rows, thing = rows.to(objects.weights.device), thing.to(objects.weights.device)
    either, count = (rows | thing).nonzero()[:, 0], objects.members.shape[1]
    weights = objects.weights[either, None] * torch.stack([rows[either], thing[either]], dim=1)
    masses = sum_by(objects.superpoints[either], weights, count)
    present = masses.any(dim=1).nonzero()[:, 0]
    in_group, in_thing = (objects.members.index_select(1, present).float() @ masses[present]).T
    total, whole = masses[:, 0].sum(), objects.whole_weights
    holds = in_group > total / 2
    own = objects.support * (holds & (in_group > whole / 2))
    joint = objects.support * (holds & (in_thing > in_group / 2) & (in_group + in_thing > 0.7 * whole))
    return int(own.argmax()) if own.any() else None, bool(joint.max() >= 0.8 * own.max())
