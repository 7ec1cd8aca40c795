"""The chooser's terms that need the everyday nouns: what an object is called, and whether its size suits a phrase."""

import torch
from torch import Tensor

from semantics.objects.catalog import Catalog
from semantics.objects.lengths import Lengths
from semantics.objects.queries import Queries
from semantics.settings import AnswerSettings
from semantics.things.naming import Naming
from semantics.things.nouns import FURNITURE, head_nouns, of_kind, synonymy
from semantics.things.rows import STRUCTURE_NAMES

_BOUNDLESS = 1.2  # the logarithm of a usual length in metres, above which nothing is too large, as for a lawn
_SIZE_SLACK = 0.3  # of the logarithm of a length
_LEAST_LISTED = 0.3  # the chance of a noun, from which a thing begins to count as named so; fully from twice this


class NounTerms:
    def __init__(self, catalog: Catalog, naming: Naming, nouns: Tensor, settings: AnswerSettings) -> None:
        self._naming, self._nouns, self._settings = naming, nouns, settings
        self._lengths, self._thing_ious = Lengths(catalog, naming), catalog.likest_things[1]
        kinds = FURNITURE, (*STRUCTURE_NAMES, "on floor"), ("seat",)
        self._kinds = torch.stack([of_kind(naming.words, *each) for each in kinds]).to(nouns)
        self._heads = head_nouns(naming.words).to(nouns.device)
        self.is_seat = self._kinds[2] @ naming.chances.T > settings.least_kind  # bool [O]

    def of(self, queries: Queries, log_areas: Tensor, largeness: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Terms [Q, O]; and bool [3, Q, 1]: a query is a noun of furniture, of a surface, of a seat."""
        nouns, chances, thing_ious = self._nouns, self._naming.chances.T, self._thing_ious
        synonyms, cosines = synonymy(queries.heads, nouns), queries.heads @ nouns.T
        nearest = cosines.max(dim=1, keepdim=True)
        is_known = nearest.values > self._settings.known_cosine
        is_furniture, is_surface, is_seat = (self._kinds @ (synonyms == 1).float().T > 0)[..., None]
        named = is_known * (synonyms.maximum(self._heads == nearest.indices) @ chances)
        as_whole = 0 * named if queries.wholes is None else synonymy(queries.wholes, nouns) @ chances
        log_length, is_sized = self._lengths.of_phrases(cosines)
        excess = self._lengths.of_objects - log_length
        leads = 2 * self._naming.leads(queries.embeddings).clamp(-0.6, 0.3)
        # A bare noun's synonyms are not its rivals, and a large object's crops show other things.
        rivalry = (1 - largeness) * (1 if queries.is_qualified else 1 - named)
        terms = {
            "named": named,
            "named_thing": named * thing_ious,
            # What the list shows under a noun is found by that noun.
            "listed": (not queries.is_qualified) * thing_ious**2 * (named / _LEAST_LISTED - 1).clamp(0, 1),
            # A fox is no "fox nose", but a laptop has the size of a "laptop computer".
            "is_whole": as_whole * thing_ious * (1 - is_sized * (excess < _SIZE_SLACK)),
            "plain": 10 * ((queries.embeddings @ nouns.T).amax(dim=1, keepdim=True) - 0.9).clamp_min(-0.1),
            "over_nouns": leads,
            "lead": rivalry * leads,
            "too_small": is_sized * (-excess - _SIZE_SLACK).clamp(0, 2) / 2,
            "too_large": is_sized * (log_length < _BOUNDLESS) * (excess - _SIZE_SLACK).clamp(0, 2) / 2,
            "length_area": is_sized * (log_length + 1) * log_areas / 2,
        }
        return terms, torch.stack([is_furniture & is_known, is_surface, is_seat])
