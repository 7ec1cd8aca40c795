"""How well the observations fix each pose, from the covariance of bundle adjustment."""

import torch
from torch import Tensor

from scene.poses.cameras import POSE_TERMS, unknowns_of
from scene.poses.model import ROBUST_PX, SparseModel

_GAUGE_ROUNDS = 4


def pose_sigmas(model: SparseModel) -> Tensor:
    """[N, 2]: of the centre in the distance to the scene, and of the rotation in radians. Infinite where not placed.

    No photo shows a similarity of the whole model, so they are measured against the part that is fixed best.
    """
    cameras, is_placed = model.cameras, model.is_placed
    hessian, _ = model.bundle().normal_equations(cameras, model.points, unknowns_of(is_placed), ROBUST_PX)
    distance, count = model.distance_to_scene(), int(is_placed.sum())
    units = hessian.new_tensor([distance] * 3 + [1] * 3).repeat(count)
    hessian *= torch.outer(units, units) / model.residual_variance(ROBUST_PX)
    hessian.diagonal().mul_(1 + 1e-11).add_(0.1)  # what nothing fixes comes out at about 3
    covariance = torch.cholesky_inverse(torch.linalg.cholesky_ex(hessian)[0])

    arms = (cameras.centers[is_placed] - cameras.centers[is_placed].mean(dim=0)) / distance
    identity = torch.eye(3).to(arms)
    gauge = arms.new_zeros(count, POSE_TERMS, 7)  # each pose's change by a translation, a rotation and a scaling
    gauge[:, :3, :3], gauge[:, :3, 6] = identity, arms
    gauge[:, :3, 3:6] = -torch.linalg.cross(identity[None], arms[:, None])
    gauge[:, 3:, 3:6] = -cameras.rotations[is_placed]
    gauge, variances = gauge.flatten(0, 1), torch.ones_like(units)
    for _ in range(_GAUGE_ROUNDS):
        weighted = gauge.T / (variances + variances.median())
        fit = torch.linalg.pinv((weighted @ gauge).cpu()).to(gauge) @ weighted
        explained = covariance @ fit.T
        variances = (covariance.diagonal() + ((gauge @ (fit @ explained) - 2 * explained) * gauge).sum(dim=1)).abs()
    sigmas = arms.new_full((len(cameras), 2), torch.inf)
    sigmas[is_placed] = variances.view(count, 2, 3).sum(dim=2).sqrt()
    return sigmas
