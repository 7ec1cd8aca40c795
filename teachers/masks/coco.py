"""COCO's instance annotations (Lin et al., 2014): polygons, run lengths and compressed run lengths.

A file may also be for one photo and list no images, as those of SA-1B, SAM's amg.py and Grounded SAM 2 are.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from scene.limits import MAX_PHOTO_SIDE_PX
from teachers.masks.named_masks import MaskReader, NamedMasks, check_count, sampled
from utils.json_file import read_json, whole_number
from utils.polygons import read_polygons
from utils.user_error import UserError

_SUBPIXELS = 5  # OpenCV fills every pixel that an edge touches, so polygons are drawn larger


def open_coco(file: Path) -> dict[str, MaskReader]:
    """A reader for each photo that has a mask, by its name in the file."""
    content = read_json(file)
    with _explained(file, ""):
        if not isinstance(content, dict):
            if any("image_id" in each for each in content):
                raise ValueError("it is a bare list, which does not say whose masks it holds")
            content = {"annotations": content}
        categories = {str(each["id"]): each.get("name") for each in content.get("categories") or []}
        images = {str(each["id"]): each for each in content.get("images") or []}
        only = content.get("image") or {"file_name": content.get("image_path") or file.name}
        only = {"width": content.get("img_width"), "height": content.get("img_height")} | only
        annotations = defaultdict(list)
        for each in content["annotations"]:
            if any(each.get("segmentation") or ()):
                name = each.get("class_name") or categories.get(str(each.get("category_id")))
                annotations[str(each["image_id"]) if images else ""].append((each["segmentation"], name))
        if content["annotations"] and not annotations:
            raise ValueError("no annotation has a 'segmentation', as with boxes alone or COCO's panoptic layout")
        readers: dict[str, MaskReader] = {}
        for key, listed in annotations.items():
            if images and key not in images:
                raise ValueError(f"an annotation has the image_id {key}, which no image has")
            image = images.get(key, only)
            photo = str((image.get("extra") or {}).get("name") or image["file_name"])  # Roboflow renames its photos
            check_count(len(listed), f"'{file}' has")
            if photo in readers:
                raise ValueError(f"two of its images are '{photo}'")
            readers[photo] = partial(_read, file, photo, image, listed)
    return readers


def _read(file: Path, photo: str, image: dict[str, Any], listed: list[tuple[Any, object]]) -> NamedMasks:
    with _explained(file, f"for '{photo}', "):
        sizes = [outline["size"] for outline, _ in listed if isinstance(outline, dict)]
        size = _size(*((image["height"], image["width"]) if image.get("height") or not sizes else sizes[0]))
        rows, columns = sampled(*size)
        shape = len(rows), len(columns)
        masks = [_runs(each, shape) if isinstance(each, dict) else _polygons(each, size, shape) for each, _ in listed]
    return NamedMasks.of(torch.from_numpy(np.stack(masks)), [name for _, name in listed])


def _size(*sides: Any) -> tuple[int, int]:
    height, width = (whole_number(float(side or 0)) or 0 for side in sides)
    if not 0 < min(height, width) <= max(height, width) <= MAX_PHOTO_SIDE_PX:
        raise ValueError(f"the size is {sides[1]} x {sides[0]}")
    return height, width


def _runs(encoded: dict[str, Any], shape: tuple[int, int]) -> np.ndarray:
    """They go down the columns, and start outside the mask."""
    (height, width), counts = _size(*encoded["size"]), encoded["counts"]
    lengths = np.array(_decompressed(counts) if isinstance(counts, str) else counts, np.int64)
    if lengths.sum() != height * width or (lengths < 0).any():
        raise ValueError(f"run lengths add up to {lengths.sum():,} pixels, not to {width} x {height}")
    if abs(np.log(height * shape[1] / (width * shape[0]))) > 0.05:
        raise ValueError(f"a mask is {width} x {height}, which is not its image's shape")
    rows, columns = ((2 * np.arange(n) + 1) * side // (2 * n) for n, side in zip(shape, (height, width), strict=True))
    return (np.searchsorted(lengths.cumsum(), columns[:, None] * height + rows, side="right") % 2 == 1).T


def _decompressed(text: str) -> list[int]:
    """A character holds 5 bits of a signed number, and one that says if more follow."""
    lengths: list[int] = []
    number = shift = 0
    for character in text:
        if not 0 <= (bits := ord(character) - 48) < 64 or shift > 60:
            raise ValueError(f"compressed run lengths hold {character!r}")
        number, shift = number | (bits & 31) << shift, shift + 5
        if bits < 32:
            number -= (bits >= 16) << shift
            lengths.append(number + lengths[-2] if len(lengths) > 2 else number)  # later ones are differences
            number = shift = 0
    return lengths


def _polygons(outline: Any, size: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """The picture's corner is at 0."""
    canvas = np.zeros((_SUBPIXELS * shape[0], _SUBPIXELS * shape[1]), np.uint8)
    for polygon in read_polygons(outline):  # one call for all would leave their overlaps empty
        cv2.fillPoly(canvas, [np.floor(polygon * canvas.shape[::-1] / size[::-1]).astype(np.int32)], 1)
    return canvas[_SUBPIXELS // 2 :: _SUBPIXELS, _SUBPIXELS // 2 :: _SUBPIXELS] > 0


@contextmanager
def _explained(file: Path, where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(
            f"'{file}' is not COCO's JSON of instances: {where}{reason}. Mend it, or export it again with images, "
            "annotations and their masks."
        ) from error
