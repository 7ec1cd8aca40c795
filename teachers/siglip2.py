"""SigLIP 2 features for parts of a photo, in the space of its text encoder.

The model's pooling head attends over all patches. Here its attention is replaced: by one patch for a dense map, or
by a uniform mean over a mask for a region.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import SiglipVisionModel

from teachers.pretrained import half_precision_on_gpu, load_config, load_model, model_input
from teachers.records import Record, dense_record

MEAN_STD = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


class Siglip2Teacher:
    def __init__(self, source: str, tiles: int, device: torch.device) -> None:
        config = load_config(source, ("siglip",)).vision_config
        self._model = load_model(SiglipVisionModel, source, config, device)
        self._head = getattr(self._model, "vision_model", self._model).head  # older transformers wrap the tower
        self._tiles = tiles

    def __call__(self, photos: Tensor) -> list[Record]:
        return [dense_record(self.embed(tokens)) for tokens in self.patch_tokens(photos)]

    def patch_tokens(self, photos: Tensor) -> Tensor:
        """uint8 [B, H, W, 3] to [B, h, w, C]: half-overlapping tiles at the model's own size, averaged."""
        patch = self._model.config.patch_size
        tile = self._model.config.image_size // patch  # this and the lengths below count patches
        stride = max(1, tile // 2)
        scale = (tile + (self._tiles - 1) * stride) / max(photos.shape[1:3])
        rows, columns = (tile + max(0, round((side * scale - tile) / stride)) * stride for side in photos.shape[1:3])
        pixels = model_input(photos, (rows * patch, columns * patch), MEAN_STD)
        corners = [(y, x) for y in range(0, rows - tile + 1, stride) for x in range(0, columns - tile + 1, stride)]
        crops = [pixels[..., y * patch : (y + tile) * patch, x * patch : (x + tile) * patch] for y, x in corners]
        with half_precision_on_gpu(photos.device):
            tokens = self._model(pixel_values=torch.cat(crops)).last_hidden_state
        total = pixels.new_zeros(len(photos), rows, columns, tokens.shape[-1])
        count = pixels.new_zeros(rows, columns, 1)
        for (y, x), crop_tokens in zip(corners, tokens.unflatten(1, (tile, tile)).split(len(photos)), strict=True):
            total[:, y : y + tile, x : x + tile] += crop_tokens
            count[y : y + tile, x : x + tile] += 1
        return total / count

    def embed(self, tokens: Tensor) -> Tensor:
        """Patch tokens, or means of them, to unit-length embeddings: [..., C] to [..., C]."""
        head = self._head
        attention = head.attention
        values = F.linear(tokens, attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2])
        pooled = attention.out_proj(values)
        return F.normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)
