"""Fitting the chooser's weights by gradient descent: a soft IoU for the answers, and cross-entropy for presence.

It is in float64, since the descent amplifies the rounding errors of float32 until they show in the weights.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.evaluation.fitting.table import Table
from semantics.objects.choice import ScoreWeights, behind_and_keep, choose, presence, score
from semantics.objects.weights import Weights

START: Weights = {  # the likest object wins, and so do those near it. It also says what terms each score has
    "claim": dict(pooled_contrast=8, crop_contrast=3, support=4, centred=0, negatives=0, part_gain=0, named=0)
    | dict(log_area=0, log_views=0, length_area=0, too_small=0, too_large=0, thing_iou=0)
    | dict(furniture_thing=0, surface_area=0, surface_structure=0),
    "extent": dict(log_area=0, support=0, thing_iou=0, log_views=0),
    "keep": dict(bias=1, behind=-3, like_likest=0, named=0, lead=0, qualified=0),
    "presence": dict(
        bias=2, pooled=6, crop_unless_large=3, lead=0, plain=0, pooled_contrast=0, largeness=0, too_small=0, log_views=0
    ),
}
STEPS = 60
LEARNING_RATE = 0.6
WEIGHT_DECAY = 1e-4  # towards START
BOXES = 0.5  # their weight in the loss, against the masks'
LEAST_IOU = 0.05  # is added in the logarithm of an IoU, which keeps a gradient for a phrase that is nearly lost
ABSENT = 1.0  # the weight of the absent phrases, against the labelled ones'


def fit(scenes: Sequence[Sequence[Table]]) -> Weights:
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
        ious = torch.cat([each.ious(_soft_choice(each, weights)) for each in tables])
        logits = torch.cat([presence(each.terms, each.candidates >= 0, weights) for each in tables])
        errors = _shared(says * importances.sqrt() * (ious.detach() + LEAST_IOU)) @ F.softplus(-logits)
        errors = errors + ABSENT * _shared(says * (importances == 0)) @ F.softplus(logits)
        loss = errors - stakes @ (ious + LEAST_IOU).log() / 2
        optimizer.zero_grad()
        (loss + WEIGHT_DECAY * torch.cat([*steps.values()]).square().sum()).backward()
        optimizer.step()
        schedule.step()
    return {
        score: {term: round(weight.item(), 2) for term, weight in terms.items()}
        for score, terms in _weights_at(steps).items()
    }


def scores(tables: Sequence[Table], weights: Weights) -> dict[str, float]:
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
    totals = [(table.importances * kind).sum().clamp_min(1) for kind in (table.is_boxed, ~table.is_boxed)]
    return table.importances / torch.where(table.is_boxed, *totals).sqrt()


def _shared(stakes: Tensor) -> Tensor:
    return F.normalize(stakes, p=1, dim=0)


def _weights_at(steps: dict[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    return {
        score: {term: start + steps[score][k] for k, (term, start) in enumerate(terms.items())}
        for score, terms in START.items()
    }
