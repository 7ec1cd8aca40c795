"""A model in another frame: rotated, scaled and moved, so that it looks the same to cameras that went with it."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer.geometry import sh_basis


def transformed(model: GaussianModel, similarity: Tensor) -> GaussianModel:
    """Under a [4, 4] or [3, 4] matrix of a rotation, one scale and a translation. Added columns stay as they are."""
    linear, translation = similarity[:3, :3].cpu().double(), similarity[:3, 3].cpu().double()
    scale = float(linear.det().clamp_min(0)) ** (1 / 3)
    rotation = linear / scale
    if not (rotation @ rotation.T - torch.eye(3)).abs().max() < 1e-3 or not translation.isfinite().all():
        raise ValueError(
            "the transform shears, mirrors or is not finite; expected a rotation, one scale and a translation"
        )
    origin = linear @ linear.new_tensor(model.origin) + translation
    means = model.means.double() @ linear.T.to(model.means.device)
    if origin.norm() <= 100 * means.norm(dim=1).nanmedian():  # float32 can hold the sum
        means, origin = means + origin.to(means.device), torch.zeros(3)
    x, y, z = origin.tolist()
    return replace(
        model,
        means=means.float(),
        quats=model.quats @ _quaternion_rotation(rotation).T.to(model.quats),
        log_scales=model.log_scales + math.log(scale),
        sh=_harmonics_rotation(rotation, model.sh.shape[1]).to(model.sh) @ model.sh,
        near=model.near * scale,
        origin=(x, y, z),
    )


def moved(model: GaussianModel, rows: Tensor, similarity: Tensor) -> GaussianModel:
    """Only the Gaussians in `rows`, bool [N], under a float64 [4, 4] similarity of the capture's frame."""
    origin, local = similarity.new_tensor(model.origin), similarity.clone()
    local[:3, 3] = 0
    names = "means", "quats", "log_scales", "sh"
    bare = GaussianModel(**{name: getattr(model, name)[rows] for name in (*names, "opacity_logits")})
    rotated = transformed(bare, local)
    translation = similarity[:3, :3] @ origin + similarity[:3, 3] - origin
    rotated = replace(rotated, means=rotated.means + translation.to(rotated.means))
    columns = {name: getattr(model, name).clone() for name in names}
    for name, column in columns.items():
        column[rows] = getattr(rotated, name)
    return replace(model, **columns)


def quaternion_of(rotation: Tensor) -> list[float]:
    """w, x, y and z, from a matrix [3, 3]."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    products = [  # four times the quaternion's outer product with itself
        [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
        [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
        [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
        [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
    ]
    longest = max(products, key=lambda row: math.hypot(*row))
    return [part / math.hypot(*longest) for part in longest]


def _quaternion_rotation(rotation: Tensor) -> Tensor:
    """[4, 4]: multiplies a quaternion from the left by the rotation's."""
    w, x, y, z = quaternion_of(rotation)
    return rotation.new_tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])


def _harmonics_rotation(rotation: Tensor, count: int) -> Tensor:
    """[count, count]. A rotated harmonic is a sum of those of its degree, so a fit on a few directions is exact."""
    draws = torch.randn(64, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    directions = torch.nn.functional.normalize(draws, dim=1)
    return torch.linalg.pinv(sh_basis(directions)[:, :count]) @ sh_basis(directions @ rotation)[:, :count]
