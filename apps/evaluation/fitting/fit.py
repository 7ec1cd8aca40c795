"""Fitting the chooser's weights by gradient descent: a soft IoU for the answers, and cross-entropy for presence.

It is in float64, since the descent amplifies the rounding errors of float32 until they show in the weights.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.evaluation.fitting.table import Table
from semantics.objects.choice import ScoreWeights, behind_and_keep, choose, presence, score
from semantics.objects.weights import AnswerWeights

# The likest object of a fitting size wins, with those near it. This also says what terms each score has.
START: AnswerWeights = {
    "claim": dict(pooled_contrast=8, crop_contrast=3, centred=3, negatives=-3, named=0, support=3)
    | dict(log_views=2, log_area=-2, length_area=3, too_small=-3, too_large=-3)
    | dict(thing_iou=0, furniture_thing=0, named_thing=0, over_nouns=0, lacks_attribute=-7),
    "extent": dict(
        pooled_contrast=0, crop_contrast=0, log_area=0, support=3, log_views=0, thing_iou=0, is_whole=-4, listed=4
    ),
    "keep": dict(bias=2, behind=-5, like_likest=3, named=0, doubt=-1, same_thing=6, listed=10)
    | dict(qualified=3, qualified_behind=-8, lacks_attribute=-6),
    "presence": dict(bias=2, pooled=6, crop_unless_large=3, pooled_contrast=0, usual_if_large=-12)
    | dict(lead=0, plain=0, too_small=0, log_views=0),
}
STEPS = 60
LEARNING_RATE = 0.3
WEIGHT_DECAY = 5e-5  # towards START
BOXES = 0.5  # their weight in the loss, against the masks'
LEAST_IOU = 0.05  # is added in the logarithm of an IoU, which keeps a gradient for a phrase that is nearly lost
STRAYS = 0.2  # the cost of as many wrong instances as a name has boxes, which its IoU hardly shows once it is low


def fit(scenes: Sequence[Sequence[Table]]) -> AnswerWeights:
    """The tables of one scene share one say. A labelled phrase's presence counts as much as its answer is right."""
    tables = [table for scene in scenes for table in scene]
    says = torch.cat([torch.full_like(each.importances, 1 / len(scene)) for scene in scenes for each in scene]).double()
    importances, is_boxed = (
        torch.cat([getattr(each, name) for each in tables]) for name in ("importances", "is_boxed")
    )
    stakes = says * torch.cat([_stakes(each) for each in tables])
    stakes = _shared(stakes * ~is_boxed) + BOXES * _shared(stakes * is_boxed)

    steps = {score: torch.zeros(len(terms), dtype=torch.float64, requires_grad=True) for score, terms in START.items()}
    optimizer = torch.optim.Adam(steps.values(), LEARNING_RATE, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / STEPS)))
    for _ in range(STEPS):
        weights = _weights_at(steps)
        kept = [_soft_choice(each, weights) for each in tables]
        ious = torch.cat([each.ious(own) for each, own in zip(tables, kept, strict=True)])
        strays = torch.cat([(own * each.wrong).sum(dim=1) for each, own in zip(tables, kept, strict=True)])
        logits = torch.cat([presence(each.terms, each.candidates >= 0, weights) for each in tables])
        errors = _shared(says * importances.sqrt() * (ious.detach() + LEAST_IOU)) @ F.softplus(-logits)
        errors = errors + _shared(says * (importances == 0)) @ F.softplus(logits)
        loss = errors + stakes @ (STRAYS * strays * is_boxed - (ious + LEAST_IOU).log() / 2)
        optimizer.zero_grad()
        (loss + WEIGHT_DECAY * torch.cat([*steps.values()]).square().sum()).backward()
        optimizer.step()
        schedule.step()
    return {
        score: {term: round(weight.item(), 2) for term, weight in terms.items()}
        for score, terms in _weights_at(steps).items()
    }


def scores(tables: Sequence[Table], weights: AnswerWeights) -> dict[str, float]:
    """By their headings. The evaluate command's mIoU is higher, since it rounds each pixel's cover to 0 or 1."""
    found = []
    for table in tables:
        is_used, is_present = table.candidates >= 0, table.importances > 0
        matched = presence(table.terms, is_used, weights) > 0
        ious = table.ious((choose(table.terms, is_used, table.pairs, weights) > 0).double()) * matched
        stakes = table.importances * ~table.is_boxed, table.importances * table.is_boxed, is_present, ~is_present
        pairs = zip((ious, ious, matched, matched), stakes, strict=True)
        found.append([[float((values * stake).sum()), float(stake.sum())] for values, stake in pairs])
    sums, counts = torch.tensor(found).sum(dim=0).T
    return dict(zip(("masks", "boxes", "labelled", "absent"), (sums / counts).tolist(), strict=True))


def _soft_choice(table: Table, weights: ScoreWeights) -> Tensor:
    """[Q, K]: the chance that each candidate is kept, if one wins by a softmax among those that it overlaps."""
    is_used, (ones, others) = table.candidates >= 0, table.pairs
    behind, keep = behind_and_keep(table.terms, is_used, weights)
    odds = (score(table.terms, weights["extent"]) - behind.clamp(max=60)).exp()
    faced = torch.zeros_like(odds).flatten().index_add(0, others, odds.flatten()[ones]).view_as(odds)
    kept = odds / faced.maximum(odds) * keep.sigmoid() * is_used
    return kept / kept.sum(dim=1, keepdim=True).clamp(1e-9, 1)


def _stakes(table: Table) -> Tensor:
    """[Q]: a table's masks together count as the square root of their number, and so do its boxes."""
    of_boxes, of_masks = ((table.importances * kind).sum().clamp_min(1) for kind in (table.is_boxed, ~table.is_boxed))
    return table.importances / torch.where(table.is_boxed, of_boxes, of_masks).sqrt()


def _shared(stakes: Tensor) -> Tensor:
    return F.normalize(stakes, p=1, dim=0)


def _weights_at(steps: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    return {
        score: {term: start + steps[score][k] for k, (term, start) in enumerate(terms.items())}
        for score, terms in START.items()
    }
