"""SAM's image encoder, a ViTDet (Li et al., 2022), for any rectangle of patches in the corner of any square."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.layers import attend, patches
from teachers.models.pretrained import gelu_kind

_DEFAULTS: dict[str, Any] = {"image_size": 1024, "patch_size": 16, "num_hidden_layers": 12, "num_attention_heads": 12}
_DEFAULTS |= {"window_size": 14, "global_attn_indexes": [2, 5, 8, 11], "layer_norm_eps": 1e-6, "hidden_act": "gelu"}
_DEFAULTS |= {"hidden_size": 768}
_NECK_EPS = 1e-6


def square_of(checkpoint: Checkpoint) -> tuple[int, int]:
    """The patches along the square that it was trained on, and the pixels along a patch."""
    config = checkpoint.section("vision_config", _DEFAULTS)
    return config["image_size"] // config["patch_size"], config["patch_size"]


class SamEncoder:
    """`grid` is the number of patches along the square. The position tables are resampled to it."""

    def __init__(self, checkpoint: Checkpoint, weights: Weights, grid: int) -> None:
        config, weights = checkpoint.section("vision_config", _DEFAULTS), weights / "vision_encoder"
        self._patch_px, self._embed = config["patch_size"], weights.linear("patch_embed.projection")
        weights.check_shape("patch_embed.projection.weight", config["hidden_size"], 3, self._patch_px, self._patch_px)
        positions = weights.in_float32().tensor("pos_embed").permute(0, 3, 1, 2)
        positions = F.interpolate(positions, (grid, grid), mode="bicubic").permute(0, 2, 3, 1)
        self._positions = positions.to(self._embed.weight.dtype).contiguous()
        gelu = gelu_kind(checkpoint.source, checkpoint.key, config["hidden_act"])
        self._layers = [
            _Layer(weights / f"layers.{index}", config, grid if index in config["global_attn_indexes"] else None, gelu)
            for index in range(config["num_hidden_layers"])
        ]
        self._narrow, self._blend = (weights.tensor(f"neck.conv{number}.weight").flatten(1) for number in (1, 2))
        self._norms = weights.norm("neck.layer_norm1", _NECK_EPS), weights.norm("neck.layer_norm2", _NECK_EPS)

    def __call__(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W] to float32 [B, C, rows, columns]."""
        added = self._embed(patches(pixels.to(self._positions.dtype), self._patch_px))
        tokens = self._positions[:, : added.shape[1], : added.shape[2]].repeat(len(pixels), 1, 1, 1)
        for layer in self._layers:
            added = layer(tokens, added)
        padded = F.pad(self._norms[0](F.linear(tokens + added, self._narrow)), (0, 0, 1, 1, 1, 1))
        neighbours = padded.unfold(1, 3, 1).unfold(2, 3, 1).flatten(3)
        return self._norms[1](F.linear(neighbours, self._blend)).float().permute(0, 3, 1, 2)


class _Layer:
    """It attends within windows, or with a `grid` across the whole picture."""

    def __init__(self, weights: Weights, config: dict[str, Any], grid: int | None, gelu: str) -> None:
        self._qkv, self._out, self._up, self._down = map(
            weights.linear, ("attn.qkv", "attn.proj", "mlp.lin1", "mlp.lin2")
        )
        self._norms = [weights.norm(f"layer_norm{number}", config["layer_norm_eps"]) for number in (1, 2)]
        self._heads, self._window, self._gelu = config["num_attention_heads"], not grid and config["window_size"], gelu
        tables = (weights.in_float32().tensor(f"attn.rel_pos_{axis}") for axis in "hw")
        self._down_table, self._across_table = (
            _by_pair(table, grid or self._window).to(self._out.weight.dtype) for table in tables
        )

    def __call__(self, tokens: Tensor, added: Tensor) -> Tensor:
        """Adds to [B, rows, columns, C] in place. Its last addition is returned, so that the next norm can make it."""
        normed = self._norms[0].of_sum(tokens, added)
        added = self._out(self._attend_in_windows(normed) if self._window else self._attend(normed))
        return self._down(self._up.with_gelu(self._norms[1].of_sum(tokens, added), self._gelu))

    def _attend_in_windows(self, tokens: Tensor) -> Tensor:
        (count, rows, columns, channels), side = tokens.shape, self._window
        padded = F.pad(tokens, (0, 0, 0, -columns % side, 0, -rows % side))
        windows = padded.view(count, -1, side, padded.shape[2] // side, side, channels).transpose(2, 3)
        mixed = self._attend(windows.flatten(0, 2)).reshape(windows.shape)
        return mixed.transpose(2, 3).reshape(padded.shape)[:, :rows, :columns].contiguous()

    def _attend(self, tokens: Tensor) -> Tensor:
        """A score has a term for the key's row and one for its column. Their table would be as large as the scores.

        So each query carries its terms for all rows and columns as further channels, and each key has ones at its own.
        """
        count, rows, columns, _ = tokens.shape
        queries, keys, values = self._qkv(tokens).unflatten(3, (3, self._heads, -1)).unbind(3)
        width = queries.shape[4]
        across, end, root = width + rows, width + rows + columns, width**0.5
        wide = tokens.new_zeros(3, count, rows, columns, self._heads, end + -end % 8)
        wide[0, ..., :width], wide[1, ..., :width], wide[2, ..., :width] = queries, keys, values
        wide[0, ..., width:across] = torch.einsum("byxhd,ykd->byxhk", queries, self._down_table[:rows, :rows])
        wide[0, ..., across:end] = torch.einsum("byxhd,xkd->byxhk", queries, self._across_table[:columns, :columns])
        wide[1, ..., width:across].diagonal(dim1=1, dim2=4).fill_(root)  # and not 1, since the scores are divided by it
        wide[1, ..., across:end].diagonal(dim1=2, dim2=4).fill_(root)
        queries, keys, values = wide.flatten(2, 3)
        return attend(queries, keys, values, 1 / root)[..., :width].reshape(tokens.shape)


def _by_pair(table: Tensor, length: int) -> Tensor:
    """[length, length, d], by a query's place and a key's, from a table with one row per offset."""
    resampled = F.interpolate(table.T[None], 2 * length - 1, mode="linear", align_corners=True)[0].T
    places = torch.arange(length, device=table.device)
    return resampled[places[:, None] - places + length - 1]
