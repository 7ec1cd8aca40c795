"""The mask decoder of SAM (Kirillov et al., 2023) or SAM 2 (Ravi et al., 2025).

Its embedding covers exactly one picture and has no padding. Masks come back as logits, four cells to the side of an
embedding's cell, and are judged and merged at that size.
"""

import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.layers import Linear, sent
from teachers.models.sam_prompts import cell_centers, unsettled
from teachers.models.sam_transformer import TwoWayTransformer
from utils.first_of_each import first_of_each

MIN_PREDICTED_IOU = 0.7
MIN_STABILITY = 0.75  # a mask's area at logit +1 over its area at logit -1
MAX_OVERLAP = 0.7  # of two masks with a higher IoU, the one that SAM rates lower is dropped
PROMPTS_PER_PASS = {"cuda": 272, "cpu": 4}  # few on the CPU, so that the activations stay in its cache
_DEFAULTS = {"num_hidden_layers": 2, "num_attention_heads": 8, "layer_norm_eps": 1e-6, "iou_head_depth": 3}
_SAM2_EPS, _UPSCALE_EPS = 1e-5, 1e-6
_FILTER_DEPTH = 3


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
        self._rate = _Perceptron(decoder / "iou_prediction_head", config["iou_head_depth"], torch.float32)
        self._prompts, self._upscale = _PromptEncoder(weights, self._is_sam2), _Upscaler(decoder)

    def everything(
        self,
        embedding: Tensor,
        points: Tensor,
        boxes: Tensor | None = None,
        details: Sequence[Tensor] = (),
        skip: bool = False,
    ) -> Tensor:
        """[C, rows, columns] to the logits [K, h, w] of the sound masks at points [P, 2] in 0..1, best first.

        Before them comes one mask for each of `boxes`, whose corners are [Q, 2, 2]. With `skip`, every other point is
        tried first, and of the rest only those that its masks have not settled.
        """
        first = points[::2] if skip else points
        found = self._sound(embedding, details, first)
        if skip and len(later := unsettled(points[1::2], first, _as_maps(_drop_duplicates(*found), embedding))):
            found = tuple(map(torch.cat, zip(found, self._sound(embedding, details, later), strict=True)))
        logits = _drop_duplicates(*found)
        if boxes is not None and len(boxes):
            logits = torch.cat([*(some for some, _ in self._decode(embedding, details, None, boxes)), logits])
        return _as_maps(logits, embedding)

    def prompted(self, embedding: Tensor, point: Tensor | None, box: Tensor | None) -> Tensor:
        """The logits [1, h, w] of the best mask for a point [2], a box's corners [2, 2] or both, as x and y in 0..1."""
        logits, scores = next(
            self._decode(embedding, (), *(None if each is None else each[None] for each in (point, box)))
        )
        return _as_maps(logits[scores.argmax()][None], embedding)

    def _sound(self, embedding: Tensor, details: Sequence[Tensor], points: Tensor) -> tuple[Tensor, ...]:
        """As `_decode`, for the masks that are stable and rated well."""
        logits, scores = map(torch.cat, zip(*self._decode(embedding, details, points, None), strict=True))
        is_stable = _count(logits, 1) > MIN_STABILITY * _count(logits, -1)
        sound = (is_stable & (scores > MIN_PREDICTED_IOU)).nonzero()[:, 0]
        return logits[sound], scores[sound]

    def _decode(
        self, embedding: Tensor, details: Sequence[Tensor], points: Tensor | None, box: Tensor | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Logits in nested order and predicted IoUs, some prompts at a time. A point alone gives three masks."""
        device, dtype, first = embedding.device, self._outputs.dtype, self._first_mask
        rows, columns = embedding.shape[1:]
        extent = sent([columns / self._grid, rows / self._grid] if self._grid else [1.0, 1.0], device)
        positions = self._prompts.positions(cell_centers(rows, columns, device) * extent).to(dtype)
        prompts = self._prompts(None if points is None else points * extent, None if box is None else box * extent)
        prompts = torch.cat([self._outputs.expand(len(prompts), -1, -1), prompts.to(dtype)], dim=1)
        picture = (embedding.flatten(1).T + self._prompts.no_mask).to(dtype).contiguous()
        nested = [_nested(detail.to(dtype), rows, columns) for detail in details]
        wanted = range(1, len(self._filters)) if box is None else range(1)
        for some in prompts.split(PROMPTS_PER_PASS[device.type]):
            tokens, cells = self._transformer(some, picture, positions)
            filters = torch.stack([self._filters[index](tokens[:, first + index]) for index in wanted], dim=1)
            scores = self._rate(tokens[:, first - 1].float())[:, wanted.start : wanted.stop].flatten()
            cells = self._upscale(cells, nested)
            logits = (filters @ cells.mT).flatten(0, 1)
            del cells
            yield logits, scores.sigmoid() if self._is_sam2 else scores


class _PromptEncoder:
    """In float32. Places are x and y in 0..1 of SAM's square."""

    def __init__(self, weights: Weights, is_sam2: bool) -> None:
        def tensor(name: str) -> Tensor:
            return weights.tensor(f"prompt_encoder.{name}", torch.float32)

        tied = "shared_embedding.positional_embedding"  # a file of SAM may hold it under either name
        own, shared = f"prompt_encoder.{tied}", "shared_image_embedding.positional_embedding"
        self._image_frequencies = weights.tensor(shared if shared in weights else own, torch.float32)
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
    def __init__(self, weights: Weights, depth: int, dtype: torch.dtype | None = None) -> None:
        names = ["proj_in", *(f"layers.{index}" for index in range(depth - 2)), "proj_out"]
        *self._hidden, self._last = (weights.linear(name, dtype) for name in names)

    def __call__(self, rows: Tensor) -> Tensor:
        for layer in self._hidden:
            rows = layer(rows).relu_()
        return self._last(rows)


class _Upscaler:
    """A 2 x 2 transposed convolution is a matrix product that splits each cell."""

    def __init__(self, weights: Weights) -> None:
        def splitting(weight: Tensor, bias: Tensor) -> Linear:
            dtype = self._norm.weight.dtype
            return Linear(weight.permute(2, 3, 1, 0).flatten(0, 2).to(dtype).contiguous(), bias.repeat(4).to(dtype))

        self._norm = weights.norm("upscale_layer_norm", _UPSCALE_EPS)
        (weight, bias), second = (
            [weights.tensor(f"upscale_conv{number}.{part}", torch.float32) for part in ("weight", "bias")]
            for number in (1, 2)
        )
        # PyTorch's layer norm is slow on such short rows, so its centring goes into the weights.
        self._first = splitting(weight - weight.mean(dim=1, keepdim=True), bias - bias.mean())
        self._second = splitting(*second)

    def __call__(self, cells: Tensor, details: list[Tensor]) -> Tensor:
        """[B, T, C] to [B, 16 T, C / 8]"""
        (count, length, _), norm = cells.shape, self._norm
        cells = self._first(cells).view(count, 4 * length, -1)
        if details:
            cells += details[0] - details[0].mean(dim=1, keepdim=True)
        lengths = torch.linalg.vector_norm(cells, dim=2, keepdim=True).float()
        cells *= (lengths.square() / cells.shape[2] + norm.eps).rsqrt().to(cells.dtype)
        cells = F.gelu(torch.addcmul(norm.bias, cells, norm.weight, out=cells))
        if details:
            return F.gelu(self._second(cells).view(count, 16 * length, -1).add_(details[1]))
        return self._second.with_gelu(cells).view(count, 16 * length, -1)


def _fourier_features(places: Tensor, frequencies: Tensor) -> Tensor:
    """The positional encoding of Tancik et al. (2020)."""
    angles = 2 * math.pi * ((2 * places - 1) @ frequencies)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def _count(logits: Tensor, level: float) -> Tensor:
    """Of each row's values above `level`. A sum of booleans would first copy them all to int64."""
    return torch.gt(logits, level, out=torch.empty_like(logits)).sum(dim=1, dtype=torch.float32)


def _nested(detail: Tensor, rows: int, columns: int) -> Tensor:
    """[C, h, w] to [h * w, C] in nested order: cell by cell, and within a cell quarter by quarter."""
    inner = detail.shape[1] // rows // 2
    return detail.reshape(-1, rows, 2, inner, columns, 2, inner).permute(1, 4, 2, 5, 3, 6, 0).flatten(0, 5)


def _as_maps(logits: Tensor, embedding: Tensor) -> Tensor:
    """[K, h * w] in nested order to float32 [K, h, w]."""
    rows, columns = embedding.shape[1:]
    maps = logits.view(len(logits), rows, columns, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return maps.reshape(len(logits), 4 * rows, 4 * columns).float()


def _drop_duplicates(logits: Tensor, scores: Tensor) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    return logits[order[sent(distinct_masks((logits > 0)[order]), order.device, torch.long)]]


def distinct_masks(masks: Tensor) -> list[int]:
    """Of bool [K, n], best first, those that no better one overlaps too much."""
    masks = masks.to(torch.float16 if masks.is_cuda else torch.float32).mul_(1 / 16)  # so that an area fits in float16
    shared = (masks @ masks.T).float()
    areas = shared.diagonal()
    return first_of_each(shared > MAX_OVERLAP * (areas[:, None] + areas - shared))
