"""From a trained model and its views' masks to its objects."""

from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable
from semantics.objects.agreement import Agreed, agree
from semantics.objects.observation import PICTURE_WEIGHT, VIEWS_AT_ONCE, Evidence, Observation
from semantics.settings import SelectSettings
from semantics.superpoints import superpoints_by_masks
from utils.sum_by import sum_by

_UNNAMED_VOTE = 0.25  # a detector misses a thing more often than it invents one


@torch.no_grad()
def find_objects(
    model: GaussianModel,
    observations: Sequence[Observation],
    up: Tensor,
    seed: int,
    settings: SelectSettings | None = None,
) -> ObjectTable | None:
    """On the model's device, the same for one seed. None where the views agree on nothing."""
    settings = settings or SelectSettings()
    found = superpoints_by_masks(model, observations, settings.superpoints, torch.Generator().manual_seed(seed))
    if found is None:
        return None
    superpoints, count, weights = found[0].of_gaussian, found[0].count, found[1]
    at_once = VIEWS_AT_ONCE[weights.device.type]
    batches = (observations[first : first + at_once] for first in range(0, len(observations), at_once))
    objects = agree([Evidence.of(model, batch, superpoints, count) for batch in batches], count, settings.agreement)
    if len(objects) == 0:
        return None
    masses = sum_by(superpoints, weights[:, None], count)[:, 0]
    clearness = objects.shown.sqrt()
    return ObjectTable(
        superpoints=superpoints,
        weights=weights,
        members=objects.members.contiguous(),
        whole_weights=objects.members.float() @ masses,
        pooled=_described(objects, [each.masks.embeddings for each in observations]),
        crops=_described(objects, [each.masks.crops for each in observations]),
        views=(objects.joined > 0).sum(dim=1).float(),
        support=(objects.joined * clearness).sum(dim=1) / clearness.sum(dim=1),
        areas=objects.shown.square().sum(dim=1) / objects.shown.sum(dim=1) / PICTURE_WEIGHT,
        up=up.to(masses),
        names=_voted_names(objects, [each.masks.names for each in observations]),
    )


def _voted_names(objects: Agreed, names: Sequence[Sequence[str | None] | None]) -> dict[int, str]:
    """By id. Each mask of an object votes with its IoU, and one without a name votes for none."""
    if not any(names):
        return {}
    votes: list[dict[str | None, float]] = [defaultdict(float) for _ in range(len(objects))]
    ids, views = objects.joined.nonzero().T
    columns = ids, views, objects.masks[ids, views], objects.joined[ids, views]
    for own_id, view, mask, iou in zip(*(column.tolist() for column in columns), strict=True):
        given = names[view]
        votes[own_id][given[mask] if given else None] += iou if given and given[mask] else _UNNAMED_VOTE * iou
    winners = (max(each, key=each.__getitem__) for each in votes)
    return {own_id: name for own_id, name in enumerate(winners) if name}


def _described(objects: Agreed, embeddings: Sequence[Tensor | None]) -> Tensor:
    """[O, C]: the mean of each object's masks' embeddings. Views count by their fit and by how large they show it."""
    weights = objects.joined * objects.shown.sqrt()
    total = weights.new_zeros(len(objects), 0)
    for table, masks, weight in zip(embeddings, objects.masks.T, weights.T, strict=True):
        if table is not None:
            part = table.to(weights.device)[masks] * weight[:, None]
            total = total + part if total.shape[1] else part
    return F.normalize(total, dim=1)
