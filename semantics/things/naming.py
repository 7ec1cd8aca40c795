"""Naming objects, by competition between the everyday nouns."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Likeness
from semantics.things.nouns import Vocabulary, synonymy, thing_priors
from semantics.things.settings import ThingSettings
from semantics.things.sizes import UsualSizes
from utils.sum_by import sum_by

_NEAREST_NOUNS = 0.01  # of cosine: the temperature at which a phrase takes after them
_SIZE_SLACK, _MOST_MISFIT, _UNSIZED_MISFIT = 0.4, 2.0, 0.5  # of a length's logarithm. A toy is far off, and still a car


class Naming:
    """For the O objects of a catalog. A whole thing never takes structure's nouns, and seldom a part's."""

    def __init__(self, catalog: Catalog, likeness: Likeness, nouns: Vocabulary | None, settings: ThingSettings) -> None:
        self._catalog, self._likeness, self._settings = catalog, likeness, settings
        self.words = [] if nouns is None else nouns[0]
        self.nouns = None if nouns is None else nouns[1].to(catalog.masses)

    @cached_property
    def chances(self) -> Tensor:
        """[O, V]. It needs nouns. Among many chairs, a doubtful thing is likely to be one too."""
        logits, is_thing = self._logits, self._catalog.roles[:, None] == Role.THING
        alone = logits.softmax(dim=1) * is_thing
        return (logits + is_thing * self._settings.scene_prior * (alone.sum(dim=0) - alone + 0.2).log()).softmax(dim=1)

    @cached_property
    def log_lengths(self) -> Tensor:
        """[O]: of each object's length in metres. The scale is the one at which the things best fit their nouns."""
        catalog, (usual, is_sized) = self._catalog, self._usual_lengths
        chances, own = (self._suitability / self._settings.temperature).softmax(dim=1) * is_sized, _log_spreads(catalog)
        scales, order = (chances @ usual / chances.sum(dim=1).clamp_min(1e-9) - own).sort(stable=True)
        votes = (chances.sum(dim=1) * catalog.support**2 * (1e-3 + (catalog.roles == Role.THING)))[order]
        return own + scales[(votes.cumsum(dim=0) >= votes.sum() / 2).byte().argmax()]

    def usual_length(self, phrases: Tensor) -> tuple[Tensor, Tensor]:
        """[Q, 1] each, by the nouns nearest to embeddings [Q, C]: its logarithm, and in 0..1 how far it is known."""
        assert self.nouns is not None
        weights, (usual, is_sized) = (phrases @ self.nouns.T / _NEAREST_NOUNS).softmax(dim=1), self._usual_lengths
        known = weights @ is_sized[:, None]
        return weights @ usual[:, None] / known.clamp_min(1e-9), known

    def leads(self, phrases: Tensor) -> Tensor:
        """[Q, O]: how much better embeddings [Q, C] suit each object than its best noun does."""
        return self._likeness.suitability(phrases).T - self._best_suitability

    @cached_property
    def names(self) -> list[str | None]:
        if self.nouns is None:
            return [None] * len(self._catalog)
        return [self.words[row] for row in self.chances.argmax(dim=1).tolist()]

    @cached_property
    def are_guesses(self) -> list[bool]:
        return ((self._sureness < self._settings.least_sure) & bool(self.words)).tolist()

    @cached_property
    def merits(self) -> list[float]:
        """High where the views agree on an object and its name is sure."""
        return (self._catalog.confidences * (0.5 + self._sureness)).tolist()

    def names_among(self, vocabulary: Vocabulary) -> list[str | None]:
        """The best of those words, or None where an everyday noun suits an object far better than any of them."""
        words, embeddings = vocabulary
        best, rows = self._likeness.suitability(embeddings).max(dim=1)
        least = -torch.inf if self.nouns is None else self._best_suitability - self._settings.word_lead
        return [
            words[row] if suits else None for row, suits in zip(rows.tolist(), (best > least).tolist(), strict=True)
        ]

    @cached_property
    def _suitability(self) -> Tensor:
        assert self.nouns is not None
        priors = thing_priors(self.words, self._settings.part_prior).to(self.nouns).log()
        is_thing = self._catalog.roles[:, None] == Role.THING
        return self._likeness.suitability(self.nouns) + self._settings.temperature * priors * is_thing

    @cached_property
    def _best_suitability(self) -> Tensor:
        return self._suitability.amax(dim=1)

    @cached_property
    def _logits(self) -> Tensor:
        """[O, V], by each object's own looks and size."""
        usual, is_sized = self._usual_lengths
        misfits = ((self.log_lengths[:, None] - usual).abs() - _SIZE_SLACK).clamp(0, _MOST_MISFIT)
        misfits = torch.where(is_sized > 0, misfits, _UNSIZED_MISFIT)
        return self._suitability / self._settings.temperature - self._settings.size_prior * misfits

    @cached_property
    def _usual_lengths(self) -> tuple[Tensor, Tensor]:
        """[V] each: the logarithm of each noun's longest side in metres, or 0; and 1 where it has one."""
        sizes = UsualSizes.of(tuple(self.words))
        lengths = torch.from_numpy(sizes.of_noun @ np.nanmax(sizes.metres, axis=1)).to(self._catalog.masses)
        return lengths.log().where(lengths > 0, 0), (lengths > 0).float()

    @cached_property
    def _sureness(self) -> Tensor:
        """[O]: the chance of each one's name and its synonyms, by its own looks and size alone."""
        if self.nouns is None:
            return torch.zeros_like(self._catalog.sizes)
        alone = self._logits.softmax(dim=1)
        return (synonymy(self.nouns[self.chances.argmax(dim=1)], self.nouns) * alone).sum(dim=1)


def _log_spreads(catalog: Catalog) -> Tensor:
    """[O]: the mean logarithm of the distance from each object's centre, which strays hardly move."""
    objects, superpoints = (catalog.members * catalog.masses).nonzero().T
    (centers, radii), weights = (part[superpoints] for part in catalog.superpoint_shapes), catalog.masses[superpoints]

    def means(values: Tensor, weights: Tensor) -> Tensor:
        sums = sum_by(objects, F.pad(values, (0, 1), value=1) * weights[:, None], len(catalog))
        return sums[:, :-1] / sums[:, -1:]

    distances = torch.ones_like(radii)
    for _ in range(3):  # Weiszfeld's steps towards the geometric median
        offsets = centers - means(centers, weights / distances)[objects]
        distances = torch.hypot(offsets.norm(dim=1), radii).clamp_min(1e-9)
    return means(distances.log()[:, None], weights.sqrt())[:, 0]
