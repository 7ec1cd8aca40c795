"""The thin legs and runners of furniture, which neither masks nor a depth sensor tell from the floor.

Training draws them with slim Gaussians, which then count as the floor's. A plain floor looks the same without those,
but a patterned one does not, and is left as it is.
"""

from dataclasses import replace

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import Role
from semantics.objects.boxes import Box, rows_inside
from semantics.objects.catalog import LEAST_LEFT, Catalog

# Lengths are fractions of the lesser of the furniture's width and height.
SLIM = 0.03  # a Gaussian's middle standard deviation, at most
UNDER, ABOUT = 0.2, 1.0  # to each side of its box: where its feet may be, and the floor that is judged
SUNK = 0.5  # so far below the floor they may lie
MOST_PATTERN = 0.3  # of a plain floor's blend weight is of slim Gaussians
LONGEST_NEIGHBOUR = 1.5  # of its length. A shorter one keeps its own feet, as a chair under a table does


def find_feet(model: GaussianModel, selected: Tensor) -> Tensor:
    """bool [N]: for all standing furniture among the selected Gaussians, bool [N]. None is of another thing."""
    feet, table = torch.zeros_like(selected), model.objects
    if table is None or table.unseen is None:
        return feet
    catalog = Catalog(model, table, lambda _: None)
    is_selected = table.sum_by_object(table.weights * selected)[catalog.ids] > LEAST_LEFT * catalog.sizes
    if not (catalog.stands & is_selected).any():
        return feet
    leaving, staying = (
        [catalog.objects[number].box for number in (catalog.stands & side).nonzero()[:, 0].tolist()]
        for side in (is_selected, ~is_selected)
    )
    is_free = ~selected & ~catalog.members[catalog.roles == Role.THING].any(dim=0)[table.superpoints]
    widths = model.log_scales.sort(dim=1).values[:, 1].exp()
    for box in leaving:
        under, about = (is_free & rows_inside(model, _foot_of(box, margin)) for margin in (UNDER, ABOUT))
        is_slim, weights = widths < SLIM * box.size[1:].min(), table.weights * (about & ~under)
        if weights[is_slim].sum() > MOST_PATTERN * weights.sum():
            continue
        for other in staying:
            is_near = (other.center - box.center).norm() < other.size.norm() + box.size.norm()
            if is_near and other.size[0] < LONGEST_NEIGHBOUR * box.size[0]:
                under &= ~rows_inside(model, _foot_of(other, 0))
        feet |= under & is_slim
    return feet


def _foot_of(box: Box, margin: float) -> Box:
    """Its lower half, widened and sunk into the floor."""
    added = box.size[1:].min() * box.size.new_tensor([2 * margin, 2 * margin, SUNK])
    size = box.size * box.size.new_tensor([1, 1, 0.5]) + added
    return replace(box, center=box.center - box.rotation[:, 2] * size[2] / 2, size=size)
