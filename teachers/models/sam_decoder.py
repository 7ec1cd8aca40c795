"""The mask decoder of SAM (Kirillov et al., 2023) or SAM 2 (Ravi et al., 2025).

An embedding covers exactly one picture and has no padding. Masks come back as logits, four cells to the side of an
embedding's cell, and are judged and merged at that size.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.kernels import has_kernels
from teachers.models.layers import sent
from teachers.models.sam_prompts import POINTS_MULTIPLE, cell_centers, unsettled
from teachers.models.sam_transformer import TwoWayTransformer
from teachers.models.sam_upscaler import Upscaler, as_maps, nested
from utils.first_of_each import first_of_each

MIN_PREDICTED_IOU = 0.7
MIN_STABILITY = 0.75  # a mask's area at logit +1 over its area at logit -1
MAX_OVERLAP = 0.7  # of two masks with a higher IoU, the one that SAM rates lower is dropped
# A group of prompts is of one photo, and a pass has some groups. It is small on the CPU, so as to stay in its cache.
GROUP_PROMPTS, PASS_GROUPS = {"cuda": POINTS_MULTIPLE, "cpu": 4}, {"cuda": 17, "cpu": 1}
FUSED_PASS_GROUPS = 48  # in the same memory
_DEFAULTS = {"num_hidden_layers": 2, "num_attention_heads": 8, "layer_norm_eps": 1e-6, "iou_head_depth": 3}
_SAM2_EPS = 1e-5
_FILTER_DEPTH = 3


class _Pictures(NamedTuple):
    """The photos' embeddings, as the decoder takes them."""

    cells: Tensor  # [B, T, C]
    details: list[Tensor]  # in nested order
    positions: Tensor  # [T, C]
    extent: Tensor  # [2]: a picture's width and height in SAM's square


class MaskDecoder:
    """`grid` is the number of cells along the square that SAM takes the picture to be in.

    With None the picture is taken to fill the square, as SAM 2 has it. SAM 2 also needs `details`: its encoder's maps
    at twice and four times the embedding's size.
    """

    def __init__(self, checkpoint: Checkpoint, weights: Weights, grid: int | None) -> None:
        config, decoder = checkpoint.section("mask_decoder_config", _DEFAULTS), weights / "mask_decoder"
        self._grid, self._is_sam2 = grid, checkpoint.config["model_type"] != "sam"
        eps = _SAM2_EPS if self._is_sam2 else config["layer_norm_eps"]
        layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._transformer = TwoWayTransformer(decoder / "transformer", layers, heads, eps)
        names = [*["obj_score_token"] * self._is_sam2, "iou_token", "mask_tokens"]
        self._outputs = torch.cat([decoder.tensor(f"{name}.weight") for name in names])
        self._first_mask, self.channels = len(names) - 1, self._outputs.shape[1]
        masks = range(len(self._outputs) - self._first_mask)
        self._filters = [_Perceptron(decoder / f"output_hypernetworks_mlps.{each}", _FILTER_DEPTH) for each in masks]
        # Masks are ranked by it, and in fewer bits many would tie.
        self._rate = _Perceptron(decoder.in_float32() / "iou_prediction_head", config["iou_head_depth"])
        self._prompts, self._upscale = _PromptEncoder(weights, self._is_sam2), Upscaler(decoder)

    def everything(
        self,
        embeddings: Tensor,
        points: Tensor,
        boxes: Sequence[Tensor] = (),
        details: Sequence[Tensor] = (),
        skip: bool = False,
    ) -> list[Tensor]:
        """[B, C, rows, columns] to each photo's logits [K, h, w] of the sound masks at points [B, P, 2] in 0..1.

        The best come first, and before them one mask for each of the photo's `boxes`, whose corners are [Q, 2, 2]. With
        `skip`, every other point is tried first, and of the rest only those that its masks have not settled.
        """
        pictures, size = self._pictures(embeddings, details), embeddings.shape[2:]
        first = points[:, ::2] if skip else points
        found = self._sound(pictures, first.unbind())
        if skip:
            maps = (as_maps(_drop_duplicates(*each), *size) for each in found)
            later = self._sound(pictures, list(map(unsettled, points[:, 1::2], first, maps)))
            for photo, more in enumerate(later):
                found[photo] = torch.cat([found[photo][0], more[0]]), torch.cat([found[photo][1], more[1]])
        logits = [_drop_duplicates(*each) for each in found]
        if counts := list(map(len, boxes)):
            prompts = self._prompts(None, torch.cat(list(boxes)) * pictures.extent)
            of_boxes = self._decode(pictures, prompts, counts, range(1), only_sound=False)
            logits = [torch.cat([some, rest]) for (some, _), rest in zip(of_boxes, logits, strict=True)]
        return [as_maps(each, *size) for each in logits]

    def prompted(self, embedding: Tensor, point: Tensor | None, box: Tensor | None) -> Tensor:
        """The logits [1, h, w] of the best mask for a point [2], a box's corners [2, 2] or both, as x and y in 0..1."""
        pictures = self._pictures(embedding[None], ())
        prompts = self._prompts(*(None if each is None else each[None] * pictures.extent for each in (point, box)))
        wanted = range(1, len(self._filters)) if box is None else range(1)
        ((logits, scores),) = self._decode(pictures, prompts, [1], wanted, only_sound=False)
        return as_maps(logits[scores.argmax()][None], *embedding.shape[1:])

    def _pictures(self, embeddings: Tensor, details: Sequence[Tensor]) -> _Pictures:
        (rows, columns), device, dtype = embeddings.shape[2:], embeddings.device, self._outputs.dtype
        extent = sent([columns / self._grid, rows / self._grid] if self._grid else [1.0, 1.0], device)
        return _Pictures(
            (embeddings.flatten(2).mT + self._prompts.no_mask).to(dtype).contiguous(),
            [nested(detail.to(dtype), rows, columns) for detail in details],
            self._prompts.positions(cell_centers(rows, columns, device) * extent).to(dtype),
            extent,
        )

    def _sound(self, pictures: _Pictures, points: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Of the three masks that each point gives, those that are stable and rated well."""
        prompts = self._prompts(torch.cat(list(points)) * pictures.extent, None)
        return self._decode(pictures, prompts, list(map(len, points)), range(1, len(self._filters)), only_sound=True)

    def _decode(
        self, pictures: _Pictures, prompts: Tensor, counts: list[int], wanted: range, only_sound: bool
    ) -> list[tuple[Tensor, Tensor]]:
        """Each photo's logits in nested order, and their predicted IoUs. `counts` says how many prompts each has."""
        device, first = prompts.device, self._first_mask
        prompts = torch.cat([self._outputs.expand(len(prompts), -1, -1), prompts.to(self._outputs.dtype)], dim=1)
        all_logits, all_scores = [prompts.new_empty(0, 16 * len(pictures.positions))], [torch.empty(0, device=device)]
        kept_counts = torch.zeros(len(counts), dtype=torch.long)
        is_fused = has_kernels(device) and not pictures.details
        most_groups = FUSED_PASS_GROUPS if is_fused else PASS_GROUPS[device.type]
        for photos, rows, is_real in _passes(counts, GROUP_PROMPTS[device.type], most_groups):
            own = sent(photos, device)
            some = prompts[sent(rows.flatten(), device)]
            tokens, cells = self._transformer(some, pictures.cells[own], pictures.positions)
            filters = torch.stack([self._filters[index](tokens[:, first + index]) for index in wanted], dim=1)
            scores = self._rate(tokens[:, first - 1].float())[:, wanted.start : wanted.stop].flatten()
            scores = scores.sigmoid() if self._is_sam2 else scores
            logits = self._upscale(cells, filters, [detail[own] for detail in pictures.details]).flatten(0, 1)
            del cells
            is_kept = is_real.repeat_interleave(len(wanted), dim=1)
            if only_sound:
                is_stable = _count(logits, 1) > MIN_STABILITY * _count(logits, -1)
                is_kept &= (is_stable & (scores > MIN_PREDICTED_IOU)).cpu().view(is_kept.shape)
            kept_counts.index_add_(0, photos, is_kept.sum(dim=1))
            kept = sent(is_kept.flatten().nonzero()[:, 0], device)
            all_logits.append(logits[kept])
            all_scores.append(scores[kept])
        return list(
            zip(*(torch.cat(each).split(kept_counts.tolist()) for each in (all_logits, all_scores)), strict=True)
        )


class _PromptEncoder:
    """In float32. Places are x and y in 0..1 of SAM's square."""

    def __init__(self, weights: Weights, is_sam2: bool) -> None:
        def tensor(name: str) -> Tensor:
            return weights.in_float32().tensor(f"prompt_encoder.{name}")

        tied = "shared_embedding.positional_embedding"  # a file of SAM may hold it under either name
        own, shared = f"prompt_encoder.{tied}", "shared_image_embedding.positional_embedding"
        self._image_frequencies = weights.in_float32().tensor(shared if shared in weights else own)
        self._frequencies = tensor(tied) if is_sam2 else self._image_frequencies
        names = ["point_embed"] if is_sam2 else [f"point_embed.{number}" for number in range(4)]
        self._kinds = torch.cat([tensor(f"{name}.weight") for name in names])  # outside, inside and a box's corners
        self._no_point, self.no_mask = tensor("not_a_point_embed.weight"), tensor("no_mask_embed.weight")

    def __call__(self, points: Tensor | None, box: Tensor | None) -> Tensor:
        """[P, n, C], for points [P, 2], or for boxes [P, 2, 2] with one point each or none."""
        inside = [] if points is None else [_fourier_features(points[:, None], self._frequencies) + self._kinds[1]]
        if box is None:
            return torch.cat([*inside, self._no_point.expand_as(inside[0])], dim=1)
        return torch.cat([*inside, _fourier_features(box, self._frequencies) + self._kinds[2:]], dim=1)

    def positions(self, places: Tensor) -> Tensor:
        return _fourier_features(places, self._image_frequencies)


class _Perceptron:
    def __init__(self, weights: Weights, depth: int) -> None:
        names = ["proj_in", *(f"layers.{index}" for index in range(depth - 2)), "proj_out"]
        *self._hidden, self._last = map(weights.linear, names)

    def __call__(self, rows: Tensor) -> Tensor:
        for layer in self._hidden:
            rows = layer(rows).relu_()
        return self._last(rows)


def _passes(counts: list[int], group_size: int, most_groups: int) -> Iterator[tuple[Tensor, ...]]:
    """Each pass's photos [G], their prompts [G, n], and which are real: a photo's last prompt fills its last group."""
    size, ends = max(min(group_size, max(counts)), 1), list(accumulate(counts))
    groups = [
        (photo, first, end)
        for photo, (count, end) in enumerate(zip(counts, ends, strict=True))
        for first in range(end - count, end, size)
    ]
    for some in torch.tensor(groups).tensor_split(-(-len(groups) // most_groups)) if groups else ():
        rows, last = some[:, 1:2] + torch.arange(size), some[:, 2:] - 1
        yield some[:, 0], rows.minimum(last), rows <= last


def _fourier_features(places: Tensor, frequencies: Tensor) -> Tensor:
    """The positional encoding of Tancik et al. (2020)."""
    angles = 2 * math.pi * ((2 * places - 1) @ frequencies)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def _count(logits: Tensor, level: float) -> Tensor:
    """Of each row's values above `level`. A sum of booleans would first copy them all to int64."""
    return torch.gt(logits, level, out=torch.empty_like(logits)).sum(dim=1, dtype=torch.float32)


def _drop_duplicates(logits: Tensor, scores: Tensor) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    return logits[order[sent(distinct_masks((logits > 0)[order]), order.device, torch.long)]]


def distinct_masks(masks: Tensor) -> list[int]:
    """Of bool [K, n], best first, those that no better one overlaps too much."""
    masks = masks.to(torch.float16 if masks.is_cuda else torch.float32).mul_(1 / 16)  # so that an area fits in float16
    shared = (masks @ masks.T).float()
    areas = shared.diagonal()
    return first_of_each(shared > MAX_OVERLAP * (areas[:, None] + areas - shared))
