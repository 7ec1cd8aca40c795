"""The objects as candidates for things: where they are, how sure, and what their names say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F

from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Likeness
from semantics.things.nouns import Vocabulary, of_kind, thing_priors
from semantics.things.rows import STRUCTURE_NAMES
from semantics.things.settings import ThingSettings
from semantics.things.surfaces import Surfaces


@dataclass(frozen=True)
class Candidates:
    """O objects over the Q superpoints of some surfaces, on the host."""

    members: np.ndarray  # bool [O, Q]
    confidences: np.ndarray  # [O]
    embeddings: np.ndarray  # unit-length [O, C]: how each differs from the scene's usual one
    chances: np.ndarray  # [O, V]: of each noun. Without nouns, V is 0
    is_named: np.ndarray  # bool [O]: masks gave it a name, so it is a whole thing
    words: Sequence[str]  # [V]
    parts: np.ndarray  # [O]: the chance of a part's noun, before a thing's priors

    @staticmethod
    def of(catalog: Catalog, surfaces: Surfaces, nouns: Vocabulary | None, settings: ThingSettings) -> Candidates:
        table, ids = catalog.table, catalog.ids
        words, chances = [] if nouns is None else nouns[0], torch.zeros(len(ids), 0)
        if nouns is not None:
            chances = (Likeness(table, ids, nouns[1]).suitability(nouns[1]) / settings.temperature).softmax(dim=1).cpu()
        names = [table.names.get(own_id, "").lower() for own_id in ids.tolist()]
        return Candidates(
            members=table.members[ids][:, surfaces.superpoints].cpu().numpy(),
            confidences=catalog.confidences.cpu().numpy(),
            embeddings=F.normalize(table.pooled[ids] - table.pooled[ids].mean(dim=0), dim=1).cpu().numpy(),
            chances=chances.numpy(),
            is_named=np.array([bool(name) for name in names]) & ~of_kind(names, *STRUCTURE_NAMES).numpy(),
            words=words,
            parts=(chances @ of_kind(words, "part").float()).numpy(),
        )

    @cached_property
    def looks(self) -> np.ndarray:
        """Unit-length [O, D], whose products say how alike two are: half by their nouns, if there are any."""
        return np.c_[np.sqrt(self.chances), self.embeddings] / (2**0.5 if self.words else 1)

    def chance(self, *kinds: str) -> np.ndarray:
        """[O]: that each is of one of those kinds."""
        return self.chances @ of_kind(self.words, *kinds).float().numpy()

    def within(self, is_free: np.ndarray, surfaces: Surfaces, settings: ThingSettings) -> Candidates:
        """Only the free superpoints, bool [Q], and only things' nouns. A candidate that loses some is less sure."""
        members, masses = self.members & is_free, surfaces.masses.astype(np.float32)
        chances = self.chances * thing_priors(self.words, settings.part_prior).numpy()
        left = (members @ masses) / (self.members @ masses).clip(1e-9)
        return replace(
            self,
            members=members,
            confidences=self.confidences * left * (1 - self.chance("no thing")).clip(0) ** 0.5,
            chances=chances / chances.sum(axis=1, keepdims=True).clip(1e-30),
        )
