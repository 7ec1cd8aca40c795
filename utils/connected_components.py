"""The connected components of a graph, on any device."""

import torch
from torch import Tensor


def connected_components(edges: Tensor, count: int, roots: Tensor | None = None) -> Tensor:
    """int64 [count]: the least node of each node's component. `edges` [E, 2] may join the `roots` of an earlier call.

    Each root joins the least one that it touches, and then every member learns its new root.
    """
    roots = torch.arange(count, device=edges.device) if roots is None else roots
    while len(edges):
        roots = roots.scatter_reduce(0, edges.amax(dim=1), edges.amin(dim=1), "amin")
        while not torch.equal(nearer := roots[roots], roots):
            roots = nearer
        edges = roots[edges]
        edges = edges[edges[:, 0] != edges[:, 1]]
    return roots
