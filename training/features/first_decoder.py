"""The decoder that distillation starts from."""

import torch
from torch import Tensor

from gaussian_model.decoder import Decoder


def random_decoder(channels: int, dim: int, generator: torch.Generator) -> Decoder:
    """As PyTorch starts a linear layer, and so as the original does."""
    values = (2 * torch.rand(channels, dim + 1, generator=generator) - 1) * dim**-0.5
    return Decoder(values[:, :dim].contiguous(), values[:, dim].contiguous())


def principal_decoder(samples: Tensor, dim: int) -> Decoder:
    """The mean of float32 samples [M, C] and their `dim` principal axes, which are orthonormal."""
    mean = samples.mean(dim=0)
    centered = samples - mean
    axes = torch.linalg.eigh((centered.T @ centered).cpu().double()).eigenvectors.flip(1)[:, :dim]
    return Decoder(axes.float().contiguous(), mean.cpu())
