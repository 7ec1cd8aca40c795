"""Gaussians painted by their features or labels, for viewers that know only colour."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel
from utils.npy_file import map_npy
from utils.user_error import UserError

_GOLDEN_TURN = 0.381966  # steps of this share of a circle keep any number of hues apart


def painted(model: GaussianModel, colors: Tensor) -> GaussianModel:
    """`model` in [N, 3] colours that are the same from every side. It keeps its SH degree: some viewers need 3."""
    sh = torch.zeros_like(model.sh)
    sh[:, 0] = (colors - 0.5) / SH_DC
    return replace(model, sh=sh)


def label_colors(labels: Tensor) -> Tensor:
    """[...] whole numbers to [..., 3] in 0..1; a negative label is grey."""
    hues = (labels.double() * _GOLDEN_TURN)[..., None] - torch.arange(3, device=labels.device) / 3
    return torch.where(labels[..., None] < 0, 0.5, 0.55 + 0.45 * (2 * torch.pi * hues).cos()).float()


def read_labels(path: Path, count: int) -> Tensor:
    """One label per Gaussian. A boolean mask becomes label 0 and grey."""
    try:
        labels = map_npy(path)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read labels '{path}' as a .npy file: {error}.") from error
    if labels.shape != (count,) or labels.dtype.kind not in "biu":
        raise UserError(
            f"labels '{path}' is {labels.dtype} of shape {list(labels.shape)}; expected {count} whole numbers, "
            "one for each Gaussian of the run."
        )
    return torch.from_numpy(np.array(labels, np.int64)) - int(labels.dtype.kind == "b")
