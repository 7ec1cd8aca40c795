"""Keeping a model's objects true to its Gaussians through an edit."""

from dataclasses import replace

import torch
from torch import Tensor

from apps.editing.neighbourhood import thinned
from gaussian_model.model import GaussianModel
from semantics.objects.catalog import LEAST_LEFT
from utils.nearest_neighbours import neighbours
from utils.sum_by import sum_by


def along_outline(model: GaussianModel, selected: Tensor, rows: Tensor) -> GaussianModel:
    """Gaussians that the outline, `rows`, took from a selection or added to it join a superpoint on their side.

    So a bicycle that is cut free of its wall is still a whole bicycle, and the wall that stays is none.
    """
    table, strays = model.objects, selected ^ rows
    if table is None or not strays.any():
        return model
    superpoints, means = table.superpoints.clone(), model.means.nan_to_num(0, 0, 0)
    for side in (rows, ~rows):
        settled, lost = thinned((side & ~strays).nonzero()[:, 0], 200_000), side & strays
        if len(settled) and lost.any():
            nearest = neighbours(means[settled].cpu(), means[lost].cpu(), 1)[1][:, 0]
            superpoints[lost] = table.superpoints[settled[nearest.to(settled.device)]]
    count, weights = table.members.shape[1], table.weights[strays, None]
    gains = sum_by(superpoints[strays], weights, count) - sum_by(table.superpoints[strays], weights, count)
    whole_weights = table.whole_weights + table.members.float() @ gains[:, 0]
    sizes = table.sum_by_object(table.weights)
    # An object that was mostly strays, such as the wall within a wheel, has ended.
    whole_weights = torch.where(whole_weights < table.whole_weights - 0.8 * sizes, table.whole_weights, whole_weights)
    return replace(model, objects=replace(table, superpoints=superpoints, whole_weights=whole_weights))


def without_lost_objects(model: GaussianModel) -> GaussianModel:
    """An object that edits have ended keeps its row, for the others' ids, but not its name or its embeddings."""
    if (table := model.objects) is None:
        return model
    is_left = (table.sum_by_object(table.weights) >= LEAST_LEFT * table.whole_weights)[:, None]
    names = {own_id: name for own_id, name in table.names.items() if is_left[own_id]}
    pooled, crops = table.pooled.where(is_left, 0), table.crops.where(is_left, 0)
    return replace(model, objects=replace(table, pooled=pooled, crops=crops, names=names))


def with_copied_objects(model: GaussianModel, is_copy: Tensor) -> GaussianModel:
    """The copies get superpoints of their own, and a new object for each one that was copied nearly whole."""
    if (table := model.objects) is None:
        return model
    count, superpoints = table.members.shape[1], table.superpoints.clone()
    copied, renumbered = superpoints[is_copy].unique(return_inverse=True)
    sizes = table.members.float() @ sum_by(superpoints[is_copy], table.weights[is_copy, None], count)[:, 0]
    whole = ((sizes >= LEAST_LEFT * table.whole_weights) & (sizes > 0)).nonzero()[:, 0]
    superpoints[is_copy] = count + renumbered
    copies = table.only(whole)
    both, _ = table.beside(replace(copies, members=copies.members[:, copied]))
    return replace(model, objects=replace(both, superpoints=superpoints))
