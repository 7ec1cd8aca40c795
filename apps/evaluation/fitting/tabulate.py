"""From a run and its labels to its table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from apps.evaluation.fitting.table import TERM_STEPS, Table
from apps.evaluation.fitting.truths import PhraseTruth, in_masks, truths_of_boxes, truths_of_masks
from apps.evaluation.questions import QUESTIONS_FILE, read_questions
from apps.evaluation.rooms.box_file import BOXES_FILE, read_boxes
from runs.run import Run
from scene.capture import View
from semantics.field import FeatureField
from semantics.objects.choice import score
from utils.user_error import UserError

CANDIDATES = 160  # for each phrase, at most: those of most promise, which are not far below the best
PROMISE = dict(pooled_contrast=0.6, crop_contrast=0.4, support=0.3, thing_iou=0.25, log_area=0.05)
FAR_BELOW, FAR_BELOW_IF_ABSENT = 0.7, 0.3
_AMOUNT_STEPS = 64


@torch.no_grad()
def table_of(run: Run, folders: Sequence[Path], photos: Mapping[str, View]) -> Table:
    """Each folder has masks or boxes. `photos` are the capture's views, by the run's names, for their lenses."""
    field = FeatureField.of(run)
    search, truths = field.needs_objects("fitting"), list[PhraseTruth]()
    catalog, nothing = search.catalog, torch.zeros(len(search.catalog))
    for folder in folders:
        if (folder / BOXES_FILE).is_file():
            found = [*truths_of_boxes(catalog, read_boxes(folder / BOXES_FILE))]
        elif not (found := [*truths_of_masks(catalog, in_masks(run, folder, photos))]):
            raise UserError(f"every mask in '{folder}' is empty, so there is nothing to fit to.")
        file = folder / QUESTIONS_FILE
        absent = read_questions(file, [each.phrase for each in found]).absent if file.is_file() else []
        truths += [*found, *(PhraseTruth(phrase, nothing, nothing, 0) for phrase in absent)]
    field.embed_queries([each.phrase for each in truths])

    terms, candidates, amounts = [], [], []
    for truth in truths:
        candidacy = search.terms.of(field.queries(truth.phrase))
        promises = score(candidacy.terms, PROMISE).masked_fill(~candidacy.is_allowed, -torch.inf)[0].cpu()
        best = promises.argsort(descending=True, stable=True)[:CANDIDATES]
        is_used = promises[best] > promises.max() - (FAR_BELOW if truth.importance else FAR_BELOW_IF_ABSENT)
        terms.append({name: term[0].cpu()[best] * is_used for name, term in candidacy.terms.items()})
        candidates.append(best.where(is_used, -1))
        amounts.append(torch.stack([truth.right, truth.wrong])[:, search.deputies(candidacy).cpu()[best]] * is_used)
    conflicts = torch.zeros(len(catalog), len(catalog), dtype=torch.bool)
    conflicts[tuple(search.conflicts.cpu())] = True
    right, wrong = _rounded(torch.stack(amounts, dim=1))
    return Table(
        {name: _in_steps(torch.stack([each[name] for each in terms])) for name in terms[0]},
        torch.stack(candidates).short(),
        conflicts,
        right,
        wrong,
        importances=torch.tensor([each.importance for each in truths]).float(),
        is_boxed=torch.tensor([each.is_boxed for each in truths]),
    )


def _in_steps(terms: Tensor) -> Tensor:
    return (terms * TERM_STEPS).round().clamp(-128, 127).char()


def _rounded(amounts: Tensor) -> Tensor:
    """To few values, which compress well: in even steps of the square root."""
    return ((amounts.clamp(0, 100).sqrt() * _AMOUNT_STEPS).round() / _AMOUNT_STEPS).square().half()
