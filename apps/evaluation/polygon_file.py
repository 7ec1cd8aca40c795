"""One photo's labels in LERF-OVS's JSON: a category, polygons and a box for each object."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from utils.json_file import read_json, whole_number
from utils.polygons import read_points, read_polygons
from utils.user_error import UserError

MOST_PIXELS = 2**27


def read_polygon_file(file: Path) -> tuple[str, list[tuple[str, np.ndarray, np.ndarray]]]:
    """The photo's name; and each category, with bool [H, W] maps of the union of its polygons and of its boxes."""
    frame, where = read_json(file), ""
    try:
        height, width = (_side(frame["info"], key) for key in ("height", "width"))
        if height * width > MOST_PIXELS:
            raise ValueError(f"its size is {width} x {height}")
        name = str(frame["info"].get("name") or file.stem)
        maps: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, height, width), np.uint8))
        for number, entry in enumerate(frame["objects"], 1):
            where = f"in object {number}, "
            category = str(entry["category"])
            where = f"in object {number}, '{category}', "
            _draw(entry, *maps[category])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, cv2.error) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UserError(f"'{file}' is not a LERF-OVS label: {where}{reason}. Mend it, or move it away.") from error
    return name, [(phrase, mask > 0, boxes > 0) for phrase, (mask, boxes) in maps.items()]


def _side(info: Any, key: str) -> int:
    side = whole_number(float(info[key]))
    if side is None or side < 1:
        raise ValueError(f"its {key} is {info[key]}")
    return side


def _draw(entry: Any, mask: np.ndarray, boxes: np.ndarray) -> None:
    polygons = read_polygons(entry["segmentation"])
    for polygon in polygons:  # one call for all would leave their overlaps empty
        cv2.fillPoly(mask, [polygon.astype(np.int32)], 1)
    corners = np.concatenate(polygons) if entry.get("bbox") is None else read_points(entry["bbox"]).reshape(2, 2)
    left, top = np.ceil(corners.min(axis=0).clip(0)).astype(int)
    right, bottom = corners.max(axis=0).clip(0).astype(int)
    boxes[top : bottom + 1, left : right + 1] = 1
