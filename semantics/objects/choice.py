"""Choosing among the objects: from how much each is like a query to a score for each piece.

Three things are judged. An object's *fit* says whether it is such a thing at all. Among objects that overlap, its
*claim* says whether it is the right extent: the tree, not its blossoms or the table with it. And all objects *vote*
for their pieces, which settles those on which the claims are divided.

The constants were fitted together, on the scenes that labels/README.md names for that. Pairs are for the pooled
description and the close-ups; triples are for the logarithm of the area, the support and the logarithm of the views.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from semantics.objects.catalog import Catalog
from semantics.objects.likeness import Heights

FIT = (0.99, 0.21)
FIT_RIVALS = (-0.64, -0.07)
FIT_TRAITS = (-0.024, 0.14, 0.068)
CLAIM = (9.9, 1.7)
CLAIM_RIVALS = (-6.8, 2.4)
CLAIM_TRAITS = (-1.06, 6.5, 1.8)
VOTE_TRAITS = (-0.26, 2.1, 0.28)
PRESENCE = (7.1, 6.1)
PRESENCE_RIVALS = (-2.5, -4.0)
PRESENCE_TRAITS = (0.0, 3.6, 0.7)
PRESENCE_BIAS = -11.1
PICTURE_DOUBT = 2.0  # taken off the presence of a picture
LARGE_USUAL = 10.0  # times the median height, taken off a large object's presence
MOST_USUAL = 0.2  # of the median height, taken off the fits; more, and most of the scene is the thing asked for
PLAIN_COSINE = 0.9
PLAIN_BONUS = 0.35  # a bare noun means every such thing, and a longer phrase the one that it fits best
LEAST_OVERLAP = 0.1  # of two objects, before they compete
LEAST_FIT = 0.83  # of the best one's, at the usual threshold
FIT_SHARPNESS = 30.0
CLAIM_WEIGHT, VOTE_WEIGHT, PIECE_BIAS = 66.0, 10.1, -25.6
_LEAST_PEAK = 3.0  # of the pieces' logits, so that a thing that is present is never empty
_MOST_VIEWS = 64  # more say nothing new


@dataclass(frozen=True)
class Choice:
    logits: Tensor  # [P]; a piece is selected above 0
    fits: Tensor  # [O], as fractions of the best
    presence: Tensor  # []: the logit that the scene has such a thing

    def joined(self, other: "Choice", pieces: Tensor) -> "Choice":
        """With those pieces, bool [P], of a thing that the other chose."""
        if not pieces.any():
            return self
        logits = torch.where(pieces, self.logits.clamp_min(_LEAST_PEAK), self.logits)
        return Choice(logits, self.fits.maximum(other.fits), self.presence)


class Chooser:
    def __init__(self, catalog: Catalog) -> None:
        self._members = catalog.members
        # A whole would otherwise face the sum of all its parts, while each part faces it alone.
        smaller = (catalog.sizes / catalog.sizes[:, None]).clamp(max=1).sqrt()
        self._competition = catalog.overlaps * (catalog.overlaps > LEAST_OVERLAP) * smaller
        areas, views = catalog.areas.clamp_min(1e-5), catalog.views.clamp(max=_MOST_VIEWS)
        traits = torch.stack([(100 * areas).log(), catalog.support - 0.5, views.log() - 2.5], dim=1)
        # [O, 6, 3] and [O, 1, 3]: from its own, its rivals' and the median heights to its fit, claim and presence
        own, rivals = (FIT, CLAIM, PRESENCE), (FIT_RIVALS, CLAIM_RIVALS, PRESENCE_RIVALS)
        usual = ((-FIT[0], -FIT[1]), (0, 0), (0, 0))
        self._weights = traits.new_tensor([own, rivals, usual]).mT.flatten(0, 1).repeat(len(traits), 1, 1)
        priors = traits @ traits.new_tensor([FIT_TRAITS, CLAIM_TRAITS, PRESENCE_TRAITS]).T
        # The close-up of a sky or a wall is the whole photo, and shows what stands before it. Its pooled description
        # takes after the rest of the scene, so what counts is how far it stands out from that.
        largeness = ((traits[:, 0] - 1) / 2).clamp(0, 1)  # from 3% of a picture to 20%
        when_large = traits.new_tensor([PRESENCE[1], -PRESENCE[1], 0, 0, -LARGE_USUAL, 0])
        self._weights[..., 2] += largeness[:, None] * when_large
        priors[:, 2] += PRESENCE_BIAS
        self._priors = (priors - self._weights[:, 2:4].sum(dim=1))[:, None]
        self._say = (traits @ traits.new_tensor(VOTE_TRAITS)).exp()
        self._total_say = (self._say @ self._members).clamp_min(1e-12)

    def choose(self, heights: Heights, strictness: float) -> Choice:
        """`strictness` is 1 at the usual threshold. It scales how far below the best an object may be."""
        usual = heights.own.median(dim=0).values.clamp(max=MOST_USUAL).expand_as(heights.own)
        all_heights = torch.cat([heights.own, heights.rivals, usual], dim=1)[:, None]
        fits, claims, presence = torch.baddbmm(self._priors, all_heights, self._weights)[:, 0].unbind(dim=1)
        fits = fits / fits.max().clamp_min(1e-6)
        lenient = 1 - (1 - fits) * strictness + PLAIN_BONUS * (heights.plainness - PLAIN_COSINE).clamp_min(-0.1)
        odds = (claims - claims.max()).clamp_min(-60).exp()
        claims = odds / (self._competition @ odds) * (FIT_SHARPNESS * (lenient - LEAST_FIT)).sigmoid()
        claimed, voted = torch.stack([claims, self._say * lenient]) @ self._members
        logits = CLAIM_WEIGHT * claimed + VOTE_WEIGHT * voted / self._total_say + PIECE_BIAS
        logits = logits - (logits.max() - _LEAST_PEAK).clamp(max=0)
        return Choice(logits, fits, presence.max() - PICTURE_DOUBT * heights.is_picture)
