"""The two-way transformer of SAM's and SAM 2's mask decoder, for hundreds of prompts on each picture.

A prompt has a handful of tokens and the picture thousands. So each attention's projections are folded into the prompt's
side, and a prompt's own picture is never projected. Until the first layer changes it, a group of prompts shares one.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Weights
from teachers.models.kernels import has_kernels, run_stage
from teachers.models.layers import Norm, attend

FUSED_CHANNELS, _FUSED_HEADS, _FUSED_TOKENS = 256, 8, 8  # those of every published SAM
_FINAL_EPS = 1e-5


class TwoWayTransformer:
    def __init__(self, weights: Weights, layers: int, heads: int, eps: float) -> None:
        self._layers = [_Layer(weights / f"layers.{index}", heads, eps) for index in range(layers)]
        self._final = _Attention(weights / "final_attn_token_to_image", heads)
        self._norm = weights.norm("layer_norm_final_attn", _FINAL_EPS)

    def __call__(self, prompts: Tensor, pictures: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Prompts [B, n, C], the pictures [G, T, C] of equal groups of them, and positions [T, C].

        Returns [B, n, C] and [B, T, C], and may overwrite `pictures`.
        """
        tokens = prompts
        for layer in self._layers:
            if layer is self._layers[0]:
                tokens = layer.among(tokens, tokens, tokens)
            else:
                tokens = tokens + layer.among(placed := tokens + prompts, placed, tokens)
            tokens = layer.norms[0](tokens)
            tokens = layer.norms[1](tokens + layer.reading.read_picture(tokens + prompts, pictures, positions))
            tokens = layer.norms[2](tokens + layer.down(layer.up(tokens).relu_()))
            folded = layer.writing.folded(tokens + prompts, tokens)
            pictures = write_picture(*folded, pictures, positions, layer.norms[3])
        return self._norm(tokens + self._final.read_picture(tokens + prompts, pictures, positions)), pictures


def write_picture(
    keys: Tensor, offsets: Tensor, values: Tensor, pictures: Tensor, positions: Tensor, norm: Norm
) -> Tensor:
    """The norm of each prompt's picture plus what it reads from the tokens, which `_Attention.folded` gives."""
    (count, heads, length, channels), cells = keys.shape, len(positions)
    sharing, lacking = count // len(pictures), _FUSED_TOKENS - length
    if not (has_kernels(keys.device) and (channels, heads) == (FUSED_CHANNELS, _FUSED_HEADS) and lacking >= 0):
        scores = _scores(keys, pictures, positions).view(count, heads, length, cells)
        weights = scores.add_(offsets[..., None]).softmax(dim=2).flatten(1, 2)
        own = pictures if sharing == 1 else pictures.repeat_interleave(sharing, dim=0)
        return norm(own.baddbmm_(weights.mT, values.flatten(1, 2)))
    written = pictures if sharing == 1 else pictures.new_empty(count, cells, channels)
    tokens = {
        "keys": F.pad(keys, (0, 0, 0, lacking)).contiguous(),
        "offsets": F.pad(offsets, (0, lacking), value=-math.inf).contiguous(),
        "values": F.pad(values.permute(0, 3, 1, 2), (0, lacking)).contiguous(),
    }
    sizes = {"prompts": count, "cells": cells, "sharing": sharing}
    run_stage(
        "write_picture", **sizes, **tokens, **norm._asdict(), pictures=pictures, positions=positions, written=written
    )
    return written


class _Layer:
    def __init__(self, weights: Weights, heads: int, eps: float) -> None:
        names = "self_attn", "cross_attn_token_to_image", "cross_attn_image_to_token"
        self.among, self.reading, self.writing = (_Attention(weights / name, heads) for name in names)
        self.norms = [weights.norm(f"layer_norm{number}", eps) for number in (1, 2, 3, 4)]
        is_sam2 = "mlp.proj_in.weight" in weights
        self.up, self.down = map(
            weights.linear, ("mlp.proj_in", "mlp.proj_out") if is_sam2 else ("mlp.lin1", "mlp.lin2")
        )


class _Attention:
    def __init__(self, weights: Weights, heads: int) -> None:
        self._queries, self._keys, self._values = (weights.linear(f"{name}_proj") for name in "qkv")
        self._out = weights.linear("o_proj" if "o_proj.weight" in weights else "out_proj")  # SAM 2's name, and SAM's
        self._heads = heads, len(self._keys.bias) // heads  # their number and their width

    def __call__(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        parts = self._queries(queries), self._keys(keys), self._values(values)
        queries, keys, values = (part.unflatten(2, self._heads) for part in parts)
        return self._out(attend(queries, keys, values).flatten(2))

    def read_picture(self, placed_tokens: Tensor, pictures: Tensor, positions: Tensor) -> Tensor:
        if len(pictures) < len(placed_tokens):
            of_groups = placed_tokens.view(len(pictures), -1, placed_tokens.shape[2])
            return self(of_groups, pictures + positions, pictures).view(placed_tokens.shape)
        queries = self._queries(placed_tokens).unflatten(2, self._heads) * self._heads[1] ** -0.5
        folded = torch.einsum("bnhd,hdc->bhnc", queries, self._keys.weight.unflatten(0, self._heads))
        weights = _scores(folded, pictures, positions).softmax(dim=2)  # in which the keys' bias cancels
        seen = (weights @ pictures).view(folded.shape)
        values = torch.einsum("bhnc,hdc->bnhd", seen, self._values.weight.unflatten(0, self._heads))
        return self._out(values.flatten(2) + self._values.bias)

    def folded(self, placed_tokens: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a picture's own channels: the keys [B, heads, n, C], what each adds to a score, and the values."""
        (heads, width), out = self._heads, self._out
        keys = self._keys(placed_tokens).unflatten(2, self._heads) * width**-0.5
        values = self._values(tokens).unflatten(2, self._heads)
        return (
            torch.einsum("bnhd,hdc->bhnc", keys, self._queries.weight.unflatten(0, self._heads)),
            torch.einsum("bnhd,hd->bhn", keys, self._queries.bias.view(self._heads)),
            torch.einsum("bnhd,chd->bhnc", values, out.weight.unflatten(1, self._heads)) + out.bias / heads,
        )


def _scores(folded: Tensor, pictures: Tensor, positions: Tensor) -> Tensor:
    """The products [G, rows, T] of [B, ..., C] with the pictures [G, T, C] plus their positions."""
    rows = folded.reshape(len(pictures), -1, pictures.shape[2])
    if len(pictures) < len(folded):
        return rows @ (pictures + positions).mT
    return (rows @ positions.T).baddbmm_(rows, pictures.mT)  # the sum would be as large as every prompt's picture
