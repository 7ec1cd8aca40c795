"""SAM's image embedding, which its mask decoder can turn into masks."""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import SamModel

from teachers.pretrained import (
    IMAGENET_MEAN_STD,
    fitted_size,
    half_precision_on_gpu,
    load_config,
    load_model,
    model_input,
)
from teachers.records import Record, dense_record


class SamTeacher:
    def __init__(self, source: str, device: torch.device) -> None:
        self._model = load_model(SamModel, source, load_config(source, ("sam",)), device)

    def __call__(self, photos: Tensor) -> list[Record]:
        config = self._model.config.vision_config
        side, patch = config.image_size, config.patch_size
        # Both sides are whole patches, so cutting the padding off leaves cells that cover exactly the photo.
        height, width = fitted_size(photos.shape[1], photos.shape[2], side, patch)
        pixels = F.pad(model_input(photos, (height, width), IMAGENET_MEAN_STD), (0, side - width, 0, side - height))
        with half_precision_on_gpu(photos.device):
            embeddings = self._model.get_image_embeddings(pixels)[..., : height // patch, : width // patch]
        return [dense_record(embedding.permute(1, 2, 0)) for embedding in embeddings]
