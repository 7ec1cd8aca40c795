"""The text transformer of CLIP, as transformers has it, in float32 on the CPU."""

from typing import Any

import torch
from torch import Tensor

from teachers.models.pretrained import RUN_KEY, load_config, load_model


class ClipText:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.length: int = model.config.max_position_embeddings

    @staticmethod
    def load(source: str) -> "ClipText":
        from transformers import CLIPTextModelWithProjection

        config = load_config(source, ("clip",), RUN_KEY)
        config.text_config.projection_dim = config.projection_dim  # only the outer config's value is reliable
        return ClipText(
            load_model(CLIPTextModelWithProjection, source, config.text_config, torch.device("cpu"), RUN_KEY)
        )

    def __call__(self, token_ids: Tensor) -> Tensor:
        """[P, length] to [P, C]"""
        return self._model(input_ids=token_ids).text_embeds
