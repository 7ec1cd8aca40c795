"""The original's feature loss: sample the render bilinearly, decode it, and take the L1 distance to the teacher."""

import torch
from torch import Tensor

from gaussian_model.decoder import Decoder
from rasterizer.losses import feature_loss_
from rasterizer.resample import resample
from training.features.cells import Cells

_ALIGNMENT = 8  # channels; matrix products are fastest on rows of such a length


def decoded_loss(feature_map: Tensor, cells: Cells, decoder: Decoder) -> tuple[Tensor, Tensor, Decoder]:
    """From a render [H, W, D]: shares that add up to the loss, and the gradients of the cells and of the decoder."""
    channels, dim = decoder.weight.shape
    width = (dim // _ALIGNMENT + 1) * _ALIGNMENT
    latents = resample(feature_map, cells.size, "bilinear", padded_to=width).flatten(0, 1)  # ones carry the bias
    del feature_map
    affine = torch.cat([decoder.weight, decoder.bias[:, None].expand(channels, width - dim)], dim=1).to(latents.dtype)
    slopes = latents @ affine.T
    shares = feature_loss_(slopes, cells.values, cells.rows, squared=False, scale=1 / slopes.numel())
    d_latents, d_affine = slopes @ affine[:, :dim], slopes.T @ latents
    return shares, d_latents, Decoder(d_affine[:, :dim].contiguous(), d_affine[:, dim].contiguous())
