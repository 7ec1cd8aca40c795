"""Some Gaussians as a surface and an upright box, which is all that relations look at."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor

from semantics.objects.boxes import Box

_MOST_POINTS = 256
_NEAR_SIDE = 0.05  # of a surface: a gap is measured from so much of it, so that strays close none


class Shape:
    """Float64 on the CPU, in the capture's frame. A height is a product with `up`."""

    def __init__(self, points: Tensor, box: Box, indices: Tensor) -> None:
        self.points, self.indices = points, indices  # [M, 3] on its surface, and int64 [n] of its Gaussians
        self.center, self.size, self.rotation = (part.cpu() for part in vars(box).values())
        self.up = self.rotation[:, 2]
        self.length, self.width, self.height = self.size.tolist()
        self.bottom = float(self.center @ self.up) - self.height / 2
        self.top, self.diagonal = self.bottom + self.height, float(self.size.norm())

    @property
    def area(self) -> float:
        """Half of its box's surface: unlike a volume, it also ranks flat things."""
        return self.length * self.width + self.height * (self.length + self.width)

    @cached_property
    def sample(self) -> Tensor:
        return self.points[:: len(self.points) // _MOST_POINTS + 1]

    @cached_property
    def distinct(self) -> Tensor:
        """Its points without their repeats."""
        return self.points[torch.cat([torch.tensor([True]), self.points.diff(dim=0).any(dim=1)])]

    def beyond(self, points: Tensor) -> Tensor:
        """[M, 3]: how far points [M, 3] lie outside its box, along its length, width and height."""
        return (((points - self.center) @ self.rotation).abs() - self.size / 2).clamp_min(0)

    def beside(self, points: Tensor) -> Tensor:
        """[M]: how far they lie outside its box as seen from above."""
        return self.beyond(points)[:, :2].norm(dim=1)

    def reach(self, directions: Tensor) -> Tensor:
        """[K]: how far its box extends from its centre along unit directions [K, 3]."""
        return (directions @ self.rotation).abs() @ self.size / 2

    def gaps(self, other: Shape) -> Tensor:
        """From each point of its sample to the other's surface."""
        own, others = (self.sample - self.center).float(), (other.distinct - self.center).float()
        distances = others.norm(dim=1)
        return torch.cdist(own, others[distances <= distances.min() + 2 * own.norm(dim=1).max()]).amin(dim=1)

    def gap(self, other: Shape) -> float:
        smaller, larger = sorted((self, other), key=lambda each: each.diagonal)
        return float(smaller.gaps(larger).quantile(_NEAR_SIDE))

    def fraction_in(self, other: Shape) -> float:
        """Of a sample of its Gaussians, those that are the other's too."""
        own, others = self.indices[:: len(self.indices) // _MOST_POINTS + 1].contiguous(), other._sorted_indices
        if not (len(own) and len(others)):
            return 0.0
        return float((others[torch.searchsorted(others, own).clamp_max(len(others) - 1)] == own).float().mean())

    @cached_property
    def _sorted_indices(self) -> Tensor:
        return self.indices.sort().values
