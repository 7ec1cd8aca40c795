"""Which whole things a phrase names, given what it chose among all objects, parts included.

A thing's own nouns compete with the phrase. So "red bicycle" takes the bicycle whose frame it chose, "bicycle wheel"
stays a wheel, and "chair" takes every thing whose name is a chair's. Structure answers only to its own words.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.objects.choice import LEAST_PEAK, Choice
from semantics.objects.likeness import Similarities
from semantics.things.nouns import FURNITURE, Vocabulary, of_kind, synonymy
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.settings import AnswerSettings

_HELD = 0.7  # of a part lies in its thing


@dataclass(frozen=True)
class Reading:
    """What a phrase is about. All is on the device, since no query reads back to the host."""

    named: Tensor  # [T]: the chance that each thing's name is the phrase, or a synonym
    head_named: Tensor  # [T]: likewise for the noun that ends the phrase
    is_other_furniture: Tensor  # bool [T]: the thing is a seat, and the phrase is other furniture, such as its table
    is_furniture: Tensor  # bool []
    is_surface: Tensor  # bool []: it is one of structure's words
    is_part: Tensor  # bool []


class ThingAnswers:
    """For the T things of a catalog."""

    def __init__(self, catalog: Catalog, chances: Tensor, nouns: Vocabulary, settings: AnswerSettings) -> None:
        """`chances` [O, V] are those of each object's nouns."""
        self._catalog, self._settings, masses = catalog, settings, catalog.masses
        self.numbers = numbers = (catalog.roles == Role.THING).nonzero()[:, 0]
        words, self._nouns = nouns[0], nouns[1].to(masses)
        self._chances = chances[numbers]
        kinds = FURNITURE, (*STRUCTURE_NAMES, "on floor"), ("part",), ("seat",)
        self._kinds = torch.stack([of_kind(words, *each) for each in kinds]).to(masses.device)
        self._is_seat = self._chances @ self._kinds[-1].float() > 0.5
        self._members = catalog.members[numbers]
        self._holds = (self._members * masses) @ catalog.members.T > _HELD * catalog.sizes  # bool [T, O]
        self._stands = catalog.stands[numbers]
        self._is_structure = catalog.members[catalog.roles == Role.STRUCTURE].any(dim=0)  # [P]
        on_structure = catalog.members @ (masses * self._is_structure) / catalog.sizes > self._settings.least_structure
        self._is_mark = on_structure & (catalog.areas < self._settings.largest_mark)
        self._in_marks, self._on_structure = catalog.members[self._is_mark].any(dim=0), on_structure

    def read(self, embedding: Tensor, head: Tensor) -> Reading:
        """From a phrase's unit-length embedding [C], and that of the noun that ends it; or else the same."""
        synonyms = synonymy(torch.stack([embedding, head]), self._nouns)
        is_furniture, is_surface, is_part, is_seat = (self._kinds * synonyms[1] == 1).any(dim=1)
        named, head_named = synonyms @ self._chances.T
        is_known = (self._nouns @ head).max() > self._settings.known_cosine  # "derailleur" is no word for a bicycle
        is_furniture = is_furniture & is_known
        is_other = is_furniture & self._is_seat & ~is_seat
        return Reading(named, head_named * is_known, is_other, is_furniture, is_surface, is_part)

    def off_structure(self, similarities: Similarities, reading: Reading) -> Similarities:
        """Structure is made no more like the phrase than a usual object. A small mark on it may still answer."""
        is_barred = self._on_structure & ~reading.is_surface & (reading.is_furniture | ~self._is_mark)
        own = similarities.own
        return replace(similarities, own=torch.where(is_barred[:, None], own.minimum(own.median(dim=0).values), own))

    def terms(self, reading: Reading, similarities: Similarities, choice: Choice) -> dict[str, Tensor]:
        """[T] each. The logit that the phrase names a thing is linear in them."""
        catalog, numbers, own = self._catalog, self.numbers, similarities.own[self.numbers]
        covered = self._members @ (catalog.masses * (choice.logits > 0)) / catalog.sizes[numbers]
        plainness = (10 * similarities.plainness - 9).clamp(0, 1)
        return {
            "bias": torch.ones_like(covered),
            "pooled": own[:, 0],
            "crop": own[:, 1],
            "below_best": own.mean(dim=1) - own.mean(dim=1).max(),
            "named": plainness * ((reading.named + 0.01).log() + 3).clamp_min(0),
            "head_named": reading.head_named,
            "covered": covered,
            "touched": (10 * covered).clamp(max=1),
            "fit": choice.fits[numbers],
            "part_fit": (self._holds * choice.fits).amax(dim=1),
            "confidence": catalog.confidences[numbers],
            "log_area": catalog.areas[numbers].clamp_min(1e-5).log() / 3 + 1.5,
            "log_views": catalog.views[numbers].log() - 3,
            "presence": choice.presence.clamp(-3, 3).expand_as(covered) / 3,
        }

    def taken(self, logits: Tensor, terms: dict[str, Tensor], reading: Reading, plainness: Tensor) -> Tensor:
        """bool [T]: the things that answer whole. Only a bare noun takes one of which no part was chosen."""
        limits, is_plain = self._settings, (plainness > self._settings.known_cosine) & ~reading.is_part
        is_covered, is_touched = terms["covered"] > limits.least_covered, terms["covered"] > limits.least_touched
        is_named = reading.head_named > limits.least_named
        taken = (logits > limits.least_chosen) & is_covered
        taken |= (logits > limits.least_whole) & is_named & is_touched & ~reading.is_part
        taken |= (logits > limits.least_unchosen) & is_plain & is_named
        taken |= (logits > limits.least_furniture) & reading.is_furniture & self._stands & (is_plain | is_touched)
        return taken & ~reading.is_other_furniture & (is_covered | ~reading.is_surface)

    def superpoint_logits(
        self, choice: Choice, reading: Reading, taken: Tensor, logits: Tensor, terms: dict[str, Tensor]
    ) -> Tensor:
        """[P]: the things that are taken, and the rest of the choice unless they explain it."""
        masses, limits, wholes = self._catalog.masses, self._settings, taken.float() @ self._members > 0
        is_allowed = ~self._is_structure | reading.is_surface | (self._in_marks & ~reading.is_furniture)
        is_beaten = ~taken & (logits < logits.masked_fill(~taken, -torch.inf).max() - limits.lead)
        is_beaten &= (terms["part_fit"] < limits.best_fit) & ~reading.is_surface
        is_allowed &= (is_beaten | reading.is_other_furniture).float() @ self._members == 0
        chosen = (choice.logits > 0) & is_allowed
        is_explained = masses @ (chosen & ~wholes).float() < limits.least_rest * (masses @ chosen.float())
        is_explained |= reading.is_furniture & (taken & self._stands).any()
        rest = torch.where(is_allowed & ~is_explained, choice.logits, choice.logits.clamp(max=-LEAST_PEAK))
        return torch.where(wholes, choice.logits.clamp_min(LEAST_PEAK), rest)
