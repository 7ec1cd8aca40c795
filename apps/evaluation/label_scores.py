"""Scoring a field's answers against labelled masks, also by LangSplat's protocol (Qin et al., 2024)."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from apps.evaluation.labels import Label, label_camera, photo_under
from apps.evaluation.mask_scores import boundary_iou, iou, is_localised, langsplat_mask
from apps.evaluation.verdicts import Verdicts
from rasterizer import Camera
from scene.capture import View
from semantics.field import NEGATIVES, FeatureField
from semantics.selection import INSIDE
from utils.thread_map import thread_map

SMALL = 0.01  # of the picture
SILHOUETTE_ALPHA = 0.7  # OpenGaussian's
_RELEVANCY_SCALE = 10


class _Prediction(NamedTuple):
    number: int  # of its label
    mask: np.ndarray  # bool [H, W]
    heat: np.ndarray | None  # float32 [H, W]
    matched: bool


def score_labels(asked: Verdicts, labels: list[Label], photos: Mapping[str, View], protocol: str) -> dict[str, Any]:
    """The means and the score of each (view, phrase) pair. `photos` are the capture's views, by the run's names."""
    rendered = list(thread_map(lambda label: as_rendered(label, photos.get(label.view.name)), labels))
    labels = [label for label, _ in rendered]
    if protocol == "langsplat":
        predictions = _relevancy_masks(asked.index.field, labels)
    else:
        predictions = _selection_masks(asked, labels, alone=protocol == "selection")
    scored = dict(thread_map(lambda each: (each.number, _score_pair(*rendered[each.number], each)), predictions))
    pairs = [scored[number] for number in range(len(labels))]

    small = [pair["iou"] for pair in pairs if 0 < pair["area"] < SMALL]
    return {
        "miou": fmean(pair["iou"] for pair in pairs),
        "miou_small": _mean(small),
        "small_pairs": len(small),
        "accuracy_25": fmean(pair["iou"] > 0.25 for pair in pairs),
        "accuracy_50": fmean(pair["iou"] > 0.5 for pair in pairs),
        "boundary_iou": fmean(pair["boundary_iou"] for pair in pairs),
        "miou_by_phrase": _mean_by_phrase(pairs, "iou"),
        "boundary_iou_by_phrase": _mean_by_phrase(pairs, "boundary_iou"),
        "localisation": _mean([pair["localised"] for pair in pairs if "localised" in pair]),
        "labelled_views": len({pair["view"] for pair in pairs}),
        "labelled_views_trained_on": len({pair["view"] for pair in pairs if pair["trained_on"]}),
        "pairs": pairs,
    }


def _score_pair(label: Label, valid: np.ndarray | None, prediction: _Prediction) -> dict[str, Any]:
    found, true = (mask if valid is None else mask & valid for mask in (prediction.mask, label.mask))
    pair = {
        "view": label.view.name,
        "phrase": label.phrase,
        "trained_on": not label.view.held_out,
        "area": float(true.mean()),
        "matched": prediction.matched,
        "iou": iou(found, true),
        "boundary_iou": boundary_iou(found, true),
    }
    if label.boxes is not None and prediction.heat is not None:
        pair["localised"] = is_localised(prediction.heat, label.boxes)
    return pair


def _selection_masks(asked: Verdicts, labels: list[Label], *, alone: bool) -> Iterator[_Prediction]:
    """`alone` renders only the selected Gaussians, so that nothing hides them."""
    for numbers in _groups(labels, lambda label: label.phrase):
        selection = asked.select(labels[numbers[0]].phrase)
        selected = replace(asked.index.field.model, features=None).select(selection.rows) if alone else None
        for number in numbers:
            camera = _camera_of(labels[number])
            if selected is not None:
                alpha = selected.render(camera).alpha.cpu().numpy()
                yield _Prediction(number, alpha > SILHOUETTE_ALPHA, None, selection.matched)
            else:
                heat = asked.index.field.heat_map(selection, camera).cpu().numpy()
                yield _Prediction(number, heat > INSIDE, heat, selection.matched)


def _relevancy_masks(field: FeatureField, labels: list[Label]) -> Iterator[_Prediction]:
    for numbers in _groups(labels, lambda label: (label.view.name, label.mask.shape)):
        camera = _camera_of(labels[numbers[0]])
        features = field.model.render(camera).features
        assert features is not None
        embeddings = field.embed([*(labels[number].phrase for number in numbers), *NEGATIVES])
        own, negatives = field.cosines(embeddings, features.flatten(1).T).T.split([len(numbers), len(NEGATIVES)])
        relevancies = (_RELEVANCY_SCALE * (own - negatives.amax(dim=0))).sigmoid().contiguous().cpu().numpy()
        for number, relevancy in zip(numbers, relevancies.reshape(-1, camera.height, camera.width), strict=True):
            yield _Prediction(number, langsplat_mask(relevancy), relevancy, True)


def _groups(labels: list[Label], key: Callable[[Label], Hashable]) -> Iterable[list[int]]:
    groups = defaultdict(list)
    for number, label in enumerate(labels):
        groups[key(label)].append(number)
    return groups.values()


def as_rendered(label: Label, photo: View | None) -> tuple[Label, np.ndarray | None]:
    """The label after its photo's own undistortion and crop, and which pixels count, unless all do."""
    if (photo := photo_under(label.mask, photo)) is None:
        return label, None
    mask, valid = photo.undistort_map(torch.from_numpy(label.mask).int())
    boxes = None if label.boxes is None else photo.undistort_map(torch.from_numpy(label.boxes).int())[0].numpy() > 0
    return Label(label.view, label.phrase, mask.numpy() > 0, boxes), None if valid is None else valid.numpy()


def _camera_of(label: Label) -> Camera:
    return label_camera(label.view, label.mask, label.phrase)


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None


def _mean_by_phrase(pairs: list[dict[str, Any]], key: str) -> float:
    by_phrase = defaultdict(list)
    for pair in pairs:
        by_phrase[pair["phrase"]].append(pair[key])
    return fmean(map(fmean, by_phrase.values()))
