"""What a run's masks or boxes say of its objects, phrase by phrase."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from apps.evaluation.label_scores import as_rendered
from apps.evaluation.labels import label_camera, read_labels
from apps.evaluation.rooms.box_file import Room
from apps.evaluation.rooms.box_scores import ious_in
from runs.run import Run
from scene.capture import View
from semantics.blend import gather
from semantics.objects.catalog import Catalog
from teachers.vocabulary import nouns

# A mask is where a selection covers enough of a pixel, so a right one need not fill it and may spill a little.
COVER, SPILL = 0.85, 0.1
FINDING_IOUS = (0.1, 0.25)  # between these, an object goes from missing a box to finding it
FURNITURE_IMPORTANCE = 2.0


class PhraseTruth(NamedTuple):
    """Of one phrase, as the table has it."""

    phrase: str
    right: Tensor  # [O]
    wrong: Tensor  # [O]
    importance: float
    is_boxed: bool = False


class LabelledView(NamedTuple):
    phrases: list[str]  # of its K masks
    weights: Tensor  # [N, 1 + K]: each Gaussian's blend weight in the view and in each mask, as fractions of the view
    areas: Tensor  # [K] on the CPU, likewise


def in_masks(run: Run, folder: Path, photos: Mapping[str, View]) -> Iterator[LabelledView]:
    by_view = defaultdict(list)
    for label in read_labels(folder, run.cameras)[1]:
        if label.mask.any():
            by_view[label.view.name, label.mask.shape].append(as_rendered(label, photos.get(label.view.name)))
    for found in by_view.values():
        first, valid = found[0]
        layers = torch.stack([torch.ones(first.mask.shape), *(torch.tensor(label.mask) for label, _ in found)], dim=2)
        layers = layers if valid is None else layers * torch.tensor(valid)[..., None]
        sums = gather(run.model, layers.to(run.model.means), label_camera(first.view, first.mask, first.phrase))
        yield LabelledView([label.phrase for label, _ in found], sums / first.mask.size, layers[..., 1:].mean((0, 1)))


def truths_of_masks(catalog: Catalog, views: Iterator[LabelledView]) -> Iterator[PhraseTruth]:
    """From blend weights. Each mask counts alike."""
    by_phrase = defaultdict(list)
    for view in views:
        sums = (catalog.members @ catalog.table.sum_by_superpoint(view.weights)).cpu()
        for number, (phrase, area) in enumerate(zip(view.phrases, view.areas, strict=True), 1):
            by_phrase[phrase].append(sums[:, [0, number]].T / area)
    for phrase, found in by_phrase.items():
        shown, inside = torch.stack(found).mean(dim=0)
        yield PhraseTruth(phrase, inside / COVER, (shown - inside * (1 + SPILL)).clamp_min(0), len(found))


def truths_of_boxes(catalog: Catalog, room: Room) -> Iterator[PhraseTruth]:
    """For the boxes' names, and for those of their other names that are everyday nouns."""
    ious, (low, high) = torch.from_numpy(ious_in(room, catalog.objects)).float(), FINDING_IOUS
    others = {name for each in room.boxes for name in each.other_names} & set(nouns())
    for name in sorted({each.name for each in room.boxes} | others):
        fitting = [number for number, each in enumerate(room.boxes) if name in (each.name, *each.other_names)]
        best, count = ious[:, fitting].amax(dim=1), len(fitting)
        finds, is_judged = ((best - low) / (high - low)).clamp(0, 1), (best > 0) | (name not in room.not_all_boxed)
        importance = FURNITURE_IMPORTANCE if any(room.boxes[number].is_furniture for number in fitting) else 1
        yield PhraseTruth(name, finds / count, (1 - finds) * is_judged / count, importance * count**0.5, is_boxed=True)
