"""Which objects share Gaussians, at a cost that follows the number of such pairs and not that of all pairs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from utils.sum_by import sum_by


@dataclass(frozen=True)
class Overlaps:
    """E pairs, in both orders and sorted by the first. Each object is paired with itself too."""

    ones: Tensor  # int64 [E]
    others: Tensor  # int64 [E]
    within: Tensor  # [E]: the fraction of the one that lies in the other
    holds: Tensor  # [E]: the fraction of the other that lies in the one

    @staticmethod
    def of(members: Tensor, masses: Tensor) -> "Overlaps":
        """For objects [O, P] of superpoints with those masses [P]."""
        objects, superpoints = members.nonzero().T
        return Overlaps.among(objects, superpoints, len(members), masses)

    @staticmethod
    def among(objects: Tensor, superpoints: Tensor, count: int, masses: Tensor) -> "Overlaps":
        """The same, from the rows and the columns of the entries of `count` objects."""
        entries, met = pairs_within(superpoints)
        codes, pairs = (objects[entries] * count + objects[met]).unique(return_inverse=True)
        shared = sum_by(pairs, masses[superpoints[entries], None], len(codes))[:, 0]
        ones, others = codes // count, codes % count
        sizes = shared[ones == others]
        return Overlaps(ones, others, shared / sizes[ones], shared / sizes[others])


def pairs_within(groups: Tensor) -> tuple[Tensor, Tensor]:
    """All pairs of places in `groups`, int64 [M], that hold the same number; each with itself too."""
    sizes = groups.bincount()
    ones = torch.repeat_interleave(counts := sizes[groups])
    offsets = sizes.cumsum(dim=0)[groups] - counts.cumsum(dim=0)
    return ones, groups.argsort(stable=True)[offsets[ones] + torch.arange(len(ones), device=ones.device)]
