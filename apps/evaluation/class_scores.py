"""Scoring a field as a semantic segmentation: one class for each pixel."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from apps.evaluation.class_references import Reference
from rasterizer import Camera
from semantics.index import SceneIndex
from semantics.select import label
from utils.user_error import UserError

COMMONEST = 7  # the classes of a view that the original's segmentation_metric.py scores


def classifier(index: SceneIndex, names: list[str], protocol: str, threshold: float) -> Callable[[Camera], Tensor]:
    """From a camera to int64 [H, W]: an index into `names`, or -1 for no class."""
    field = index.field
    if protocol == "query":
        labels = label(index, names, threshold)
        return lambda camera: field.label_map(labels, camera)
    embeddings = field.embed(names)

    def nearest(camera: Camera) -> Tensor:
        features = field.model.render(camera).features
        assert features is not None
        return field.cosines(embeddings, features.flatten(1).T).argmax(dim=1).view(camera.height, camera.width)

    return nearest


def score_classes(
    classify: Callable[[Camera], Tensor], names: list[str], references: Iterable[Reference]
) -> dict[str, Any]:
    """Pixels are pooled over the views, except in the scores named by_view. Means are over the classes that occur."""
    by_view, trained_on = [], 0
    for reference in tqdm(references, desc="Scoring classes", unit="view", leave=False):
        if (reference.classes >= 0).any():
            by_view.append(count_classes(classify(reference.camera).cpu(), reference.classes.cpu(), len(names)))
            trained_on += not reference.view.held_out
    if not by_view:
        raise UserError("no pixel of the scored views has a class; check the labels and the photos' masks.")
    return class_means(torch.stack(by_view).sum(dim=0), names, "pixels") | {
        "accuracy_by_view": float(torch.stack([view[0].sum() / view[1].sum() for view in by_view]).mean()),
        "miou_top7_by_view": float(torch.stack([_commonest_iou(*view) for view in by_view]).mean()),
        "labelled_views": len(by_view),
        "labelled_views_trained_on": trained_on,
    }


def class_means(counts: Tensor, names: Sequence[str], unit: str) -> dict[str, Any]:
    right, true, predicted = counts
    ious, accuracies, occurs = right / (true + predicted - right), right / true, true > 0
    return {
        "miou": float(ious[occurs].mean()),
        "accuracy": float(right.sum() / true.sum()),
        "class_accuracy": float(accuracies[occurs].mean()),
        "classes": [
            {"name": name, "iou": float(ious[n]), "accuracy": float(accuracies[n]), unit: int(true[n])}
            for n, name in enumerate(names)
            if occurs[n]
        ],
    }


def count_classes(predicted: Tensor, true: Tensor, classes: int) -> Tensor:
    """float64 [3, classes]: the pixels or points that are rightly, truly and said to be of each class."""
    predicted, true = predicted[true >= 0], true[true >= 0]
    groups = true[predicted == true], true, predicted[predicted >= 0]
    return torch.stack([group.bincount(minlength=classes) for group in groups]).double()


def _commonest_iou(right: Tensor, true: Tensor, predicted: Tensor) -> Tensor:
    commonest = (true + predicted).argsort(descending=True, stable=True)[:COMMONEST]
    return (right / (true + predicted - right))[commonest].nanmean()
