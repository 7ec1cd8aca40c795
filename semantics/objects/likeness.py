"""Each object's similarity to a phrase or a picture, normalised so that it suits any teacher.

A normalised similarity is 0 for an unrelated noun and about 1 for the few that suit a usual object best.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import ObjectTable

BEST_NOUNS = 3
WITHOUT_CROPS = 0.9  # an object without a crop takes this much of its pooled similarity for one
NAMING_CROPS = 0.35  # the weight of an object's crops in naming it, against its pooled embedding
COMMON_WORDS = 0.25  # of a word's usual cosine, taken off in naming: some words suit all that is dark or blurred
PICTURE_MEDIAN = 2.0  # a query whose median similarity is above this is a picture: all pictures resemble each other
WORDS_COSINE = 0.5  # unless it is this near to some noun, which no picture is
PICTURE_SCALE = 2.0  # the similarity of a picture that is exactly an object's crop


@dataclass(frozen=True)
class Similarities:
    """For Q queries and O objects."""

    own: Tensor  # [Q, O, 2]: of the pooled embedding and of the crops
    negatives: Tensor  # [Q, O]: that of the object's best nouns; an object that suits everything needs more
    is_picture: Tensor  # bool [Q]


class Likeness:
    def __init__(self, table: ObjectTable, ids: Tensor, nouns: Tensor | None) -> None:
        """`nouns` are unit-length [V, C], or None where no text encoder is at hand."""
        pooled = table.pooled[ids]
        crops = table.crops[ids] if table.crops.shape[1] else torch.zeros_like(pooled)
        self._has_crops = crops.any(dim=1)
        self._is_pictured = (self._has_crops | ~self._has_crops.any())[:, None]  # without any crops, all stand in
        self._embeddings = torch.stack([pooled, torch.where(self._has_crops[:, None], crops, pooled)], dim=1)
        self._blended = self._embeddings[:, 0].lerp(self._embeddings[:, 1], NAMING_CROPS)
        self._nouns = None if nouns is None else nouns.to(pooled)

    @property
    def has_nouns(self) -> bool:
        return self._nouns is not None

    @cached_property
    def differences(self) -> Tensor:
        """Unit-length [O, C]: how each object differs from the scene's mean one."""
        return F.normalize(self._blended - self._blended.mean(dim=0), dim=1)

    def similarities(self, embeddings: Tensor) -> Similarities:
        """For unit-length embeddings [Q, C]. Nothing is read back to the host."""
        cosines = (embeddings @ self._embeddings.flatten(0, 1).T).unflatten(1, (-1, 2))
        above_usual = cosines - (usual := cosines.median(dim=1, keepdim=True).values)
        if self._nouns is None:
            own = above_usual / above_usual.amax(dim=1, keepdim=True).clamp_min(1e-6)
            return Similarities(own, torch.ones_like(own[..., 0]), own.new_zeros(len(own), dtype=torch.bool))
        own, is_words = self._in_units(cosines), (embeddings @ self._nouns.T).amax(dim=1) > WORDS_COSINE
        is_picture = (own[..., 1].median(dim=1).values > PICTURE_MEDIAN) & ~is_words
        as_picture = PICTURE_SCALE * (above_usual / (1 - usual).clamp_min(1e-6))[..., 1:] * self._is_pictured
        negatives = torch.where(is_picture[:, None], 1, self._negatives)
        return Similarities(torch.where(is_picture[:, None, None], as_picture, own), negatives, is_picture)

    def suitability(self, embeddings: Tensor) -> Tensor:
        """[O, V], for words [V, C] to compete by. Differences are in units of normalised similarity, given nouns."""
        return self._less_common(self._blended @ embeddings.to(self._blended).T)

    def noun_suitability(self) -> Tensor:
        """The same for the nouns, from the cosines that are at hand."""
        return self._less_common(self._to_nouns[:, 0].lerp(self._to_nouns[:, 1], NAMING_CROPS))

    def _less_common(self, cosines: Tensor) -> Tensor:
        scale = self._scale[1].mean() if self.has_nouns else 1
        return scale * (cosines - COMMON_WORDS * cosines.median(dim=0).values)

    def _in_units(self, cosines: Tensor) -> Tensor:
        offsets, factors = self._scale
        return torch.addcmul(offsets, cosines, factors)

    @cached_property
    def _to_nouns(self) -> Tensor:
        """[O, 2, V]"""
        assert self._nouns is not None
        return self._embeddings @ self._nouns.T

    @cached_property
    def _noun_cosines(self) -> tuple[Tensor, Tensor]:
        """[O, 2] each: the median over the nouns, and the mean of the best few."""
        cosines = self._to_nouns
        return cosines.median(dim=2).values, cosines.topk(min(BEST_NOUNS, cosines.shape[2])).values.mean(dim=2)

    @cached_property
    def _scale(self) -> tuple[Tensor, Tensor]:
        """[O, 2] each: the similarity of a cosine of 0, and its rise with the cosine."""
        floors, tops = (part[self._is_pictured[:, 0]].mean(dim=0) for part in self._noun_cosines)
        factors = 1 / (tops - floors).clamp_min(1e-6)
        offsets, factors = (
            torch.where(self._has_crops[:, None], pair, pair[0] * pair.new_tensor([1, WITHOUT_CROPS]))
            for pair in (-floors * factors, factors)
        )
        return offsets, factors

    @cached_property
    def _negatives(self) -> Tensor:
        return self._in_units(self._noun_cosines[1])[:, 0]
