"""Choosing among the objects, by scores that are linear in terms [Q, O], for Q queries and O objects.

An object's *claim* says how surely it is such a thing. Of those that overlap, the highest claim plus *extent* wins: the
tree, not its blossoms or the table with it. The winners answer whose logit to *keep* is above 0, and always the best.
The highest *presence* is the logit that the scene has such a thing.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

MOST_OVERLAP = 0.3  # of two winners, as a fraction of either
_ROUNDS = 6  # of suppression. A longer chain of overlaps may leave two winners that overlap
_NEVER = -1e4

ScoreWeights = Mapping[str, Mapping[str, float | Tensor]]  # by score, then by term. Tensors get gradients


def choose(terms: Mapping[str, Tensor], is_allowed: Tensor, conflicts: Tensor, weights: ScoreWeights) -> Tensor:
    """[Q, O]: the logit that each object answers; infinite for the best, and minus that for all but the winners.

    `conflicts`, int64 [2, E], are the pairs that overlap too much, as places in the flattened terms.
    """
    behind, keep = behind_and_keep(terms, is_allowed, weights)
    order = (behind - score(terms, weights["extent"])).argsort(dim=1, stable=True)
    ranks, (ones, others) = order.argsort(dim=1).flatten(), conflicts
    is_better, wins = ranks[ones] < ranks[others], is_allowed.flatten()
    for _ in range(_ROUNDS):  # greedy non-maximum suppression, for all at once
        beaten = torch.zeros_like(ranks).index_add_(0, others, (wins[ones] & is_better).long())
        wins = is_allowed.flatten() & (beaten == 0)
    keep = keep.masked_fill(~wins.view_as(keep), -torch.inf)
    return keep.scatter(1, keep.argmax(dim=1, keepdim=True), torch.inf).masked_fill(~is_allowed, -torch.inf)


def behind_and_keep(terms: Mapping[str, Tensor], is_allowed: Tensor, weights: ScoreWeights) -> tuple[Tensor, Tensor]:
    """[Q, O] each: how far an object's claim is behind the best, and the logit to keep it if it wins."""
    claims = score(terms, weights["claim"]).masked_fill(~is_allowed, _NEVER)
    behind = claims.amax(dim=1, keepdim=True) - claims
    doubt = -score(terms, weights["presence"]).detach().clamp(max=0)  # that it would match if it were alone
    return behind, score({**terms, "behind": behind / 4, "doubt": doubt / 2}, weights["keep"])


def presence(terms: Mapping[str, Tensor], is_allowed: Tensor, weights: ScoreWeights) -> Tensor:
    """[Q]"""
    return score(terms, weights["presence"]).masked_fill(~is_allowed, _NEVER).amax(dim=1)


def score(terms: Mapping[str, Tensor], weights: Mapping[str, float | Tensor]) -> Tensor:
    """A term that is not given counts as 0."""
    return sum((terms[name] * weight for name, weight in weights.items() if name in terms), 0 * terms["bias"])
