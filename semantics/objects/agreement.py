"""Growing masks into the sets of superpoints that several views agree on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from semantics.objects.observation import ALIGNMENT, Evidence
from semantics.settings import AgreementSettings
from utils.first_of_each import first_of_each

_SEEDS_PER_PASS = 2048


@dataclass(frozen=True)
class Agreed:
    members: Tensor  # bool [O, P]
    masks: Tensor  # int64 [O, views]: the mask that fits best in each view
    ious: Tensor  # [O, views]: how well
    shown: Tensor  # [O, views]: the object's weight in each view
    joined: Tensor  # [O, views]: the IoU where the view has a mask of the object, and otherwise 0

    def __len__(self) -> int:
        return len(self.members)

    def select(self, rows: Tensor) -> "Agreed":
        return Agreed(*(column[rows] for column in vars(self).values()))


def agree(batches: Sequence[Evidence], count: int, settings: AgreementSettings) -> Agreed:
    """The objects among `count` superpoints, best supported first. A view that shows none of them has no vote."""
    masses, squares = (torch.zeros(count, device=batches[0].weights.device) for _ in range(2))
    for batch in batches:
        masses[batch.superpoints] += batch.weights.float().sum(dim=1)
        squares[batch.superpoints] += batch.weights.float().square().sum(dim=1)
    usual = squares / masses.clamp_min(1e-12)
    open_masks = [batch.inside.any(dim=0) for batch in batches]
    shows = (batch.weights.any(dim=0).nonzero()[:, 0].tolist() for batch in batches)
    showing = [(number, view) for number, views in enumerate(shows) for view in views] or [(0, 0)]
    least_views = min(settings.least_views, len(showing))
    found: list[Agreed] = []
    seeds: list[tuple[Tensor, Tensor]] = []
    order = [showing[place] for place in _spread(len(showing))[: settings.seed_views]]
    for number, view in order:
        seeds.append(_seeds(batches[number], view, open_masks[number][view], usual, settings))
        if sum(inside.shape[1] for inside, _ in seeds) < _SEEDS_PER_PASS and (number, view) != order[-1]:
            continue
        members, seen = (torch.cat(part, dim=1) for part in zip(*seeds, strict=True))
        empty = (0, -members.shape[1] % ALIGNMENT)  # seeds, which no view joins
        grown = _grow(F.pad(members, empty), F.pad(seen, empty), batches, usual, settings)
        grown = _without_copies(grown.select((grown.joined > 0).sum(dim=1) >= least_views), masses, settings)
        fits = (column.T.split(list(map(len, open_masks))) for column in (grown.masks, grown.ious))
        for is_open, masks, ious in zip(open_masks, *fits, strict=True):
            is_open &= ious.new_zeros(is_open.shape).scatter_reduce_(1, masks, ious, "amax") < settings.explained_iou
        found.append(grown)
        seeds = []
    columns = zip(*(vars(part).values() for part in found), strict=True)
    return _without_copies(Agreed(*map(torch.cat, columns)), masses, settings)


def _spread(count: int) -> list[int]:
    """The numbers below `count`, so that any first few are spread over all of them."""
    return np.argsort(np.arange(count) * 0.6180339887 % 1, kind="stable").tolist()


def _seeds(
    batch: Evidence, view: int, wanted: Tensor, usual: Tensor, settings: AgreementSettings
) -> tuple[Tensor, Tensor]:
    """For each wanted mask, its superpoints and the superpoints that its view shows well: bool [P, S] each."""
    weights = batch.weights[:, view, None]
    inside = batch.inside[:, view, wanted] > settings.least_vote * weights
    members = inside.new_zeros(len(usual), inside.shape[1])
    seen = members.clone()
    members[batch.superpoints] = inside
    seen[batch.superpoints] = inside | (weights > settings.least_seen * usual[batch.superpoints, None])
    return members, seen


def _grow(
    members: Tensor, seen: Tensor, batches: Sequence[Evidence], usual: Tensor, settings: AgreementSettings
) -> Agreed:
    """From bool [P, S]: each seed's superpoints, and those on which it has an opinion."""
    dtype = batches[0].inside.dtype
    for _ in range(settings.rounds):
        sides = torch.cat([members, seen], dim=1).to(dtype)
        votes, voted = (usual.new_zeros(members.shape) for _ in range(2))
        for batch in batches:
            masks, ious, _ = _best_masks(batch, settings.least_known, *sides[batch.superpoints].chunk(2, dim=1))
            vote_weights = (ious * (ious > settings.join_iou)).to(dtype)
            of_masks = sides.new_zeros(*batch.inside.shape[1:], members.shape[1])
            of_masks.scatter_(1, masks[:, None], vote_weights[:, None])
            # No superpoint comes twice, so the sums are repeatable.
            votes.index_add_(0, batch.superpoints, (batch.inside.flatten(1) @ of_masks.flatten(0, 1)).float())
            voted.index_add_(0, batch.superpoints, (batch.weights @ vote_weights).float())
        members = votes > settings.least_vote * voted
        seen = members | (voted > settings.least_seen * usual[:, None])
    inside = members.to(dtype)
    fits = (_best_masks(batch, settings.least_known, inside[batch.superpoints], None) for batch in batches)
    masks, ious, shown = (torch.cat(column).T for column in zip(*fits, strict=True))
    return Agreed(members.T, masks, ious, shown, ious * (ious > settings.join_iou))


def _best_masks(
    batch: Evidence, least_known: float, members: Tensor, seen: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """From [Q, S] to [V, S]: each seed's best mask in each view, their IoU on the superpoints seen, and its weight."""

    def in_masks(superpoints: Tensor) -> Tensor:
        return (batch.inside.flatten(1).T @ superpoints).float().unflatten(0, batch.inside.shape[1:])

    shared, shown = in_masks(members), (batch.weights.T @ members).float()
    areas = batch.inside.sum(dim=0, dtype=torch.float32)[..., None]
    known = areas if seen is None else torch.maximum(in_masks(seen), least_known * areas)
    best = (shared / (shown[:, None] + known - shared).clamp_min(1e-12)).max(dim=1)
    return best.indices, best.values, shown


def _without_copies(objects: Agreed, masses: Tensor, settings: AgreementSettings) -> Agreed:
    objects = objects.select(objects.joined.square().sum(dim=1).argsort(descending=True, stable=True))
    shared = (objects.members * masses) @ objects.members.float().T
    sizes = shared.diagonal()
    kept = first_of_each(shared > settings.copy_iou * (sizes[:, None] + sizes - shared))
    return objects.select(torch.tensor(kept, dtype=torch.int64, device=masses.device))
