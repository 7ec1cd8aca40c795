"""Scoring a run on a scan's points: classes as OpenGaussian does (Wu et al., 2024), and instances as ScanNet does."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apps.evaluation.class_scores import class_means, count_classes
from apps.evaluation.rooms.box_file import LabelledBox, Room
from apps.evaluation.rooms.box_iou import box_around
from apps.evaluation.rooms.detection import match, scannet_average_precision
from apps.evaluation.rooms.scan_files import Scan
from gaussian_model.model import GaussianModel
from semantics.index import SceneIndex
from semantics.objects.catalog import SceneObject
from semantics.select import label
from utils.nearest_neighbours import neighbours
from utils.user_error import UserError

CLASSES = {  # by NYU40 id
    **dict(enumerate(("wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf"), 1)),
    **{11: "picture", 12: "counter", 14: "desk", 16: "curtain", 24: "refrigerator", 28: "shower curtain"},
    **{33: "toilet", 34: "sink", 36: "bathtub"},
}
CLASS_SETS = (tuple(CLASSES), (*range(1, 11), 12, 14, 16, 33, 34), (1, 2, *range(4, 11), 33))  # of 19, 15 and 10
OTHER_FURNITURE = 39  # ScanNet's 18th class of instances, for which no phrase asks
STRUCTURE = ("wall", "floor", "ceiling")  # which have no instances
LEAST_OPACITY = 0.1  # OpenGaussian's
LEAST_POINTS = 100  # of an instance, labelled or found
AP_IOUS = {
    "instance_ap": [percent / 100 for percent in range(50, 95, 5)],
    "instance_ap_50": [0.5],
    "instance_ap_25": [0.25],
}
NEAR_METRES = 0.1


def nearest_gaussians(model: GaussianModel, scan: Scan) -> tuple[Tensor, float]:
    """int64 [V]: the row that answers for each point; and the fraction of the points that have it near."""
    rows = ((model.opacity_logits.sigmoid() >= LEAST_OPACITY) & model.means.isfinite().all(dim=1)).nonzero()[:, 0]
    if not len(rows):
        raise UserError(f"the model has no Gaussian with an opacity of {LEAST_OPACITY}; train it for longer.")
    distances, nearest = neighbours(model.means[rows].cpu(), torch.from_numpy(scan.points - model.origin), 1)
    return rows[nearest[:, 0].to(rows.device)], float((distances < NEAR_METRES).double().mean())


def score_points(
    index: SceneIndex, scan: Scan, rows: Tensor, names: Sequence[str], protocol: str, threshold: float
) -> dict[str, Any]:
    """Of the scan's own `names`, or without any, of the 19 classes; and of each set of classes, if it has those."""

    def score(phrases: Sequence[str], true: np.ndarray) -> dict[str, Any]:
        if protocol == "query":
            found = label(index, phrases, threshold)[rows]
        else:
            found = index.field.cosines(index.field.embed(phrases), index.field.features[rows]).argmax(dim=1)
        return class_means(count_classes(found.cpu(), torch.from_numpy(true), len(phrases)), phrases, "points")

    result: dict[str, Any] = {}
    for ids in CLASS_SETS if scan.classes is not None else ():
        true = np.array([ids.index(each) if each in ids else -1 for each in range(256)])[scan.classes]
        if (true >= 0).any():
            scores = score([CLASSES[each] for each in ids], true)
            result = scores | result | {f"{key}_{len(ids)}": scores[key] for key in ("miou", "class_accuracy")}
    if names:
        numbers = [names.index(name) if name in names else -1 for name in scan.names]
        result |= score(names, np.array([*numbers, -1])[scan.instances])
    if not result:
        raise UserError("no point of the scan has one of ScanNet's 19 classes. Give its aggregation.json too.")
    return result


def with_class_names(scan: Scan) -> Scan:
    """Each instance is named by its commonest class, or has an empty name where that is none of the 19."""
    assert scan.classes is not None
    ids = [int(np.bincount(scan.classes[scan.instances == each]).argmax()) for each in range(len(scan.names))]
    return replace(scan, names=[CLASSES.get(each, "") for each in ids])


def room_of(scan: Scan, names: Sequence[str]) -> Room:
    """The boxes along the room's axes about the instances of those names, as VoteNet's are (Qi et al., 2019)."""
    points, axes = torch.from_numpy(scan.points), torch.from_numpy(scan.axes)
    boxes = [
        LabelledBox(f"{name} {number}", name, box_around(points[scan.instances == number], axes))
        for number, name in enumerate(scan.names)
        if name in names
    ]
    return Room(boxes, axes=axes)


def score_instances(scan: Scan, rows: Tensor, instances: Mapping[str, Sequence[SceneObject]]) -> dict[str, Any]:
    """`instances` are the answers to the names that count, best first. Points of other names are void."""
    owners, count = scan.instances + 1, len(scan.names) + 1
    sizes, names = np.bincount(owners, minlength=count), np.array(["", *scan.names])
    is_void = ~np.isin(names, list(instances))[owners]
    if scan.classes is not None:
        is_void &= scan.classes != OTHER_FURNITURE
    scores: dict[str, list[float]] = {key: [] for key in AP_IOUS}
    for name, things in instances.items():
        is_wanted = (names == name) & (sizes >= LEAST_POINTS)
        masks = [mask for thing in things if (mask := thing.rows[rows].cpu().numpy()).sum() >= LEAST_POINTS]
        shared = np.array([np.bincount(owners[mask], minlength=count) for mask in masks]).reshape(-1, count)
        ious = (shared / (shared.sum(axis=1, keepdims=True) + sizes - shared))[:, names == name]
        is_ignored = is_void | ((names == name) & ~is_wanted)[owners]
        ignored = np.array([is_ignored[mask].mean() for mask in masks])
        for key, least_ious in AP_IOUS.items() if is_wanted.any() else ():
            verdicts = (match(ious, least, is_wanted[names == name], ignored > least) for least in least_ious)
            scores[key] += [scannet_average_precision(each, int(is_wanted.sum())) for each in verdicts]
    return {key: fmean(values) if values else None for key, values in scores.items()}
