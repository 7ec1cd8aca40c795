"""The text half of a SigLIP, CLIP or OpenCLIP checkpoint. It runs on the CPU, so any machine gives one embedding."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint
from teachers.models.clip_text import ClipText
from teachers.models.pretrained import RUN_KEY, check_transformers, checkpoint_file, downloaded_file
from teachers.models.siglip_text import SiglipText
from teachers.models.tokenizer import load_tokenizer
from utils.user_error import UserError

PHRASES_PER_PASS = 32
_OPEN_CLIP_CONFIG = "open_clip_config.json"


class TextEncoder:
    def __init__(self, source: str) -> None:
        self._tower = _load_tower(source)
        self._tokenize = load_tokenizer(source, self._tower.length)

    @torch.no_grad()
    def __call__(self, phrases: list[str]) -> Tensor:
        """Lower-case phrases to unit-length float32 [P, C]."""
        rows, limit = self._tokenize(phrases), self._tower.length
        for phrase, row in zip(phrases, rows, strict=True):
            if len(row) > limit:
                raise UserError(f"the phrase '{phrase[:40]}...' has {len(row)} tokens; shorten it to {limit} or fewer.")
        return F.normalize(torch.cat([self._tower(some) for some in torch.tensor(rows).split(PHRASES_PER_PASS)]))


def _load_tower(source: str) -> SiglipText | ClipText:
    if config_file := downloaded_file(source, _OPEN_CLIP_CONFIG):
        return _open_clip_tower(source, config_file)
    try:
        checkpoint = Checkpoint.open(source, ("siglip", "clip"), RUN_KEY)
    except UserError:
        if config_file := checkpoint_file(source, _OPEN_CLIP_CONFIG):
            return _open_clip_tower(source, config_file)
        raise
    return SiglipText(checkpoint) if checkpoint.config["model_type"] == "siglip" else ClipText.load(source)


def _open_clip_tower(source: str, config_file: Path) -> ClipText:
    from teachers.models.open_clip_text import load_open_clip_text

    check_transformers()
    return ClipText(load_open_clip_text(source, config_file))
