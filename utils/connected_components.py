"""The connected components of a graph, on any device."""

import torch
from torch import Tensor


def connected_components(edges: Tensor, count: int, roots: Tensor | None = None) -> Tensor:
    """int64 [count]: the least node of each node's component. `edges` [E, 2] may join the `roots` of an earlier call.

    Each root joins the least one that it touches, and then every member learns its new root.
    """
    roots = torch.arange(count, device=edges.device) if roots is None else roots
    ones, others = edges.T
    while len(ones):
        roots = roots.scatter_reduce(0, ones.maximum(others), ones.minimum(others), "amin")
        while not torch.equal(nearer := roots[roots], roots):
            roots = nearer
        ones, others = roots[ones], roots[others]
        apart = (ones != others).nonzero()[:, 0]
        ones, others = ones[apart], others[apart]
    return roots
