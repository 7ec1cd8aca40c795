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
from semantics.objects.noun_terms import NounTerms
from semantics.objects.queries import Queries
from semantics.settings import AnswerSettings
from semantics.things.naming import Naming

_MOST_VIEWS = 64  # more say nothing new
_MOST_MEDIAN = 0.2  # similarity; with more, most of the scene is the thing asked for
_CROPS = 0.4  # their weight in an object's one similarity
_SUPPORT = 0.3  # its weight beside that, in finding the object that is likest the query
_ATTRIBUTE_SLACK = 0.6  # standard deviations over the objects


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
        self._likeness, self._settings, self._things = likeness, settings, catalog.likest_things[0]
        self._is_thing = is_thing = catalog.roles == Role.THING
        self._by_nouns = None if naming.nouns is None else NounTerms(catalog, naming, naming.nouns, settings)
        is_seat = torch.zeros_like(is_thing) if self._by_nouns is None else self._by_nouns.is_seat
        self._is_structure = is_structure = catalog.roles == Role.STRUCTURE
        self._on_structure = _mostly_in(catalog, is_structure)
        self._is_patch = self._on_structure & (catalog.areas > settings.largest_mark)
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
        contrast = contrasts[..., 0].lerp(contrasts[..., 1], _CROPS)
        by_nouns, kinds = dict[str, Tensor](), is_words.new_zeros(3, *is_words.shape)
        if self._by_nouns is not None:
            by_nouns, kinds = self._by_nouns.of(queries, traits["log_area"], self._largeness)
        by_nouns = {name: term * is_words for name, term in by_nouns.items()}
        named, (is_furniture, is_surface, is_seat) = by_nouns.get("named", 0 * contrast), kinds & is_words

        # A wall or a chair looks like the desk before it, since pooled features take after their surroundings.
        is_other = self._on_structure | (self._of_seat & ~is_seat)
        is_bare = self._is_structure | (self._is_patch & (named < self._settings.least_kind))
        is_allowed = is_surface | ~torch.where(is_furniture, is_other, is_bare)
        likest = (contrast + _SUPPORT * traits["support"]).masked_fill(~is_allowed, -torch.inf).argmax(dim=1)
        is_same_thing = self._things[likest, None] == self._things
        attribute = 0 * contrast if queries.attributes is None else _z_scores(queries.attributes @ differences.T)
        lack = (attribute.gather(1, likest[:, None]) - attribute - _ATTRIBUTE_SLACK).clamp_min(0)
        terms = {
            "pooled": own[..., 0] - 1,
            # The crop of a sky or a wall is the whole photo, and shows what stands before it.
            "crop_unless_large": own[..., 1].lerp(own[..., 0], self._largeness) - 1,
            # Its pooled embedding takes after the whole scene, so what counts is how far it stands out from that.
            "usual_if_large": (own - contrasts)[..., 0] * self._largeness,
            "pooled_contrast": contrasts[..., 0],
            "crop_contrast": contrasts[..., 1],
            "centred": _z_scores(queries.embeddings @ differences.T) / 4,
            "negatives": similarities.negatives - 1,
            "like_likest": differences[likest] @ differences.T,
            "same_thing": is_same_thing * named,
            # "Red chair" leaves out a chair that is plainly less like it than another, however surely it is a chair,
            "qualified_behind": 4 * queries.is_qualified * (contrast.gather(1, likest[:, None]) - contrast),
            # or less red. A red bicycle keeps its black wheels.
            "lacks_attribute": lack * ~is_same_thing,
            "qualified": traits["bias"] * queries.is_qualified,
            "furniture_thing": (is_furniture & self._is_thing).float(),
        }
        terms = {name: term.expand_as(contrast) for name, term in (traits | terms | by_nouns).items()}
        return Candidacy(terms, is_allowed, is_furniture, ~is_words)


def _z_scores(values: Tensor) -> Tensor:
    """Of [Q, O], whose rows have a mean of about 0."""
    return F.normalize(values, dim=1) * values.shape[1] ** 0.5


def _mostly_in(catalog: Catalog, others: Tensor) -> Tensor:
    """bool [O]: the objects that lie mostly in those others, bool [O]."""
    return catalog.members @ (catalog.masses * catalog.members[others].any(dim=0)) > catalog.sizes / 2
