"""Each object's similarity to a phrase or a picture, normalised so that it suits any teacher.

A normalised similarity is 0 for an unrelated noun and about 1 for the few that suit a usual object best.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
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
    """[O, 2] each, for the pooled embedding and for the crops."""

    own: Tensor
    negatives: Tensor  # the similarity of the object's best nouns; an object that suits everything needs more
    plainness: Tensor  # []: the query's cosine to the nearest noun
    is_picture: Tensor  # bool []


class Likeness:
    def __init__(self, table: ObjectTable, ids: Tensor, nouns: Tensor | None) -> None:
        """`nouns` are unit-length [V, C], or None where no text encoder is at hand."""
        pooled = table.pooled[ids]
        crops = table.crops[ids] if table.crops.shape[1] else torch.zeros_like(pooled)
        self._has_crops = crops.any(dim=1)
        self._is_pictured = (self._has_crops | ~self._has_crops.any())[:, None]  # without any crops, all stand in
        self._embeddings = torch.stack([pooled, torch.where(self._has_crops[:, None], crops, pooled)], dim=1)
        self._nouns = None if nouns is None else nouns.to(pooled)

    @property
    def has_nouns(self) -> bool:
        return self._nouns is not None

    def similarities(self, embedding: Tensor) -> Similarities:
        """For a unit-length embedding [C]. Nothing is read back to the host."""
        cosines = self._embeddings @ embedding
        usual = cosines.median(dim=0).values
        if self._nouns is None:
            own = (cosines - usual) / (cosines.amax(dim=0) - usual).clamp_min(1e-6)
            return Similarities(
                own, torch.zeros_like(own) + own.median(), own.new_zeros(()), own.new_zeros((), dtype=torch.bool)
            )
        own, negatives = self._in_units(cosines), self._negatives
        plainness = (self._nouns @ embedding).max()
        is_picture = (own[:, 1].median(dim=0).values > PICTURE_MEDIAN) & (plainness < WORDS_COSINE)
        as_picture = PICTURE_SCALE * (cosines[:, 1:] - usual[1]) / (1 - usual[1]).clamp_min(1e-6)
        own = torch.where(is_picture, as_picture * self._is_pictured, own)
        return Similarities(own, torch.where(is_picture, 1, negatives), plainness, is_picture)

    def of_words(self, embeddings: Tensor) -> Similarities:
        """As `similarities`, stacked, for some of the nouns [V, C]."""
        own = self._in_units(torch.einsum("okc,vc->vok", self._embeddings, embeddings.to(self._embeddings)))
        return Similarities(own, self._negatives, own.new_ones(len(own)), own.new_zeros(len(own), dtype=torch.bool))

    def suitability(self, embeddings: Tensor) -> Tensor:
        """[O, V], for words [V, C] to compete by. Differences are in units of normalised similarity, given nouns."""
        cosines = self._embeddings[:, 0].lerp(self._embeddings[:, 1], NAMING_CROPS) @ embeddings.to(self._embeddings).T
        scale = self._scale[1].mean() if self.has_nouns else 1
        return scale * (cosines - COMMON_WORDS * cosines.median(dim=0).values)

    def _in_units(self, cosines: Tensor) -> Tensor:
        offsets, factors = self._scale
        return torch.addcmul(offsets, cosines, factors)

    @cached_property
    def _noun_cosines(self) -> tuple[Tensor, Tensor]:
        """[O, 2] each: the median over the nouns, and the mean of the best few."""
        assert self._nouns is not None
        cosines = self._embeddings @ self._nouns.T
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
        return self._in_units(self._noun_cosines[1])
