"""Every mask that SAM finds from a grid of points.

SAM normally pads a photo to a 1024 px square. Here its encoder and its decoder see only the photo's own patches, at a
chosen size, with the position tables resampled to match.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call
from transformers import SamModel

from teachers.pretrained import (
    IMAGENET_MEAN_STD,
    fitted_size,
    half_precision_on_gpu,
    load_config,
    load_model,
    model_input,
)
from teachers.sam_decoder import MaskDecoder


class MaskFinder:
    def __init__(self, source: str, long_side: int, points: int, device: torch.device) -> None:
        config = load_config(source, ("sam",), "teacher.mask_model")
        self._model = load_model(SamModel, source, config, device, "teacher.mask_model")
        self._patch = config.vision_config.patch_size
        self._grid = max(1, round(long_side / self._patch))  # patches along the square that SAM takes a photo to be in
        self._decoder, self._points = MaskDecoder(self._model, self._grid), points

    def __call__(self, photos: Tensor) -> list[Tensor]:
        """uint8 [B, H, W, 3] to each photo's mask logits [K, h, w], four cells to a patch's side. K may be 0."""
        size = fitted_size(photos.shape[1], photos.shape[2], self._grid * self._patch, self._patch)
        with half_precision_on_gpu(photos.device):
            embeddings = self._encode(model_input(photos, size, IMAGENET_MEAN_STD))
        return [self._decoder.everything(embedding, self._points) for embedding in embeddings.float()]

    def _encode(self, pixels: Tensor) -> Tensor:
        encoder, grid = self._model.vision_encoder, self._grid
        tokens = encoder.patch_embed.projection(pixels)
        rows, columns = tokens.shape[2:]
        positions = F.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (grid, grid), mode="bicubic")
        tokens = (tokens + positions[..., :rows, :columns]).permute(0, 2, 3, 1).contiguous()
        for layer in encoder.layers:
            if layer.window_size:
                tokens = layer(tokens)
            else:
                tables = {
                    "attn.rel_pos_h": _offset_table(layer.attn.rel_pos_h, grid, rows),
                    "attn.rel_pos_w": _offset_table(layer.attn.rel_pos_w, grid, columns),
                }
                tokens = functional_call(layer, tables, (tokens,))
        return encoder.neck(tokens)


def _offset_table(table: Tensor, grid: int, length: int) -> Tensor:
    """A table with one row per offset between two patches, for `length` patches of a square `grid` wide."""
    resampled = F.interpolate(table.T[None], 2 * grid - 1, mode="linear", align_corners=True)[0].T
    return resampled[grid - length : grid + length - 1]
