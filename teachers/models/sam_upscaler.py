"""The end of SAM's mask decoder: from a prompt's picture to its masks' logits, four to the side of a cell.

They are in *nested order*: cell by cell, and within a cell quarter by quarter.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Weights
from teachers.models.kernels import has_kernels, run_stage
from teachers.models.layers import Linear
from teachers.models.sam_transformer import FUSED_CHANNELS

_EPS = 1e-6
_MOST_FUSED_MASKS = 8


class Upscaler:
    """A 2 x 2 transposed convolution is a matrix product that splits each cell."""

    def __init__(self, weights: Weights) -> None:
        def splitting(weight: Tensor, bias: Tensor) -> Linear:
            dtype = self._norm.weight.dtype
            return Linear(weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype).contiguous(), bias.repeat(4).to(dtype))

        self._norm = weights.norm("upscale_layer_norm", _EPS)
        (weight, bias), second = (
            [weights.in_float32().tensor(f"upscale_conv{number}.{part}") for part in ("weight", "bias")]
            for number in (1, 2)
        )
        # PyTorch's layer norm is slow on such short rows, so its centring goes into the weights.
        self._first = splitting(weight - weight.mean(dim=1, keepdim=True), bias - bias.mean())
        self._second = splitting(*second)

    def __call__(self, pictures: Tensor, filters: Tensor, details: Sequence[Tensor] = ()) -> Tensor:
        """[B, T, C] and [B, masks, C / 8] to [B, masks, 16 T]. `details` are nested, one for each group of prompts."""
        (count, length, channels), masks, norm = pictures.shape, filters.shape[1], self._norm
        if has_kernels(pictures.device) and channels == FUSED_CHANNELS and masks <= _MOST_FUSED_MASKS and not details:
            logits, sizes = pictures.new_empty(count, masks, 16 * length), {"prompts": count, "cells": length}
            layers = dict(
                zip(("first", "first_bias", "second", "second_bias"), self._first + self._second, strict=True)
            )
            layers |= norm._asdict()
            run_stage("mask_logits", **sizes, **layers, masks=masks, pictures=pictures, filters=filters, logits=logits)
            return logits
        cells = self._first(pictures).view(count, 4 * length, -1)
        if details:
            _add_to_groups(cells, details[0] - details[0].mean(dim=2, keepdim=True))
        lengths = torch.linalg.vector_norm(cells, dim=2, keepdim=True).float()
        cells *= (lengths.square() / cells.shape[2] + norm.eps).rsqrt().to(cells.dtype)
        cells = F.gelu(torch.addcmul(norm.bias, cells, norm.weight, out=cells))
        if details:
            return filters @ F.gelu(_add_to_groups(self._second(cells).view(count, 16 * length, -1), details[1])).mT
        return filters @ self._second.with_gelu(cells).view(count, 16 * length, -1).mT


def nested(details: Tensor, rows: int, columns: int) -> Tensor:
    """[B, C, h, w] to [B, h * w, C] in nested order."""
    inner = details.shape[2] // rows // 2
    return (
        details.view(*details.shape[:2], rows, 2, inner, columns, 2, inner)
        .permute(0, 2, 5, 3, 6, 4, 7, 1)
        .flatten(1, 6)
    )


def as_maps(logits: Tensor, rows: int, columns: int) -> Tensor:
    """[K, h * w] in nested order to float32 [K, h, w]."""
    maps = logits.view(len(logits), rows, columns, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return maps.reshape(len(logits), 4 * rows, 4 * columns).float()


def _add_to_groups(cells: Tensor, added: Tensor) -> Tensor:
    cells.unflatten(0, (len(added), -1)).add_(added[:, None])
    return cells
