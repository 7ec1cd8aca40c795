"""Small operations on maps [C, H, W] and masks [H, W] on the CPU."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def blurred(image: Tensor, sigma: float) -> Tensor:
    planes = image.float().reshape(-1, *image.shape[-2:]).contiguous().numpy()
    return torch.from_numpy(np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])).view(image.shape)


def smoothed(image: Tensor, weights: Tensor, sigma: float) -> Tensor:
    """The local mean by square `weights` in 0..1, continued smoothly to where there are none."""
    side, coarser = len(weights), max(int(sigma // 2), 1)
    sums = blurred(resized(torch.cat([image * weights, weights[None].float()]), side // coarser), sigma / coarser)
    return resized(_continued(sums[:-1] / sums[-1].clamp_min(1e-6), (4 * sums[-1:]).clamp(max=1)), side)


def resized(image: Tensor, side: int) -> Tensor:
    return F.interpolate(image[None], (side, side), mode="bilinear" if side > image.shape[-1] else "area")[0]


def distances_to(mask: Tensor) -> Tensor:
    """[H, W] in texels; very large if the mask is empty."""
    return torch.from_numpy(cv2.distanceTransform((~mask).numpy().astype(np.uint8), cv2.DIST_L2, 5))


def dilate(mask: Tensor, texels: float) -> Tensor:
    """Or erode, by a negative number."""
    return distances_to(mask) <= texels if texels >= 0 else distances_to(~mask) > -texels


def components(mask: Tensor) -> Tensor:
    """int64 [H, W]: 0 outside it, and from 1 up for the parts that are joined by their sides."""
    return torch.from_numpy(cv2.connectedComponents(mask.numpy().astype(np.uint8), connectivity=4)[1]).long()


def without_holes(mask: Tensor) -> Tensor:
    outside = components(F.pad(~mask, (1, 1, 1, 1), value=True))
    return (outside != outside[0, 0])[1:-1, 1:-1]


def hull_of(mask: Tensor) -> Tensor:
    hull = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(hull, cv2.convexHull(mask.nonzero().flip(1).int().numpy()), (1,))
    return torch.from_numpy(hull).bool()


def _continued(image: Tensor, trust: Tensor) -> Tensor:
    if max(trust.shape) == 1:
        return image
    sums = F.avg_pool2d(torch.cat([image * trust, trust]), 2, ceil_mode=True)
    coarse = _continued(sums[:-1] / sums[-1].clamp_min(1e-12), (3 * sums[-1:]).clamp(max=1))
    return torch.lerp(blurred(F.interpolate(coarse[None], trust.shape[1:], mode="bilinear")[0], 1.0), image, trust)
