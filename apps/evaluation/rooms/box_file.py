"""A room's labelled boxes, from boxes.json."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from semantics.objects.boxes import Box
from utils.json_file import read_json
from utils.user_error import UserError

BOXES_FILE = "boxes.json"


@dataclass(frozen=True)
class LabelledBox:
    id: str
    name: str
    box: Box
    other_names: tuple[str, ...] = ()
    is_furniture: bool = False


@dataclass(frozen=True)
class Room:
    boxes: list[LabelledBox]
    not_all_boxed: tuple[str, ...] = ()
    axes: torch.Tensor | None = None  # float64 [3, 3], as columns, if every box lies along them


def read_boxes(file: Path) -> Room:
    content, where = read_json(file), ""
    try:
        up = _numbers(content, "up", 3)
        x_axis = _numbers(content, "x_axis", 3)
        y_axis = np.cross(up, x_axis)
        if not y_axis.any():
            raise ValueError("up and x_axis do not span a plane")
        axes = np.stack([axis / np.linalg.norm(axis) for axis in (np.cross(y_axis, up), y_axis, up)], axis=1)
        not_all_boxed, boxes = _names(content, "not_all_boxed"), dict[str, LabelledBox]()
        for number, entry in enumerate(content["boxes"], 1):
            where = f"in box {number}, "
            box = _labelled_box(entry, number, axes)
            if boxes.setdefault(box.id, box) is not box:
                raise ValueError(f"the id '{box.id}' is used again")
        if not boxes:
            raise ValueError("it has no boxes")
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"'{file}' is not a file of boxes: {where}{reason}. See labels/README.md.") from error
    return Room(list(boxes.values()), not_all_boxed)


def plain_name(name: Any) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"the name {name!r} is not a phrase")
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def _labelled_box(entry: Any, number: int, axes: np.ndarray) -> LabelledBox:
    center, size = _numbers(entry, "center", 3), _numbers(entry, "size", 3)
    (yaw,), is_furniture = _numbers({"yaw": 0} | entry, "yaw", 1), entry.get("furniture", False)
    if size.min() <= 0:
        raise ValueError(f"size is {entry['size']}, not three lengths above 0")
    if abs(yaw) > 2 * np.pi:
        raise ValueError(f"yaw is {yaw:g}, which is not in radians")
    if is_furniture not in (True, False):
        raise ValueError(f"furniture is {is_furniture!r}, not true or false")
    rotation = axes @ np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    box, name = Box(*map(torch.from_numpy, (center, size, rotation))), plain_name(entry["name"])
    return LabelledBox(str(entry.get("id", number)), name, box, _names(entry, "other_names"), bool(is_furniture))


def _numbers(entry: Any, key: str, count: int) -> np.ndarray:
    values = np.array(entry[key], np.float64).ravel()
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(f"{key} is {entry[key]}, not {count} finite number{'s' * (count > 1)}")
    return values


def _names(entry: Any, key: str) -> tuple[str, ...]:
    if not isinstance(names := entry.get(key) or [], list):
        raise ValueError(f"{key} is {names!r}, not a list")
    return tuple(map(plain_name, names))
