"""What says whether an object is what a query asks for: its similarities, its nouns, its size and its place.

Each of the chooser's scores is linear in these terms.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Likeness
from semantics.settings import AnswerSettings
from semantics.things.naming import Naming
from semantics.things.nouns import FURNITURE, of_kind, synonymy
from semantics.things.rows import STRUCTURE_NAMES

_MOST_VIEWS = 64  # more say nothing new
_MOST_MEDIAN = 0.2  # similarity; with more, most of the scene is the thing asked for
_CROPS = 0.4  # their weight in an object's one similarity
_SUPPORT = 0.3  # its weight beside that, in finding the object that is likest the query
_HELD = 0.7  # of a part lies in its whole
_BOUNDLESS = 1.2  # the logarithm of a usual length in metres, above which nothing is too large, as for a lawn
_SIZE_SLACK = 0.3  # of the logarithm of a length


@dataclass(frozen=True)
class Queries:
    embeddings: Tensor  # unit-length [Q, C]
    heads: Tensor  # likewise, of the noun that ends each phrase; or else the same
    is_qualified: bool = False  # they are more than a noun, as "red chair" is


@dataclass(frozen=True)
class Candidacy:
    """For Q queries and O objects."""

    terms: dict[str, Tensor]  # [Q, O] each
    is_allowed: Tensor  # bool [Q, O]
    is_furniture: Tensor  # bool [Q, 1]: the query is a noun of furniture,
    is_surface: Tensor  # or one of structure's words,
    is_picture: Tensor  # or a picture


class Terms:
    """For a catalog's objects. Nothing is read back to the host for a query."""

    def __init__(self, catalog: Catalog, likeness: Likeness, naming: Naming, settings: AnswerSettings) -> None:
        self._likeness, self._naming, self._settings = likeness, naming, settings
        pairs, is_thing = catalog.overlaps, catalog.roles == Role.THING
        is_part = pairs.within > _HELD
        self._parts, self._wholes = pairs.ones[is_part], pairs.others[is_part]
        is_structure = catalog.roles == Role.STRUCTURE
        in_structure = catalog.masses * catalog.members[is_structure].any(dim=0)
        self._on_structure = catalog.members @ in_structure > catalog.sizes / 2
        kinds = FURNITURE, (*STRUCTURE_NAMES, "on floor"), STRUCTURE_NAMES
        self._kinds = torch.stack([of_kind(naming.words, *each) for each in kinds]).to(catalog.masses)
        is_bare = catalog.areas > settings.largest_mark
        if naming.nouns is not None:
            is_bare &= naming.chances @ self._kinds[2] > settings.least_bare
        self._is_bare = self._on_structure & (is_bare | is_structure)
        log_areas = (100 * catalog.areas.clamp_min(1e-5)).log()
        self._traits = {
            "bias": torch.ones_like(log_areas),
            "log_area": log_areas / 3,
            "largeness": ((log_areas - 1) / 2).clamp(0, 1),  # from 3% of a picture to 20%
            "support": catalog.support - 0.5,
            "log_views": catalog.views.clamp(max=_MOST_VIEWS).log() / 2 - 1.25,
            "thing": is_thing.float(),
            "thing_iou": catalog.likest_things[1],
        }

    def of(self, queries: Queries) -> Candidacy:
        traits, differences = self._traits, self._likeness.differences
        similarities = self._likeness.similarities(queries.embeddings)
        own, is_words = similarities.own, ~similarities.is_picture[:, None]
        contrasts = own - own.median(dim=1, keepdim=True).values.clamp(max=_MOST_MEDIAN)
        contrast, centred = contrasts[..., 0].lerp(contrasts[..., 1], _CROPS), queries.embeddings @ differences.T
        parts = contrast.index_select(1, self._parts)
        by_nouns, is_furniture, is_surface = self._by_nouns(queries, is_words)
        is_allowed = is_surface | ~torch.where(is_furniture, self._on_structure, self._is_bare)
        likest = (contrast + _SUPPORT * traits["support"]).masked_fill(~is_allowed, -torch.inf).argmax(dim=1)
        terms = {
            "pooled": own[..., 0] - 1,
            # The crop of a sky or a wall is the whole photo, and shows what stands before it.
            "crop_unless_large": own[..., 1].lerp(own[..., 0], traits["largeness"]) - 1,
            "pooled_contrast": contrasts[..., 0],
            "crop_contrast": contrasts[..., 1],
            "centred": F.normalize(centred, dim=1) * len(differences) ** 0.5 / 4,
            "negatives": similarities.negatives - 1,
            "part_gain": contrast.scatter_reduce(1, self._wholes.expand_as(parts), parts, "amax") - contrast,
            "like_likest": differences[likest] @ differences.T,
            "qualified": traits["bias"] * queries.is_qualified,
            "furniture_thing": is_furniture * traits["thing"],
            "surface_area": is_surface * traits["log_area"],
            "surface_structure": (is_surface & self._on_structure).float(),
        }
        terms = {name: term.expand_as(contrast) for name, term in (traits | terms | by_nouns).items()}
        return Candidacy(terms, is_allowed, is_furniture, is_surface, ~is_words)

    def _by_nouns(self, queries: Queries, is_words: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Terms that are 0 for a picture or without nouns; and whether each query is furniture, and structure."""
        naming, nothing = self._naming, torch.zeros_like(is_words)
        if naming.nouns is None:
            return {}, nothing, nothing
        synonyms = synonymy(queries.heads, naming.nouns)
        is_known = (queries.heads @ naming.nouns.T).amax(dim=1, keepdim=True) > self._settings.known_cosine
        is_furniture, is_surface = ((synonyms == 1).float() @ self._kinds[:2].T > 0).split(1, dim=1)
        log_length, is_sized = naming.usual_length(queries.heads)
        named = is_known * (synonyms @ naming.chances.T)
        # A bare noun's synonyms are not its rivals, and a large object's crops show other things.
        rivalry = (1 - self._traits["largeness"]) * (1 if queries.is_qualified else 1 - named)
        terms = {
            "named": named,
            "plain": 10 * ((queries.embeddings @ naming.nouns.T).amax(dim=1, keepdim=True) - 0.9).clamp_min(-0.1),
            "lead": 2 * rivalry * naming.leads(queries.embeddings).clamp(-0.6, 0.3),
            "too_small": is_sized * (log_length - naming.log_lengths - _SIZE_SLACK).clamp(0, 2) / 2,
            "too_large": is_sized
            * (log_length < _BOUNDLESS)
            * (naming.log_lengths - log_length - _SIZE_SLACK).clamp(0, 2)
            / 2,
            "length_area": is_sized * (log_length + 1) * self._traits["log_area"] / 2,
        }
        return {name: term * is_words for name, term in terms.items()}, is_furniture & is_known, is_surface & is_words
