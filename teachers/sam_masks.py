"""Every mask that SAM finds from a grid of points.

SAM normally pads a photo to a 1024 px square. Here its encoder and its decoder see only the photo's own patches, at a
chosen size, with the position tables resampled to match. Masks are judged and merged at the decoder's resolution.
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

MIN_PREDICTED_IOU = 0.7
MIN_STABILITY = 0.75  # a mask's area at logit +1 over its area at logit -1
MAX_OVERLAP = 0.7  # of two masks with a higher IoU, the one that SAM rates lower is dropped
PROMPTS_PER_PASS = {"cuda": 256, "cpu": 4}  # few on the CPU, so that the activations stay in its cache


class MaskFinder:
    def __init__(self, source: str, long_side: int, points: int, device: torch.device) -> None:
        config = load_config(source, ("sam",), "teacher.mask_model")
        self._model = load_model(SamModel, source, config, device, "teacher.mask_model")
        self._patch = config.vision_config.patch_size
        self._grid = max(1, round(long_side / self._patch))  # patches along the square that SAM takes a photo to be in
        self._points = points

    def __call__(self, photos: Tensor) -> list[Tensor]:
        """uint8 [B, H, W, 3] to each photo's mask logits [K, h, w], four cells to a patch's side. K may be 0."""
        size = fitted_size(photos.shape[1], photos.shape[2], self._grid * self._patch, self._patch)
        with half_precision_on_gpu(photos.device):
            embeddings = self._encode(model_input(photos, size, IMAGENET_MEAN_STD))
        return [_drop_duplicates(*self._decode(embedding)) for embedding in embeddings.float()]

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

    def _decode(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """One photo's embedding [C, rows, columns] to the logits and predicted IoUs of its sound masks."""
        model, device = self._model, embedding.device
        rows, columns = embedding.shape[1:]
        extent = torch.tensor([columns, rows], device=device) / self._grid  # of the photo, in the unit square
        positions = model.shared_image_embedding(_cell_centers(rows, columns, device) * extent).permute(2, 0, 1)
        points = _cell_centers(*fitted_size(rows, columns, self._points), device) * extent
        points = points.view(1, -1, 1, 2) * model.prompt_encoder.input_image_size - 0.5
        prompts, no_mask = model.prompt_encoder(points, torch.ones_like(points[..., 0], dtype=torch.int), None, None)
        kept_logits, kept_scores = [], []
        for some in prompts.split(PROMPTS_PER_PASS[device.type], dim=1):
            with half_precision_on_gpu(device):
                logits, scores = model.mask_decoder(
                    embedding[None], positions[None], some, no_mask[..., :1, :1], multimask_output=True
                )
            logits, scores = logits.flatten(0, 2), scores.flatten()
            stable = (logits > 1).sum((1, 2)) > MIN_STABILITY * (logits > -1).sum((1, 2))
            sound = stable & (scores > MIN_PREDICTED_IOU)
            kept_logits.append(logits[sound].float())
            kept_scores.append(scores[sound].float())
        return torch.cat(kept_logits), torch.cat(kept_scores)


def _offset_table(table: Tensor, grid: int, length: int) -> Tensor:
    """A table with one row per offset between two patches, for `length` patches of a square `grid` wide."""
    resampled = F.interpolate(table.T[None], 2 * grid - 1, mode="linear", align_corners=True)[0].T
    return resampled[grid - length : grid + length - 1]


def _cell_centers(rows: int, columns: int, device: torch.device) -> Tensor:
    """[rows, columns, 2]: x and y in 0..1."""
    x, y = ((torch.arange(count, device=device) + 0.5) / count for count in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def _drop_duplicates(logits: Tensor, scores: Tensor) -> Tensor:
    logits = logits[scores.argsort(descending=True, stable=True)]
    masks = (logits > 0).flatten(1).float()
    shared = masks @ masks.T
    areas = shared.diagonal()
    duplicates = (shared > MAX_OVERLAP * (areas[:, None] + areas - shared)).cpu().numpy()
    kept: list[int] = []
    for index, row in enumerate(duplicates):
        if not row[kept].any():
            kept.append(index)
    return logits[kept]
