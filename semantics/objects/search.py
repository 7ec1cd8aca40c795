"""Questions to a model's objects."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from semantics.objects.catalog import Catalog, SceneObject
from semantics.objects.choice import MOST_OVERLAP, choose, presence
from semantics.objects.instances import find_instances
from semantics.objects.likeness import Likeness
from semantics.objects.queries import Queries
from semantics.objects.terms import Candidacy, ObjectTerms
from semantics.objects.weights import AnswerWeights, weights_of
from semantics.selection import Selection
from semantics.sentences import canonical
from semantics.settings import SelectSettings
from semantics.things.naming import Name, Naming
from semantics.things.nouns import Vocabulary
from teachers.vocabulary import nouns
from utils.user_error import UserError

PICTURE_DOUBT = 4.0  # taken off a picture's logits, for which nothing is fitted
KEEP_PER_STRICTNESS = 6.0  # the logit that a winner needs, for each factor of e
_CORRECTED_IOU = 0.5  # with a thing that the user named, above which an object is that thing


class ObjectSearch:
    def __init__(
        self,
        model: GaussianModel,
        table: ObjectTable,
        vocabulary: Callable[[], Vocabulary],
        weights: AnswerWeights | None = None,
        settings: SelectSettings | None = None,
    ) -> None:
        self.catalog = Catalog(model, table, self._name_of, settings, self._is_guess)
        self._load_vocabulary, self._settings = vocabulary, settings or SelectSettings()
        self._weights = weights or weights_of(None)

    def match(self, embedding: Tensor, strictness: float) -> Selection:
        """From a unit-length embedding [C]. Nothing is read back to the host until the selection's facts are."""
        return self._answer(Queries(embedding[None], embedding[None]), strictness, [], [])

    def find(self, phrase: str, embedding: Tensor | None, strictness: float) -> Selection:
        """The things that were given that name, and with the canonical phrase's embedding all that look like it."""
        catalog, named = self.catalog, self.named(phrase)
        if embedding is None:
            return Selection.of_objects(catalog.model, [catalog.objects[number] for number in named], 1.0)
        kin = [each for name, own in self._given.items() if name.split()[-1:] == phrase.split()[-1:] for each in own]
        return self._answer(self.queries(phrase, embedding), strictness, named, kin)

    def named(self, phrase: str) -> list[int]:
        """The numbers of the things and the structure that masks or the user gave that name."""
        return self._given.get(canonical(phrase, self._nouns), [])

    def absent_nouns(self) -> set[str]:
        """Those that `find` would not match, all at once; but for a few that are in doubt."""
        if self._vocabulary is None:
            return set()
        words, embeddings = self._vocabulary
        found = (self.terms.of(Queries(some, some)) for some in embeddings.split(128))
        logits = torch.cat([presence(each.terms, each.is_allowed, self._weights) for each in found])
        return {word for word, logit in zip(words, logits.tolist(), strict=True) if logit < -0.1} - self._given.keys()

    def strengths(self, embedding: Tensor) -> Tensor:
        """[N], above 0: how much each Gaussian's objects are like the query, to compare queries by."""
        members, own = self.catalog.members, self._likeness.similarities(embedding[None]).own[0].mean(dim=1)
        means = own.clamp_min(1e-3) @ members / members.sum(dim=0).clamp_min(1)
        return means.clamp_min(1e-3)[self.catalog.table.superpoints]

    def names(self, vocabulary: Vocabulary | None = None) -> dict[SceneObject, Name]:
        """Each object's given name, or else its best everyday noun or word of the vocabulary."""
        objects, given = self.catalog.objects, self.catalog.table.names
        if vocabulary is None:
            return {each: Name(each.name, each.is_guess) for each in objects}
        found = zip(objects, self._naming.names_among(vocabulary), strict=True)
        return {each: Name(given[each.id], False) if each.id in given else name for each, name in found}

    @cached_property
    def things(self) -> list[SceneObject]:
        """The whole things, clearest first."""
        merits = dict(zip(self.catalog.objects, self._naming.merits, strict=True))
        return sorted(self.catalog.with_role(Role.THING), key=lambda each: -merits[each])

    @cached_property
    def structure(self) -> list[SceneObject]:
        """The floor, the walls and the ceiling."""
        return self.catalog.with_role(Role.STRUCTURE)

    @cached_property
    def terms(self) -> ObjectTerms:
        return ObjectTerms(self.catalog, self._likeness, self._naming, self._settings.answers)

    @cached_property
    def conflicts(self) -> Tensor:
        """int64 [2, E]: the pairs of objects of which only one can answer a query."""
        pairs = self.catalog.overlaps
        return torch.stack([pairs.ones, pairs.others])[:, pairs.within.maximum(pairs.holds) > MOST_OVERLAP]

    def queries(self, phrase: str, embedding: Tensor) -> Queries:
        """Of one canonical phrase."""
        return Queries.of_phrase(phrase, embedding, self._vocabulary)

    def deputies(self, candidacy: Candidacy) -> Tensor:
        """int64 [O]: the object that answers for each. That is its thing if it is an outline of that, or if the thing
        has the name and the size that are asked for, and it is too small: the frame of a "red bicycle".
        """
        (things, ious), limits, sizes = self.catalog.likest_things, self._settings.answers, self.catalog.sizes
        is_furniture = candidacy.is_furniture[0] & self.catalog.stands[things]
        yields = ious > torch.where(is_furniture, limits.furniture_outline, limits.same_outline)
        if self._likeness.has_nouns:
            named, too_small, too_large = (candidacy.terms[name][0] for name in ("named", "too_small", "too_large"))
            is_held = ious * (sizes + sizes[things]) > limits.least_held * (1 + ious) * sizes
            is_meant = (named > limits.least_kind) & (too_small + too_large == 0)
            yields |= is_held & is_meant[things] & (too_small > 0)
        return torch.where(yields, things, torch.arange(len(things), device=things.device))

    def _answer(self, queries: Queries, strictness: float, named: list[int], kin: list[int]) -> Selection:
        """Without nouns to compare with, absence is not judged."""
        catalog, candidacy, is_judged = self.catalog, self.terms.of(queries), self._likeness.has_nouns
        keep = choose(candidacy.terms, candidacy.is_allowed, self.conflicts, self._weights)[0]
        doubt = PICTURE_DOUBT * candidacy.is_picture[0, 0]
        logit = presence(candidacy.terms, candidacy.is_allowed, self._weights)[0] - doubt
        keep = (keep - doubt).masked_fill((logit <= 0) & is_judged, -torch.inf)
        keep = torch.full_like(keep, -torch.inf).scatter_reduce(0, self.deputies(candidacy), keep, "amax")
        # The user has said what a corrected thing is, whatever it looks like. But "Bob's chair" is a chair's kin.
        is_other, (things, ious) = self._is_corrected.clone(), catalog.likest_things
        if kin:
            is_other[kin] = False
        is_other = is_other | (is_other[things] & (ious > _CORRECTED_IOU))
        keep = keep.masked_fill(is_other, -torch.inf)
        is_chosen = keep > KEEP_PER_STRICTNESS * math.log(strictness)
        chosen = (is_chosen.float()[None] @ self._members)[0] > 0
        by_looks = selected = chosen & ~self._is_dismissed & ~(self._is_structure & candidacy.is_furniture[0])
        confidence: Tensor | float | None = logit.sigmoid() * ((logit <= 0) | selected.any()) if is_judged else None
        if named:
            is_named = catalog.members[named].any(dim=0)
            selected, by_looks, confidence = selected | is_named, by_looks & ~is_named, 1.0

        def split() -> tuple[SceneObject, ...]:
            numbers = keep.argsort(descending=True, stable=True)[: int(is_chosen.sum())]
            others = find_instances(catalog, by_looks, numbers, self._settings)
            return *(catalog.objects[number] for number in named), *others

        scores = selected.float().index_select(0, catalog.table.superpoints)
        return Selection(catalog.model, scores, confidence, cache(split))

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
    def _members(self) -> Tensor:
        members = self.catalog.members
        return members.to_sparse() if members.is_cpu else members

    @cached_property
    def _is_structure(self) -> Tensor:
        """bool [P]"""
        return self.catalog.members[self.catalog.roles == Role.STRUCTURE].any(dim=0)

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
