"""The connected components of a graph, on any device."""

import torch
from torch import Tensor


def connected_components(edges: Tensor, roots: Tensor) -> Tensor:
    """int64 [N]: the least node of each node's component, once `edges` [E, 2] join the `roots`, at first arange(N).

    Each root joins the least one that it touches, and then every member learns its new root.
    """
    while len(edges):
        roots = roots.scatter_reduce(0, edges.amax(dim=1), edges.amin(dim=1), "amin")
        while not torch.equal(nearer := roots[roots], roots):
            roots = nearer
        edges = roots[edges]
        edges = edges[edges[:, 0] != edges[:, 1]]
    return roots
