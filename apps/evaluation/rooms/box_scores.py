"""Scoring instances, and the list of things, against labelled boxes."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from apps.evaluation.rooms.box_file import Room
from apps.evaluation.rooms.box_iou import box_around, box_ious
from apps.evaluation.rooms.detection import LEFT_OUT, RIGHT, match, voc_average_precision
from semantics.objects.boxes import Box
from semantics.objects.catalog import SceneObject

LEAST_IOUS = {"25": 0.25, "50": 0.5}  # by the ending of their scores' names


def ious_in(room: Room, things: Sequence[SceneObject]) -> np.ndarray:
    """[K, T]. Where the labels lie along the room's axes, so does the box about the surface in each thing's own."""

    def box_of(thing: SceneObject) -> Box:
        box = Box(*(part.cpu() for part in (thing.box.center, thing.box.size, thing.box.rotation)))
        if room.axes is None:
            return box
        inside = ((thing.points - box.center) @ box.rotation).clamp(-box.size / 2, box.size / 2)
        low, high = inside.aminmax(dim=0)  # furniture's box also holds what was not seen of it
        inside = (inside - (low + high) / 2) * box.size / (high - low).clamp_min(1e-12)
        return box_around(box.center + inside @ box.rotation.T, room.axes)

    return box_ious([box_of(thing) for thing in things], [each.box for each in room.boxes])


def score_names(room: Room, instances: Mapping[str, Sequence[SceneObject]]) -> dict[str, Any]:
    """`instances` are the answers to each of the boxes' names, best first."""
    ious = {name: ious_in(room, found) for name, found in instances.items()}
    names = np.array([each.name for each in room.boxes])
    groups = {"box": np.ones(len(names), bool), "furniture": np.array([each.is_furniture for each in room.boxes])}

    def judge(name: str, group: np.ndarray, least_iou: float) -> tuple[np.ndarray, int]:
        fitting = np.array([name in (each.name, *each.other_names) for each in room.boxes])
        own, is_wanted = ious[name][:, fitting], (group & (names == name))[fitting]
        is_excused = (own.sum(axis=1) == 0) & (name in room.not_all_boxed)
        return match(own, least_iou, is_wanted, is_excused), int(is_wanted.sum())

    result: dict[str, Any] = {"labelled_boxes": len(names), "labelled_furniture": int(groups["furniture"].sum())}
    for prefix, group in groups.items():
        for ending, least_iou in LEAST_IOUS.items() if group.any() else ():
            judged = [judge(name, group, least_iou) for name in dict.fromkeys(names[group])]
            verdicts = np.concatenate([each for each, _ in judged])
            right, counted = int((verdicts == RIGHT).sum()), int((verdicts != LEFT_OUT).sum())
            result[f"{prefix}_recall_{ending}"] = right / int(group.sum())
            result[f"{prefix}_precision_{ending}"] = right / max(counted, 1)
            result[f"{prefix}_ap_{ending}"] = fmean(voc_average_precision(*each) for each in judged)
    result["names"] = []
    for name in instances:
        verdicts, wanted = judge(name, groups["box"], LEAST_IOUS["25"])
        counts = {"boxes": wanted, "right": int((verdicts == RIGHT).sum()), "instances": int((verdicts >= 0).sum())}
        best = {
            each.id: float(ious[name][:, n].max(initial=0)) for n, each in enumerate(room.boxes) if names[n] == name
        }
        result["names"].append({"name": name, **counts, "ious": best})
    return result


def score_things(room: Room, things: Sequence[SceneObject]) -> dict[str, Any]:
    """A thing stands for the box that it overlaps most, whatever its name."""
    ious = ious_in(room, things)
    listed: list[list[SceneObject]] = [[] for _ in room.boxes]
    for thing, row in zip(things, ious, strict=True):
        if row.max() > LEAST_IOUS["25"]:
            listed[row.argmax()].append(thing)
    pairs = list(zip(room.boxes, listed, strict=True))
    furniture = [bool(found) for each, found in pairs if each.is_furniture]
    return {
        "things": len(things),
        "things_held": fmean(map(bool, listed)),
        "things_held_furniture": fmean(furniture) if furniture else None,
        "things_per_box": len(things) / len(listed),
        "things_twice": fmean(len(found) > 1 for found in listed),
        "listed_as": {each.id: [thing.title for thing in found] for each, found in pairs},
    }
