"""Questions to a model's objects."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from semantics.objects.catalog import Catalog, SceneObject
from semantics.objects.choice import Choice, Chooser
from semantics.objects.instances import find_instances
from semantics.objects.likeness import Likeness
from semantics.objects.weights import Weights, weights_of
from semantics.objects.wholes import cuts_through, whole_around
from semantics.selection import INSIDE, Selection
from semantics.settings import SelectSettings
from utils.user_error import UserError

Vocabulary = tuple[list[str], Tensor]  # words, and their unit-length embeddings [V, C]


class ObjectSearch:
    def __init__(
        self,
        model: GaussianModel,
        table: ObjectTable,
        vocabulary: Callable[[], Vocabulary],
        weights: Weights | None = None,
        settings: SelectSettings | None = None,
    ) -> None:
        self.catalog = Catalog(model, table, lambda number: self._names[number], settings, self._is_guess)
        self._load_vocabulary, self._weights, self._settings = vocabulary, weights, settings or SelectSettings()

    def match(self, embedding: Tensor, strictness: float) -> Selection:
        """From a unit-length embedding [C]. Nothing is read back to the host until the selection's facts are."""
        return self._answer(self._choose(embedding, strictness))

    def find(self, phrase: str, embedding: Tensor, strictness: float) -> Selection:
        """As `match`, but an answer that is only parts of what the phrase's last word names takes the whole."""
        if named := [each for each in (*self.things, *self.structure) if self._given.get(each.id) == phrase]:
            return Selection.of_objects(self.catalog.model, named, 1.0)
        choice, (*adjectives, noun) = self._choose(embedding, strictness), phrase.split()
        if adjectives and self._vocabulary is not None:
            selected, (words, embeddings) = choice.logits > 0, self._vocabulary
            namesakes = [number for number, name in enumerate(self._names) if name == noun]
            if cuts_through(self.catalog, selected, namesakes, self._settings):
                plain = self._choose(embeddings[words.index(noun)].to(embedding), strictness)
                whole = whole_around(self.catalog, selected, self._answer(plain).instances, self._settings)
                choice = choice.joined(plain, whole)
        return self._answer(choice)

    def strengths(self, embedding: Tensor) -> Tensor:
        """[N], above 0: how much each Gaussian's objects are like the query, to compare queries by."""
        members, own = self.catalog.members, self._likeness.similarities(embedding).own.mean(dim=1).clamp_min(1e-3)
        return (own @ members / members.sum(dim=0).clamp_min(1)).clamp_min(1e-3)[self.catalog.table.superpoints]

    def names(self, vocabulary: Vocabulary | None = None) -> Sequence[str | None]:
        """Each object's given name, or else its best everyday noun or word of the vocabulary. None if none suits it."""
        words, embeddings = vocabulary or self._vocabulary or ([], torch.empty(0))
        names: list[str | None] = [None] * len(self.catalog)
        if words:
            best = self._likeness.best_words(embeddings)
            suits = (
                self._likeness.fits(embeddings[best.to(embeddings.device)]) > self._settings.least_word_fit
            ).tolist()
            names = [words[row] if ok or not vocabulary else None for row, ok in zip(best.tolist(), suits, strict=True)]
        return [
            self.catalog.table.names.get(each.id, name) for each, name in zip(self.catalog.objects, names, strict=True)
        ]

    @cached_property
    def things(self) -> list[SceneObject]:
        """The whole things, clearest first."""
        merits = dict(zip(self.catalog.objects, self.catalog.confidences.tolist(), strict=True))
        return sorted(self.catalog.with_role(Role.THING), key=lambda each: -merits[each])

    @cached_property
    def structure(self) -> list[SceneObject]:
        """The floor, the walls and the ceiling."""
        return self.catalog.with_role(Role.STRUCTURE)

    @property
    def distinct(self) -> list[SceneObject]:
        return [*self.things, *self.structure]

    def _is_guess(self, number: int) -> bool:
        return self.catalog.objects[number].id not in self._given and self._doubts[number]

    @cached_property
    def _doubts(self) -> list[bool]:
        return (self._likeness.clearness < self._settings.least_clearness).tolist()

    @cached_property
    def _given(self) -> dict[int, str]:
        return {own_id: name.lower() for own_id, name in self.catalog.table.names.items()}

    def _choose(self, embedding: Tensor, strictness: float) -> Choice:
        return self._chooser.choose(self._likeness.similarities(embedding), strictness)

    def _answer(self, choice: Choice) -> Selection:
        """Without nouns to compare with, absence is not judged."""
        catalog, is_judged = self.catalog, self._likeness.has_nouns
        scores = choice.logits.sigmoid() * (choice.presence > 0 if is_judged else 1)
        split = cache(lambda: find_instances(catalog, scores > INSIDE, choice.fits, self._settings))
        presence = choice.presence.sigmoid() if is_judged else None
        return Selection(catalog.model, scores[catalog.table.superpoints], presence, split)

    @cached_property
    def _names(self) -> Sequence[str | None]:
        return self.names()

    @cached_property
    def _vocabulary(self) -> Vocabulary | None:
        try:
            return self._load_vocabulary()
        except UserError as error:
            print(f"warning: objects have no names, and absence is not judged: {error}", file=sys.stderr)
            return None

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.catalog.table, self.catalog.ids, self._vocabulary and self._vocabulary[1])

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.catalog, self._weights or weights_of(None))
