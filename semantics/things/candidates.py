"""The objects as candidates for things: where they are, how sure, and what their names say."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F

from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Likeness
from semantics.objects.overlaps import Overlaps
from semantics.things.nouns import FURNITURE, Vocabulary, of_kind, thing_priors
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.settings import ThingSettings
from semantics.things.sizes import UsualSizes
from semantics.things.surfaces import Sets, Surfaces


@dataclass(frozen=True)
class Candidates:
    """O objects over the Q superpoints of some surfaces, on the host."""

    sets: Sets
    confidences: np.ndarray  # [O]
    pictured: np.ndarray  # [O]: the fraction of a picture that each usually fills
    embeddings: np.ndarray  # unit-length [O, C]: how each differs from the scene's usual one
    names: np.ndarray  # str [O]: what masks or a detector called it, or else empty
    words: tuple[str, ...]  # [V]. Without nouns, V is 0
    chances: np.ndarray  # [O, V]: of each noun
    thing_chances: np.ndarray  # [O, V]: the same, given that it is a whole thing
    device: torch.device  # of the model

    @staticmethod
    def of(catalog: Catalog, surfaces: Surfaces, nouns: Vocabulary | None, settings: ThingSettings) -> Candidates:
        table, ids = catalog.table, catalog.ids
        words, chances = tuple(nouns[0] if nouns else ()), np.zeros((len(ids), 0), np.float32)
        if nouns is not None:
            logits = Likeness(table, ids, nouns[1]).suitability(nouns[1]) / settings.temperature
            chances = logits.softmax(dim=1).cpu().numpy()
        names = [table.names.get(own_id, "").lower() for own_id in ids.tolist()]
        looks_bare = chances @ of_kind(words, *STRUCTURE_NAMES).float().numpy() > settings.structure.most_no_thing
        is_wrong = of_kind(names, *FURNITURE).numpy() & looks_bare  # a detector's box about a chair holds much floor
        is_named = np.array([bool(name) for name in names]) & ~of_kind(names, *STRUCTURE_NAMES).numpy() & ~is_wrong
        members, confidences = table.members[ids].cpu().numpy()[:, surfaces.superpoints], catalog.confidences.cpu()
        kept = ((confidences.numpy() > settings.least_confidence) | is_named) & members.any(axis=1)
        owners, rows = divmod(np.flatnonzero(members[kept]), len(surfaces))
        of_things = chances[kept] * thing_priors(words, settings.part_prior).numpy()
        return Candidates(
            sets=Sets(owners, rows, int(kept.sum()), surfaces),
            confidences=confidences.numpy()[kept],
            pictured=catalog.areas.cpu().numpy()[kept],
            embeddings=F.normalize(table.pooled[ids] - table.pooled[ids].mean(dim=0), dim=1).cpu().numpy()[kept],
            names=np.where(is_named, names, "")[kept],
            words=words,
            chances=chances[kept],
            thing_chances=of_things / of_things.sum(axis=1, keepdims=True).clip(1e-30),
            device=ids.device,
        )

    def __len__(self) -> int:
        return len(self.confidences)

    @cached_property
    def is_named(self) -> np.ndarray:
        return self.names != ""

    @cached_property
    def usual_sizes(self) -> UsualSizes:
        """Of whole things."""
        usual, is_thing = UsualSizes.of(self.words), ~of_kind(self.words, "part", "no thing", *STRUCTURE_NAMES).numpy()
        return replace(usual, of_noun=usual.of_noun * is_thing[:, None])

    @cached_property
    def furniture_sizes(self) -> np.ndarray:
        """bool [S]: which of the usual sizes are furniture's."""
        return (of_kind(self.words, *FURNITURE).numpy() @ self.usual_sizes.of_noun) * self.usual_sizes.is_upright > 0

    @cached_property
    def likeness(self) -> np.ndarray:
        """[O, O] in 0..1: how far two have the same nouns or, without any, the same looks."""
        looks = np.sqrt(self.thing_chances) if self.words else self.embeddings
        return (looks @ looks.T).clip(0)

    @cached_property
    def overlaps(self) -> tuple[np.ndarray, ...]:
        """The columns of their `Overlaps` by area, without each one's pair with itself."""
        sets = self.sets
        owners, rows, areas = (
            torch.from_numpy(a).to(self.device) for a in (sets.owners, sets.rows, sets.surfaces.areas)
        )
        columns = [each.cpu().numpy() for each in vars(Overlaps.among(owners, rows, len(self), areas)).values()]
        return tuple(each[(columns[0] != columns[1]) & (columns[2] > 0)] for each in columns)

    def chance(self, *kinds: str) -> np.ndarray:
        """[O]: that each is of one of those kinds."""
        return self.chances @ of_kind(self.words, *kinds).float().numpy()

    def chance_at(self, *kinds: str) -> np.ndarray:
        """[Q]: the same for each superpoint, by the surest candidates that hold it. 0 where none does."""
        owners, rows, count = self.sets.owners, self.sets.rows, len(self.sets.surfaces)
        weights, chances = self.confidences.astype(float)[owners] ** 4, self.chance(*kinds) * ~self.is_named
        return np.bincount(rows, weights * chances[owners], count) / np.bincount(rows, weights, count).clip(1e-12)

    def trimmed(self, is_ground: np.ndarray, settings: ThingSettings) -> Candidates:
        """Without the floor and ceiling, bool [Q], that a mask's rim takes in, and without small far-off pieces."""
        sets = self.sets
        sets = sets.only(
            ~is_ground[sets.rows] | (sets.mean(is_ground) > settings.structure.least_in_plane)[sets.owners]
        )
        pieces = sets.components()
        areas = np.bincount(pieces, sets.surfaces.areas[sets.rows])[pieces]
        fractions = areas / np.maximum.reduceat(areas, sets.starts)[sets.owners]
        (low, high), is_kept = sets.only(fractions == 1).extents().swapaxes(0, 1), fractions == 1
        owners, places = sets.owners[~is_kept], sets.surfaces.places[sets.rows[~is_kept]]
        gaps = np.maximum(low[owners] - places, places - high[owners]).max(axis=1)
        gaps /= (high - low).max(axis=1).clip(1e-9)[owners]
        is_kept[~is_kept] = gaps < settings.stray_gaps[0] + settings.stray_gaps[1] * fractions[~is_kept] ** 0.5
        return replace(self, sets=sets.only(is_kept))
