"""Choosing among the objects: from their similarities to a query to a logit for each superpoint.

Each object has three scores, linear in TERMS. Its *fit* says whether it is such a thing at all, and gates it. Among
objects that overlap, a softmax of their *claims* picks the right extent: the tree, not its blossoms or the table with
it. The highest *presence* is the logit that the scene has such a thing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Similarities

SCORES = ("fit", "claim", "presence")
TERMS = (
    *("pooled", "crop_unless_large", "median_if_large", "pooled_contrast", "crop_contrast"),
    *("pooled_negatives", "crop_negatives", "log_area", "support", "log_views", "largeness", "bias"),
)
PICTURE_DOUBT = 1.0  # taken off the presence of a picture
MOST_MEDIAN = 0.2  # similarity; with more, most of the scene is the thing asked for
PLAIN_COSINE = 0.9  # to some noun. A bare noun means every such thing, and a longer phrase the one that it fits best
LEAST_OVERLAP = 0.1  # of two objects, before they compete
GATE_SHARPNESS = 30.0
LEAST_PEAK = 3.0  # of the superpoints' logits, so that a thing that is present is never empty
_MOST_VIEWS = 64  # more say nothing new


@dataclass(frozen=True)
class Choice:
    logits: Tensor  # [P]; a superpoint is selected above 0
    fits: Tensor  # [O], as fractions of the best
    presence: Tensor  # []: the logit that the scene has such a thing


class Chooser:
    def __init__(self, catalog: Catalog, weights: Mapping[str, Mapping[str, float | Tensor]]) -> None:
        self._members = catalog.members.to(catalog.areas)
        # A whole would otherwise face the sum of all its parts, while each part faces it alone.
        pairs = catalog.overlaps
        smaller = (catalog.sizes[pairs.ones] / catalog.sizes[pairs.others]).clamp(max=1).sqrt()
        overlaps = pairs.within.maximum(pairs.holds)
        competing = overlaps > LEAST_OVERLAP
        self._ones, self._others = pairs.ones[competing], pairs.others[competing]
        self._strengths = (overlaps * smaller)[competing].to(catalog.areas)
        if self._members.is_cpu:
            self._members = self._members.to_sparse()
        log_areas, views = (100 * catalog.areas.clamp_min(1e-5)).log(), catalog.views.clamp(max=_MOST_VIEWS)
        largeness = ((log_areas - 1) / 2).clamp(0, 1)  # from 3% of a picture to 20%
        traits = log_areas, catalog.support - 0.5, views.log() - 2.5, largeness, torch.ones_like(log_areas)
        self._traits, self._largeness = torch.stack(traits, dim=1), largeness[:, None]
        self.use(weights)

    def use(self, weights: Mapping[str, Mapping[str, float | Tensor]]) -> None:
        """Weights that are tensors get gradients."""
        entries = [torch.as_tensor(weights[score].get(term, 0.0)) for term in TERMS for score in SCORES]
        self._matrix = torch.stack(entries).view(len(TERMS), len(SCORES)).to(self._traits)
        self._gate, self._superpoint = weights["gate"], weights["superpoint"]

    def choose(self, similarities: Similarities, strictness: float) -> Choice:
        """`strictness` is 1 at the usual threshold. It scales how far below the best an object may be.

        Queries may be stacked along a first axis, and then so is each part of the choice.
        """
        fits, claims, presence = self.scores(similarities)
        fits = fits / fits.amax(dim=-1, keepdim=True).clamp_min(1e-6)
        plainness = (similarities.plainness[..., None] - PLAIN_COSINE).clamp_min(-0.1)
        lenient = 1 - (1 - fits) * strictness + self._gate["plainness"] * plainness
        gates = (GATE_SHARPNESS * (lenient - self._gate["least_fit"])).sigmoid()
        odds = (claims - claims.amax(dim=-1, keepdim=True)).clamp_min(-60).exp()
        fractions = gates * odds / self._competing(odds)
        claimed = (fractions.reshape(-1, len(self._members)) @ self._members).reshape(*fractions.shape[:-1], -1)
        logits = self._superpoint["claims"] * claimed + self._superpoint["bias"]
        logits = logits - (logits.amax(dim=-1, keepdim=True) - LEAST_PEAK).clamp(max=0)
        return Choice(logits, fits, presence)

    def scores(self, similarities: Similarities) -> tuple[Tensor, Tensor, Tensor]:
        """Each object's fit and claim, [..., O], and the scene's presence, [...]."""
        fits, claims, presence = (self._terms(similarities) @ self._matrix).unbind(dim=-1)
        return fits, claims, presence.amax(dim=-1) - PICTURE_DOUBT * similarities.is_picture

    def _competing(self, odds: Tensor) -> Tensor:
        """[..., O]: the odds that each object faces. A GPU adds in any order, which float64 hides from float32."""
        faced = (odds.index_select(-1, self._ones) * self._strengths).double()
        return torch.zeros_like(odds, dtype=torch.float64).index_add_(-1, self._others, faced).to(odds.dtype)

    def _terms(self, similarities: Similarities) -> Tensor:
        """[..., O, TERMS]"""
        own, large = similarities.own, self._largeness
        median = own.median(dim=-2, keepdim=True).values.clamp(max=MOST_MEDIAN)
        # The crop of a sky or a wall is the whole photo, and shows what stands before it. Its pooled embedding takes
        # after the rest of the scene, so what counts is how far it stands out from that.
        pooled, crop = own.split(1, dim=-1)
        terms = pooled, crop.lerp(pooled, large), large * median[..., :1], own - median, similarities.negatives - 1
        return torch.cat([term.expand(*own.shape[:-1], -1) for term in (*terms, self._traits)], dim=-1)
