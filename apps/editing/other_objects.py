"""Which Gaussians are of objects that an edit is not about."""

import torch
from torch import Tensor

from gaussian_model.object_table import ObjectTable
from utils.nearest_neighbours import neighbours

MOST_SHARED = 0.2  # of the smaller of two things, for them to be separate
TORN = (0.02, 0.9)  # of an object: less is strays with its label, and more is a part of the thing
TOUCHED = 4  # of a Gaussian's nearest, one is of its object, or it only bears that object's label


def separate_from(table: ObjectTable, rows: Tensor) -> Tensor:
    """bool [O]: the objects that neither lie in the rows, bool [N], nor hold them."""
    weights = table.weights * rows
    return table.sum_by_object(weights) < MOST_SHARED * table.whole_weights.clamp(max=weights.sum())


def of_other_objects(table: ObjectTable, means: Tensor, thing: Tensor, asked: Tensor) -> Tensor:
    """bool [n]: those `asked` that are of an object separate from the `thing`, and lie at the rest of that object.

    A superpoint has strays, such as a petal that bears the label of the wall behind it. They lie far from the rest.
    An object that would be torn keeps those too. All but the table are on the CPU.
    """
    if not asked.any():
        return torch.zeros_like(asked)
    settled = (~asked).nonzero()[:, 0]
    nearest = settled[neighbours(means[settled], means[asked], TOUCHED)[1]]
    nearest, thing, asked = (part.to(table.weights.device) for part in (nearest, thing, asked))
    is_separate, taken = separate_from(table, thing), table.sum_by_object(table.weights * asked) / table.whole_weights
    of_torn = table.members[is_separate & (taken > TORN[0]) & (taken < TORN[1])].any(dim=0)[table.superpoints]
    members = table.members[is_separate]
    is_shared = (members[:, table.superpoints[asked], None] & members[:, table.superpoints[nearest]]).any(dim=0)
    return (asked.masked_scatter(asked, (is_shared & ~thing[nearest]).any(dim=1)) | (asked & of_torn)).cpu()
