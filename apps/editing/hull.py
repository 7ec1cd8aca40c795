"""A convex hull that a few strays do not widen."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.editing.neighbourhood import thinned

_STRAYS = 500  # one point in so many may lie beyond each face
_ROWS_PER_PASS = 2048


@dataclass(frozen=True)
class RobustHull:
    normals: Tensor  # [F, 3]
    limits: Tensor  # [F]

    @staticmethod
    def about(points: Tensor) -> "RobustHull":
        points = thinned(points, 8000)
        variances, axes = torch.linalg.eigh(points.double().T.cov(correction=0))
        drawn = torch.cat([torch.eye(3), torch.randn(100, 3, generator=torch.Generator().manual_seed(0))])
        stretched = drawn / (variances + 1e-4 * variances.max() + 1e-30).sqrt()  # to hug a flat thing
        normals = F.normalize(torch.cat([stretched, -stretched]) @ axes.T, dim=1).float()
        return RobustHull(normals, (normals @ points.T).topk(len(points) // _STRAYS + 1, dim=1).values[:, -1])

    def beyond(self, points: Tensor) -> Tensor:
        """[m]: how far points [m, 3] lie outside; negative inside."""
        return torch.cat([(some @ self.normals.T - self.limits).amax(dim=1) for some in points.split(_ROWS_PER_PASS)])

    def reach_beyond(self, centers: Tensor, axes: Tensor) -> Tensor:
        """[m]: the same for ellipsoids, whose half axes are the columns of [m, 3, 3]."""
        squares, found = (self.normals[:, :, None] * self.normals[:, None]).flatten(1), []
        for some, spans in zip(centers.split(_ROWS_PER_PASS), axes.split(_ROWS_PER_PASS), strict=True):
            reaches = ((spans @ spans.mT).flatten(1) @ squares.T).clamp_min(0).sqrt()
            found.append((some @ self.normals.T - self.limits + reaches).amax(dim=1))
        return torch.cat(found)
