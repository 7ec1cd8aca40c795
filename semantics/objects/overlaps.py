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
        by_superpoint, depths = objects[superpoints.argsort(stable=True)], superpoints.bincount(minlength=len(masses))
        # Each entry of `members` meets every object that holds its superpoint.
        entries = torch.repeat_interleave(counts := depths[superpoints])
        offsets = depths.cumsum(dim=0)[superpoints] - counts.cumsum(dim=0)
        met = by_superpoint[offsets[entries] + torch.arange(len(entries), device=entries.device)]
        codes, pairs = (objects[entries] * len(members) + met).unique(return_inverse=True)
        shared = sum_by(pairs, masses[superpoints[entries], None], len(codes))[:, 0]
        ones, others = codes // len(members), codes % len(members)
        sizes = shared[ones == others]
        return Overlaps(ones, others, shared / sizes[ones], shared / sizes[others])
