"""Automatic mask generation (Kirillov et al., 2023): every mask that SAM or SAM 2 finds from many points.

SAM normally pads a photo to a 1024 px square, and SAM 2 stretches it to one. Here their encoders and decoders see only
the photo's own patches, at a chosen size, with the position tables resampled to match.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.pretrained import (
    IMAGENET_MEAN_STD,
    fitted_size,
    half_precision_on_gpu,
    load_config,
    load_model,
    model_input,
)
from teachers.models.sam_decoder import MaskDecoder
from teachers.models.sam_encoder import SamEncoder, square_of
from teachers.models.sam_prompts import Prompts

# From uint8 [B, H, W, 3] to each photo's mask logits [K, h, w]; K may be 0. Each photo may also be given boxes, as in
# `MaskDecoder.everything`.
MaskFinder = Callable[..., list[Tensor]]

_KEY = "teacher.mask_model"
_SAM2_TYPES = ("sam2", "sam2_video")
_SAM2_STRIDE_PX = 32  # of its coarsest map


def load_mask_finder(source: str, long_side: int, prompts: Prompts, device: torch.device) -> MaskFinder:
    checkpoint = Checkpoint.open(source, ("sam", *_SAM2_TYPES), _KEY)
    return (_Sam if checkpoint.config["model_type"] == "sam" else _Sam2)(checkpoint, long_side, prompts, device)


class _Sam2:
    def __init__(self, checkpoint: Checkpoint, long_side: int, prompts: Prompts, device: torch.device) -> None:
        from transformers import Sam2Config, Sam2Model

        source, config = checkpoint.source, load_config(checkpoint.source, _SAM2_TYPES, _KEY)
        parts = ("vision_config", "prompt_encoder_config", "mask_decoder_config")  # a video model has more
        config = Sam2Config(**{part: getattr(config, part).to_dict() for part in parts})
        self._model = load_model(Sam2Model, source, config, device, _KEY)
        tensors = self._model.state_dict()
        self._decoder = MaskDecoder(checkpoint, Weights(source, _KEY, tensors, tensors.__getitem__, device), None)
        self._long_side, self._prompts = long_side, prompts

    def __call__(self, photos: Tensor, boxes: Sequence[Tensor] = ()) -> list[Tensor]:
        model, size = self._model, fitted_size(photos.shape[1], photos.shape[2], self._long_side, _SAM2_STRIDE_PX)
        with half_precision_on_gpu(photos.device):
            finest, fine, coarse = model.vision_encoder(model_input(photos, size, IMAGENET_MEAN_STD)).fpn_hidden_states
            details = model.mask_decoder.conv_s1(fine), model.mask_decoder.conv_s0(finest)
        embeddings = coarse.float() + model.no_memory_embedding.view(-1, 1, 1)
        return self._decoder.everything(
            embeddings, self._prompts.points(embeddings), boxes, details, self._prompts.skip
        )


class _Sam:
    def __init__(self, checkpoint: Checkpoint, long_side: int, prompts: Prompts, device: torch.device) -> None:
        weights, self._patch = checkpoint.weights(device), square_of(checkpoint)[1]
        self._grid = max(1, round(long_side / self._patch))  # patches along the square that SAM takes a photo to be in
        self._encoder, self._prompts = SamEncoder(checkpoint, weights, self._grid), prompts
        self._decoder = MaskDecoder(checkpoint, weights, self._grid)

    def __call__(self, photos: Tensor, boxes: Sequence[Tensor] = ()) -> list[Tensor]:
        size = fitted_size(photos.shape[1], photos.shape[2], self._grid * self._patch, self._patch)
        embeddings = self._encoder(model_input(photos, size, IMAGENET_MEAN_STD))
        return self._decoder.everything(embeddings, self._prompts.points(embeddings), boxes, skip=self._prompts.skip)
