"""Gaussians painted by their features or labels, for viewers that know only colour."""

from dataclasses import replace

import torch
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel

_GOLDEN_ANGLE = 0.381966  # steps of this fraction of a circle keep any number of hues apart


def painted(model: GaussianModel, colors: Tensor) -> GaussianModel:
    """`model` in [N, 3] colours that are the same from every side. It keeps its SH degree: some viewers need 3."""
    sh = torch.zeros_like(model.sh)
    sh[:, 0] = (colors.to(sh) - 0.5) / SH_DC
    return replace(model, sh=sh)


def label_colors(labels: Tensor) -> Tensor:
    """[...] whole numbers to [..., 3] in 0..1; a negative label is grey."""
    hues = (labels.double() * _GOLDEN_ANGLE)[..., None] - torch.arange(3, device=labels.device) / 3
    return torch.where(labels[..., None] < 0, 0.5, 0.55 + 0.45 * (2 * torch.pi * hues).cos()).float()
