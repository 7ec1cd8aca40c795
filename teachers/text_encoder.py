"""The text half of a SigLIP or CLIP checkpoint. It runs on the CPU, so an embedding is the same on any machine."""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import CLIPTextModelWithProjection, SiglipTextModel

from teachers.pretrained import load_config, load_model, load_tokenizer
from utils.user_error import UserError

PHRASES_PER_PASS = 32


class TextEncoder:
    def __init__(self, source: str) -> None:
        config = load_config(source, ("siglip", "clip"))
        self._is_clip = config.model_type == "clip"
        if self._is_clip:
            config.text_config.projection_dim = config.projection_dim  # only the outer config's value is reliable
        self._tokenizer = load_tokenizer(source)
        model_class = CLIPTextModelWithProjection if self._is_clip else SiglipTextModel
        self._model = load_model(model_class, source, config.text_config, torch.device("cpu"))

    @torch.no_grad()
    def __call__(self, phrases: list[str]) -> Tensor:
        """Lower-case phrases to unit-length float32 [P, C]."""
        limit = self._model.config.max_position_embeddings
        # SigLIP was trained with every text padded to the full length, and attends to the padding.
        rows = self._tokenizer(phrases, padding="max_length", max_length=limit, truncation=False)["input_ids"]
        for phrase, row in zip(phrases, rows, strict=True):
            if len(row) > limit:
                raise UserError(f"the phrase '{phrase[:40]}...' has {len(row)} tokens; shorten it to {limit} or fewer.")
        outputs = (self._model(input_ids=tokens) for tokens in torch.tensor(rows).split(PHRASES_PER_PASS))
        return F.normalize(torch.cat([out.text_embeds if self._is_clip else out.pooler_output for out in outputs]))
