"""Fitting the weights by gradient descent: a soft IoU for the masks, and cross-entropy for presence.

It is in float64, since the descent amplifies the rounding errors of float32 until they show in the weights.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.evaluation.fitting.table import Table
from apps.evaluation.label_scores import SMALL
from semantics.objects.weights import Weights

START: Weights = {  # the likest object wins, and nothing else counts. It also says what terms each score has
    "fit": dict(pooled_contrast=1, crop_contrast=0, pooled_negatives=0, log_area=0, log_views=0),
    "claim": dict(pooled_contrast=10, crop_contrast=0, support=0, log_views=0),
    "presence": dict(pooled=5, crop_unless_large=5, median_if_large=0, pooled_negatives=0, crop_negatives=0)
    | dict(support=0, largeness=0, bias=-10),
    "gate": dict(plainness=0, least_fit=0.8),
    "superpoint": dict(claims=50, bias=-25),
}
SPREADS = dict(fit=0.3, claim=5, presence=5, gate=0.2, superpoint=20)  # each score's unit of distance from START
STEPS = 100
LEARNING_RATE = 0.1
WEIGHT_DECAY = 0.0003  # towards START
TEMPERATURE = 1.5  # of the superpoints' logits, so that those that just miss have a gradient
NOISE = 0.03  # on each object's similarities; without it, the fit follows near ties that another seed would break


def fit(tables: Sequence[Table]) -> Weights:
    """Every mask counts alike in the IoU. In the cross-entropy every table does, half for its absent phrases."""
    steps = {score: torch.zeros(len(terms), dtype=torch.float64, requires_grad=True) for score, terms in START.items()}
    optimizer = torch.optim.Adam(steps.values(), LEARNING_RATE, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 2 * (1 - step / STEPS)))
    generator = torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        weights, ious, errors = _weights_at(steps), [], []
        for table in tables:
            noise = NOISE * torch.randn(table.negatives.shape, generator=generator, dtype=torch.float64)
            choice, absent = table.choose(weights, noise)
            soft_ious = table.ious((choice.logits / TEMPERATURE).sigmoid())
            ious.append(soft_ious * choice.presence.sigmoid()[table.masks[0]])
            errors += [F.softplus(logits).mean() for logits in (-choice.presence, absent) if len(logits)]
        loss = torch.stack(errors).mean() - torch.cat(ious).mean()
        optimizer.zero_grad()
        (loss + WEIGHT_DECAY * torch.cat([*steps.values()]).square().sum()).backward()
        optimizer.step()
        schedule.step()
    return {
        score: {term: round(weight.item(), 3) for term, weight in terms.items()}
        for score, terms in _weights_at(steps).items()
    }


def scores(tables: Sequence[Table], weights: Weights) -> dict[str, float]:
    """Named as the evaluate command's are. Its IoUs are higher, since it rounds each pixel's cover to 0 or 1."""
    found: dict[str, list[Tensor]] = {key: [] for key in ("miou", "miou_small", "labelled_matched", "absent_matched")}
    for table in tables:
        choice, absent = table.choose(weights)
        matched = (choice.presence > 0).double()
        ious = table.ious((choice.logits > 0) * matched[:, None])
        parts = ious, ious[table.mask_areas < SMALL], matched, (absent > 0).double()
        for values, part in zip(found.values(), parts, strict=True):
            values.append(part)
    return {key: float(torch.cat(values).mean()) for key, values in found.items()}


def _weights_at(steps: dict[str, Tensor]) -> dict[str, dict[str, Any]]:
    return {
        score: {term: start + SPREADS[score] * steps[score][k] for k, (term, start) in enumerate(terms.items())}
        for score, terms in START.items()
    }
