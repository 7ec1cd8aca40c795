"""Questions to a model's objects."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from semantics.objects.catalog import Catalog, SceneObject
from semantics.objects.choice import Choice, Chooser
from semantics.objects.instances import find_instances
from semantics.objects.likeness import Likeness, Similarities
from semantics.objects.weights import Weights, weights_of
from semantics.selection import INSIDE, Selection
from semantics.sentences import canonical
from semantics.settings import SelectSettings
from semantics.things.answers import Reading, ThingAnswers
from semantics.things.naming import Naming
from semantics.things.nouns import Vocabulary
from semantics.things.weights import linear, shipped_weights
from teachers.vocabulary import nouns
from utils.user_error import UserError


class ObjectSearch:
    def __init__(
        self,
        model: GaussianModel,
        table: ObjectTable,
        vocabulary: Callable[[], Vocabulary],
        weights: Weights | None = None,
        settings: SelectSettings | None = None,
    ) -> None:
        self.catalog = Catalog(model, table, self._name_of, settings, self._is_guess)
        self._load_vocabulary, self._weights, self._settings = vocabulary, weights, settings or SelectSettings()

    def match(self, embedding: Tensor, strictness: float) -> Selection:
        """From a unit-length embedding [C]. Nothing is read back to the host until the selection's facts are."""
        return self._answer(embedding, embedding, strictness, [], [])

    def find(self, phrase: str, embedding: Tensor | None, strictness: float) -> Selection:
        """The things that were given that name, and with the canonical phrase's embedding all that look like it."""
        catalog, named = self.catalog, self.named(phrase)
        if embedding is None:
            return Selection.of_objects(catalog.model, [catalog.objects[number] for number in named], 1.0)
        kin = [each for name, own in self._given.items() if name.split()[-1:] == phrase.split()[-1:] for each in own]
        return self._answer(embedding, self._head_of(phrase, embedding), strictness, named, kin)

    def named(self, phrase: str) -> list[int]:
        """The numbers of the things and the structure that masks or the user gave that name."""
        return self._given.get(canonical(phrase, self._nouns), [])

    def absent_nouns(self) -> set[str]:
        """Most of those that `find` would not match, all at once. It leaves structure in, which only adds presence."""
        if self._vocabulary is None:
            return set()
        words, embeddings = self._vocabulary
        presence = torch.cat([self._chooser.scores(self._likeness.of_words(some))[2] for some in embeddings.split(128)])
        return {word for word, logit in zip(words, presence.tolist(), strict=True) if logit < -0.1} - self._given.keys()

    def strengths(self, embedding: Tensor) -> Tensor:
        """[N], above 0: how much each Gaussian's objects are like the query, to compare queries by."""
        members, own = self.catalog.members, self._likeness.similarities(embedding).own.mean(dim=1).clamp_min(1e-3)
        return (own @ members / members.sum(dim=0).clamp_min(1)).clamp_min(1e-3)[self.catalog.table.superpoints]

    def names(self, vocabulary: Vocabulary | None = None) -> Sequence[str | None]:
        """Each object's given name, or else its best everyday noun or word of the vocabulary. None if none suits it."""
        found = self._naming.names if vocabulary is None else self._naming.names_among(vocabulary)
        return [
            self.catalog.table.names.get(each.id, name) for each, name in zip(self.catalog.objects, found, strict=True)
        ]

    @cached_property
    def things(self) -> list[SceneObject]:
        """The whole things, clearest first."""
        merits = dict(zip(self.catalog.objects, self._naming.merits, strict=True))
        return sorted(self.catalog.with_role(Role.THING), key=lambda each: -merits[each])

    @cached_property
    def structure(self) -> list[SceneObject]:
        """The floor, the walls and the ceiling."""
        return self.catalog.with_role(Role.STRUCTURE)

    def thing_terms(self, phrase: str, embedding: Tensor) -> dict[str, Tensor]:
        """For fitting: what says whether the phrase names each thing, in the order of their ids."""
        assert self._answers is not None
        return self._answers.terms(*self._choose(embedding, self._head_of(phrase, embedding), 1.0))

    def _choose(self, embedding: Tensor, head: Tensor, strictness: float) -> tuple[Reading, Similarities, Choice]:
        assert self._answers is not None
        reading = self._answers.read(embedding, head)
        similarities = self._answers.off_structure(self._likeness.similarities(embedding), reading)
        return reading, similarities, self._chooser.choose(similarities, strictness)

    def _answer(
        self, embedding: Tensor, head: Tensor, strictness: float, named: list[int], kin: list[int]
    ) -> Selection:
        """Without nouns to compare with, absence is not judged, and a part is never taken for its thing."""
        catalog, answers, is_judged = self.catalog, self._answers, self._likeness.has_nouns
        is_barred = self._is_dismissed
        ranks = torch.full_like(catalog.sizes, -torch.inf)  # of the whole things that answer
        if answers is None:
            choice = self._chooser.choose(self._likeness.similarities(embedding), strictness)
            logits = choice.logits
        else:
            reading, similarities, choice = self._choose(embedding, head, strictness)
            terms = answers.terms(reading, similarities, choice)
            own = linear(shipped_weights()["answer"], terms) - 2 * math.log(strictness)
            taken = answers.taken(own, terms, reading, similarities.plainness)
            logits = answers.superpoint_logits(choice, reading, taken, own, terms)
            # The user has said what a corrected thing is, whatever it looks like. But "Bob's chair" is a chair's kin.
            is_other = taken & self._is_corrected[answers.numbers]
            if kin:
                is_other &= ~torch.isin(answers.numbers, answers.numbers.new_tensor(kin))
            is_barred = is_barred | (is_other.float() @ catalog.members[answers.numbers] > 0)
            ranks[answers.numbers] = own.masked_fill(~taken | is_other | (choice.presence <= 0), -torch.inf)
        scores = logits.sigmoid() * ~is_barred * (choice.presence > 0 if is_judged else 1)
        is_ruled_out = (choice.presence > 0) & (scores.max() <= INSIDE)  # all that looks like it is something else
        presence: Tensor | float | None = choice.presence.sigmoid() * ~is_ruled_out if is_judged else None
        by_looks = scores > INSIDE
        if named:
            is_named = catalog.members[named].any(dim=0)
            scores, by_looks, presence, ranks[named] = (
                scores.masked_fill(is_named, 1),
                by_looks & ~is_named,
                1.0,
                -torch.inf,
            )

        def split() -> tuple[SceneObject, ...]:
            things = ranks.argsort(descending=True, stable=True)[: int((ranks > -torch.inf).sum())]
            others = find_instances(catalog, by_looks, choice.fits, things, self._settings)
            return *(catalog.objects[number] for number in named), *others

        return Selection(catalog.model, scores[catalog.table.superpoints], presence, cache(split))

    def _head_of(self, phrase: str, embedding: Tensor) -> Tensor:
        """The embedding of the noun that ends a longer phrase; or else the phrase's own."""
        words, embeddings = self._vocabulary or ([], embedding)
        parts = phrase.split()
        endings = (" ".join(parts[start:]) for start in range(len(parts)))
        return next((embeddings[words.index(noun)].to(embedding) for noun in endings if noun in words), embedding)

    def _name_of(self, number: int) -> str | None:
        return self.catalog.table.names.get(self.catalog.objects[number].id) or self._naming.names[number]

    def _is_guess(self, number: int) -> bool:
        return self.catalog.objects[number].id not in self.catalog.table.names and self._naming.are_guesses[number]

    @cached_property
    def _nouns(self) -> set[str]:
        return set(nouns())

    @cached_property
    def _given(self) -> dict[str, list[int]]:
        given, names = defaultdict(list), self.catalog.table.names
        for number, (own_id, role) in enumerate(
            zip(self.catalog.ids.tolist(), self.catalog.roles.tolist(), strict=True)
        ):
            if own_id in names and role in (Role.THING, Role.STRUCTURE):
                given[canonical(names[own_id], self._nouns)].append(number)
        return given

    @cached_property
    def _is_dismissed(self) -> Tensor:
        """bool [P]"""
        return self.catalog.members[self.catalog.roles == Role.DISMISSED].any(dim=0)

    @cached_property
    def _is_corrected(self) -> Tensor:
        """bool [O]"""
        marks = self.catalog.table.is_corrected
        return torch.zeros_like(self.catalog.ids).bool() if marks is None else marks[self.catalog.ids]

    @cached_property
    def _vocabulary(self) -> Vocabulary | None:
        try:
            return self._load_vocabulary()
        except UserError as error:
            if not any(self.catalog.table.names.get(each.id) for each in self.catalog.with_role(Role.THING)):
                print(f"warning: objects have no names, and absence is not judged: {error}", file=sys.stderr)
            return None

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self.catalog.table, self.catalog.ids, self._vocabulary and self._vocabulary[1])

    @cached_property
    def _naming(self) -> Naming:
        return Naming(self.catalog, self._likeness, self._vocabulary, self._settings.things)

    @cached_property
    def _answers(self) -> ThingAnswers | None:
        if self._vocabulary is None or not (self.catalog.roles == Role.THING).any():
            return None
        return ThingAnswers(self.catalog, self._naming.chances, self._vocabulary, self._settings.things.answers)

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.catalog, self._weights or weights_of(None))
