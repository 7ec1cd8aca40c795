"""What says whether an object is what a query asks for: its similarities, its nouns, its size and its place.

Each of the chooser's scores is linear in these terms.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.object_table import Role
from semantics.objects.catalog import Catalog
from semantics.objects.lengths import Lengths
from semantics.objects.likeness import Likeness
from semantics.settings import AnswerSettings
from semantics.things.naming import Naming
from semantics.things.nouns import FURNITURE, of_kind, synonymy
from semantics.things.rows import STRUCTURE_NAMES

_MOST_VIEWS = 64  # more say nothing new
_MOST_MEDIAN = 0.2  # similarity; with more, most of the scene is the thing asked for
_CROPS = 0.4  # their weight in an object's one similarity
_SUPPORT = 0.3  # its weight beside that, in finding the object that is likest the query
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
    is_picture: Tensor  # or a picture


class ObjectTerms:
    """For a catalog's objects. Nothing is read back to the host for a query."""

    def __init__(self, catalog: Catalog, likeness: Likeness, naming: Naming, settings: AnswerSettings) -> None:
        self._likeness, self._naming, self._settings = likeness, naming, settings
        self._is_thing = is_thing = catalog.roles == Role.THING
        kinds = FURNITURE, (*STRUCTURE_NAMES, "on floor"), ("seat",), STRUCTURE_NAMES
        self._kinds = torch.stack([of_kind(naming.words, *each) for each in kinds]).to(catalog.masses)
        is_seat, is_bare = torch.zeros_like(is_thing), torch.ones_like(is_thing)
        if naming.nouns is not None:
            self._lengths = Lengths(catalog, naming)
            is_seat, is_bare = self._kinds[2:] @ naming.chances.T > settings.least_kind
        is_structure = catalog.roles == Role.STRUCTURE
        self._on_structure = _mostly_in(catalog, is_structure)
        self._is_bare = is_structure | (self._on_structure & is_bare & (catalog.areas > settings.largest_mark))
        self._of_seat = is_seat | _mostly_in(catalog, is_seat & is_thing)
        log_areas = (100 * catalog.areas.clamp_min(1e-5)).log()
        self._largeness = ((log_areas - 1) / 2).clamp(0, 1)  # from 3% of a picture to 20%
        self._traits = {
            "bias": torch.ones_like(log_areas),
            "log_area": log_areas / 3,
            "support": catalog.support - 0.5,
            "log_views": catalog.views.clamp(max=_MOST_VIEWS).log() / 2 - 1.25,
            "thing_iou": catalog.likest_things[1],
        }

    def of(self, queries: Queries) -> Candidacy:
        traits, differences = self._traits, self._likeness.differences
        similarities = self._likeness.similarities(queries.embeddings)
        own, is_words = similarities.own, ~similarities.is_picture[:, None]
        contrasts = own - own.median(dim=1, keepdim=True).values.clamp(max=_MOST_MEDIAN)
        contrast, centred = contrasts[..., 0].lerp(contrasts[..., 1], _CROPS), queries.embeddings @ differences.T
        by_nouns, (is_furniture, is_surface, is_seat) = self._by_nouns(queries, is_words)
        # A wall or a chair looks like the desk before it, since pooled features take after their surroundings.
        is_other = self._on_structure | (self._of_seat & ~is_seat)
        is_allowed = is_surface | ~torch.where(is_furniture, is_other, self._is_bare)
        likest = (contrast + _SUPPORT * traits["support"]).masked_fill(~is_allowed, -torch.inf).argmax(dim=1)
        terms = {
            "pooled": own[..., 0] - 1,
            # The crop of a sky or a wall is the whole photo, and shows what stands before it.
            "crop_unless_large": own[..., 1].lerp(own[..., 0], self._largeness) - 1,
            "pooled_contrast": contrasts[..., 0],
            "crop_contrast": contrasts[..., 1],
            "centred": F.normalize(centred, dim=1) * len(differences) ** 0.5 / 4,
            "negatives": similarities.negatives - 1,
            "like_likest": differences[likest] @ differences.T,
            # "Red chair" leaves out a chair that is plainly less like it than another, however surely it is a chair.
            "qualified_behind": 4 * queries.is_qualified * (contrast.gather(1, likest[:, None]) - contrast),
            "qualified": traits["bias"] * queries.is_qualified,
            "furniture_thing": (is_furniture & self._is_thing).float(),
        }
        terms = {name: term.expand_as(contrast) for name, term in (traits | terms | by_nouns).items()}
        return Candidacy(terms, is_allowed, is_furniture, ~is_words)

    def _by_nouns(self, queries: Queries, is_words: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Terms that are 0 for a picture or without nouns; and bool [3, Q, 1]: furniture, a surface, a seat."""
        if (naming := self._naming).nouns is None:
            return {}, is_words.new_zeros(3, *is_words.shape)
        synonyms = synonymy(queries.heads, naming.nouns)
        cosines = queries.heads @ naming.nouns.T
        is_known = cosines.amax(dim=1, keepdim=True) > self._settings.known_cosine
        is_furniture, is_surface, is_seat = (self._kinds[:3] @ (synonyms == 1).float().T > 0)[..., None]
        log_length, is_sized = self._lengths.of_phrases(cosines)
        excess = self._lengths.of_objects - log_length
        named = is_known * (synonyms @ naming.chances.T)
        leads = 2 * naming.leads(queries.embeddings).clamp(-0.6, 0.3)
        # A bare noun's synonyms are not its rivals, and a large object's crops show other things.
        rivalry = (1 - self._largeness) * (1 if queries.is_qualified else 1 - named)
        terms = {
            "named": named,
            "plain": 10 * ((queries.embeddings @ naming.nouns.T).amax(dim=1, keepdim=True) - 0.9).clamp_min(-0.1),
            "lead": rivalry * leads,
            "too_small": is_sized * (-excess - _SIZE_SLACK).clamp(0, 2) / 2,
            "too_large": is_sized * (log_length < _BOUNDLESS) * (excess - _SIZE_SLACK).clamp(0, 2) / 2,
            "length_area": is_sized * (log_length + 1) * self._traits["log_area"] / 2,
        }
        kinds = torch.stack([is_furniture & is_known, is_surface, is_seat]) & is_words
        return {name: term * is_words for name, term in terms.items()}, kinds


def _mostly_in(catalog: Catalog, others: Tensor) -> Tensor:
    """bool [O]: the objects that lie mostly in those others, bool [O]."""
    return catalog.members @ (catalog.masses * catalog.members[others].any(dim=0)) > catalog.sizes / 2
