"""What the readers and writers of other tools' model files share."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from utils.morton_order import morton_order
from utils.robust_extent import median_and_radii
from utils.user_error import UserError

MAX_SH_DEGREE = 3
_LOG_THINNEST = -10  # of a Gaussian's longest axis


def logits_of_bytes(alphas: Tensor) -> Tensor:
    """Finite at 0 and 255 too, and near enough to give those bytes again."""
    return (alphas / 255).logit(eps=1e-3)


def logits_of_opacities(path: Path, opacities: Tensor) -> Tensor:
    """Merged Gaussians may have opacities above 1, which their formats tell a plain renderer to take as 1."""
    if above := int((opacities > 1).sum()):
        print(f"'{path}' has {above:,} Gaussians with an opacity above 1, which is taken as 1.")
    return opacities.logit(eps=1e-7)


def rendered_bands(path: Path, higher_sh: Tensor) -> Tensor:
    """Of the SH terms [N, K, 3] above degree 0."""
    most = (MAX_SH_DEGREE + 1) ** 2 - 1
    if higher_sh.shape[1] > most:
        print(f"'{path}' has SH above degree {MAX_SH_DEGREE}; those bands are left out.")
    return higher_sh[:, :most]


def refuse_blank_rows(path: Path, rows: np.ndarray) -> None:
    """No Gaussian's record is all zeros, but a file that was given its size and never filled is."""
    blank = np.arange(len(rows))
    for name in rows.dtype.names or ():
        values = rows[name][blank]
        blank = blank[~values.any(axis=tuple(range(1, values.ndim)))]
    if len(blank):
        raise UserError(
            f"'{path}' is damaged: {len(blank):,} of its {len(rows):,} rows are all zeros, as after a copy or a "
            "download that did not finish. Copy it again."
        )


def with_left_out_component(stored: Tensor, left_out: Tensor) -> Tensor:
    """Unit quaternions [N, 4] from three components [N, 3] and the index [N] of the fourth, which is positive."""
    quats = (1 - stored.square().sum(dim=1, keepdim=True)).clamp_min(0).sqrt().repeat(1, 4)
    return quats.masked_scatter(torch.arange(4) != left_out[:, None], stored)


def smallest_three(quats: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `with_left_out_component`, for quaternions of any length. The largest component is left out."""
    quats = torch.nn.functional.normalize(quats)
    left_out = quats.abs().argmax(dim=1, keepdim=True)
    others = torch.arange(3, device=quats.device)
    return quats.gather(1, others + (others >= left_out)) * quats.gather(1, left_out).sign(), left_out[:, 0]


def visible_log_scales(log_scales: Tensor) -> Tensor:
    """With no axis thinner than a picture can tell, which would only widen the range that is quantised."""
    return log_scales.maximum(log_scales.amax(dim=1, keepdim=True) + _LOG_THINNEST)


def in_spatial_order(means: Tensor) -> Tensor:
    """The rows shell by shell, so that far Gaussians keep to themselves, and in each along a Z-order curve of ranks."""
    ranks = means.T.contiguous().argsort(dim=1, stable=True).argsort(dim=1).T
    order, radii = morton_order((ranks << 16) // len(means)), median_and_radii(means)[1]
    shells = (radii / radii.median()).log2().floor().clamp_min(0)
    return order[shells[order].argsort(stable=True)]


def quantized(values: Tensor) -> np.ndarray:
    """The nearest bytes."""
    return (values + 0.5).clamp(0, 255).to(torch.uint8).contiguous().cpu().numpy()
