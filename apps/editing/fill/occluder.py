"""A thing as a cloud of samples, whose shadows are quick to find for many lights at once."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer.geometry import rotation_matrices

_SAMPLES = 30_000
_FACING = 0.6  # of a Gaussian's largest outline, from a usual direction


@dataclass(frozen=True)
class Occluder:
    means: Tensor  # [n, 3] on the CPU: the centres of its Gaussians
    samples: Tensor  # [M, 3] on the model's device
    area: float  # that each sample blocks

    @staticmethod
    def of(thing: GaussianModel) -> "Occluder":
        columns = thing.means, thing.quats, thing.log_scales.clamp(-30, 30).exp(), thing.opacity_logits.sigmoid()
        means, quats, scales, opacities = (column.nan_to_num(1e-6, 1, 1).cpu() for column in columns)
        areas = (2 * math.pi * _FACING * opacities * scales.topk(2, dim=1).values.prod(dim=1)).double().cumsum(dim=0)
        rows = torch.searchsorted(areas, (torch.arange(_SAMPLES) + 0.5) / _SAMPLES * areas[-1]).clamp(
            max=len(means) - 1
        )
        # Narrower than the Gaussians, whose tails add up in a cloud but are cut off in a picture.
        offsets = 0.7 * scales[rows] * torch.randn(_SAMPLES, 3, generator=torch.Generator().manual_seed(0))
        samples = means[rows] + (rotation_matrices(quats[rows]) * offsets[:, None]).sum(dim=2)
        return Occluder(means, samples.nan_to_num(0, 0, 0).to(thing.means.device), float(areas[-1]) / _SAMPLES)
