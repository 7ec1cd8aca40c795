"""SAM's mask decoder, on an embedding that covers exactly one picture and has no padding.

Masks come back as logits, four cells to the side of an embedding's cell, and are judged and merged at that size.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from teachers.pretrained import fitted_size, half_precision_on_gpu

MIN_PREDICTED_IOU = 0.7
MIN_STABILITY = 0.75  # a mask's area at logit +1 over its area at logit -1
MAX_OVERLAP = 0.7  # of two masks with a higher IoU, the one that SAM rates lower is dropped
PROMPTS_PER_PASS = {"cuda": 256, "cpu": 4}  # few on the CPU, so that the activations stay in its cache


class MaskDecoder:
    """`grid` is the number of cells along the square that SAM takes the picture to be in."""

    def __init__(self, model: Any, grid: int) -> None:
        self._model, self._grid = model, grid

    def everything(self, embedding: Tensor, points: int) -> Tensor:
        """[C, rows, columns] to the logits [K, h, w] of the sound masks from a grid of points, best first."""
        centers = _cell_centers(*fitted_size(embedding.shape[1], embedding.shape[2], points), embedding.device)
        kept_logits, kept_scores = [], []
        for logits, scores in self._decode(embedding, centers.view(1, -1, 1, 2), None):
            stable = (logits > 1).sum((1, 2)) > MIN_STABILITY * (logits > -1).sum((1, 2))
            sound = stable & (scores > MIN_PREDICTED_IOU)
            kept_logits.append(logits[sound].float())
            kept_scores.append(scores[sound].float())
        return _drop_duplicates(torch.cat(kept_logits), torch.cat(kept_scores))

    def prompted(self, embedding: Tensor, point: Tensor | None, box: Tensor | None) -> Tensor:
        """The logits [1, h, w] of the best mask for a point [2], a box's corners [2, 2] or both, as x and y in 0..1."""
        logits, scores = next(self._decode(embedding, None if point is None else point.view(1, 1, 1, 2), box))
        return logits[scores.argmax()][None].float()

    def _decode(self, embedding: Tensor, points: Tensor | None, box: Tensor | None) -> Iterator[tuple[Tensor, Tensor]]:
        """Logits and predicted IoUs, a few prompts at a time. A point alone is ambiguous, and gives three masks."""
        model, device = self._model, embedding.device
        rows, columns = embedding.shape[1:]
        extent = torch.tensor([columns, rows], device=device) / self._grid  # of the picture, in the unit square
        positions = model.shared_image_embedding(_cell_centers(rows, columns, device) * extent).permute(2, 0, 1)
        side = model.prompt_encoder.input_image_size
        prompts, no_mask = model.prompt_encoder(
            None if points is None else points * extent * side - 0.5,
            None if points is None else torch.ones_like(points[..., 0], dtype=torch.int),
            None if box is None else (box * extent * side - 0.5).view(1, 1, 4),
            None,
        )
        for some in prompts.split(PROMPTS_PER_PASS[device.type], dim=1):
            with half_precision_on_gpu(device):
                logits, scores = model.mask_decoder(
                    embedding[None], positions[None], some, no_mask[..., :1, :1], multimask_output=box is None
                )
            yield logits.flatten(0, 2), scores.flatten()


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
