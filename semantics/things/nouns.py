"""What the everyday nouns say of a thing's place in a room. kinds.json lists them by kind."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from semantics.things.rows import STRUCTURE_NAMES
from utils.json_file import read_json

Vocabulary = tuple[list[str], Tensor]  # words, and their unit-length embeddings [V, C]
FURNITURE = ("seat", "table", "standing")
# Every photo is one of these to a text encoder that learnt from captions, so they are asked as the things they mean.
CAPTION_WORDS, PICTURES = ("picture", "photo", "image"), ("painting", "photograph", "picture frame")
_SYNONYMS = 0.04  # of cosine: a noun so much further from a phrase than the nearest one counts a third
_NEVER = 1e-6


@cache
def _kinds() -> dict[str, list[str]]:
    return read_json(Path(__file__).with_name("kinds.json"))


def of_kind(words: Sequence[str], *kinds: str) -> Tensor:
    """bool [V], on the CPU."""
    nouns = {noun for kind in kinds for noun in _kinds()[kind]}
    return torch.tensor([word in nouns for word in words], dtype=torch.bool)


def thing_priors(words: Sequence[str], part_prior: float) -> Tensor:
    """[V], on the CPU: how far each word can name a whole thing. A table top may look like a wooden floor."""
    priors = torch.where(of_kind(words, "part"), part_prior, 1.0)
    return priors.masked_fill(of_kind(words, *STRUCTURE_NAMES, "no thing"), _NEVER)


def head_nouns(words: Sequence[str]) -> Tensor:
    """int64 [V], on the CPU: the row of each one's last word, or -1. An office chair is a chair."""
    rows = {word: row for row, word in enumerate(words)}
    return torch.tensor([rows.get(word.rpartition(" ")[2], -1) for word in words], dtype=torch.int64)


def synonymy(phrases: Tensor, nouns: Tensor) -> Tensor:
    """[K, V] in 0..1, for unit-length embeddings [K, C] and [V, C]: 1 for each phrase's nearest noun."""
    cosines = phrases @ nouns.T
    return ((cosines - cosines.amax(dim=1, keepdim=True)) / _SYNONYMS).exp()
