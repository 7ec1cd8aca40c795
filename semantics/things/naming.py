"""Naming objects, by competition between the everyday nouns."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Likeness
from semantics.things.nouns import Vocabulary, synonymy, thing_priors
from semantics.things.settings import ThingSettings


class Name(NamedTuple):
    name: str | None  # None where no word suits
    is_guess: bool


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

    def names_among(self, vocabulary: Vocabulary) -> list[Name]:
        """The best of those words, or None where an everyday noun suits an object far better than any of them.

        It is a guess where the other words together suit the object as well, or such a noun does clearly better.
        """
        words, embeddings = vocabulary
        suitability = self._likeness.suitability(embeddings)
        best, rows = suitability.max(dim=1)
        lead = torch.zeros_like(best) if self.nouns is None else best - self._best_suitability
        is_guess = (suitability / self._settings.temperature).softmax(dim=1).amax(dim=1) < self._settings.least_sure
        is_guess = (is_guess & (self.nouns is not None)) | (lead < -self._settings.word_lead / 2)
        columns = rows.tolist(), (lead > -self._settings.word_lead).tolist(), is_guess.tolist()
        return [
            Name(words[row], guess) if suits else Name(None, False) for row, suits, guess in zip(*columns, strict=True)
        ]

    @cached_property
    def _suitability(self) -> Tensor:
        assert self.nouns is not None
        priors = thing_priors(self.words, self._settings.part_prior).to(self.nouns).log()
        is_thing = self._catalog.roles[:, None] == Role.THING
        return self._likeness.noun_suitability() + self._settings.temperature * priors * is_thing

    @cached_property
    def _best_suitability(self) -> Tensor:
        return self._suitability.amax(dim=1)

    @cached_property
    def _logits(self) -> Tensor:
        return self._suitability / self._settings.temperature

    @cached_property
    def _sureness(self) -> Tensor:
        """[O]: the chance of each one's name and its synonyms, by its own looks alone."""
        if self.nouns is None:
            return torch.zeros_like(self._catalog.sizes)
        alone = self._logits.softmax(dim=1)
        return (synonymy(self.nouns[self.chances.argmax(dim=1)], self.nouns) * alone).sum(dim=1)
