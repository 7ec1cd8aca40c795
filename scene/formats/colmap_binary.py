"""COLMAP's cameras.bin, images.bin and points3D.bin.

images.bin holds every photo's own pose even where the model has rigs, so rigs.bin and frames.bin are not needed.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scene.distortion import COLMAP_MODELS
from scene.formats.reconstruction import ColmapImage
from scene.lens import Lens, unknown_model
from scene.limits import MAX_MODEL_BYTES, MAX_NAME_BYTES, MAX_POINTS, MAX_VIEWS, check_count, checked_size
from scene.panorama import Panorama
from utils.user_error import UserError

_EQUIRECTANGULAR_ID = 17
CAMERA = "<IiQQ"  # id, model, width, height; then its parameters
IMAGE = "<I7dI"  # id, quaternion, translation, camera; then its name, a count and that many keypoints
_KEYPOINT_BYTES = 24
POINT = np.dtype([("id", "<u8"), ("xyz", "<f8", 3), ("rgb", "u1", 3), ("error", "<f8"), ("track_length", "<u8")])
_TRACK_ENTRY_BYTES = 8


def read_cameras(path: Path) -> dict[int, Lens]:
    models = list(COLMAP_MODELS)
    lenses: dict[int, Lens] = {}
    with _records(path, struct.calcsize(CAMERA), MAX_VIEWS, "cameras") as (file, count, _):
        for _ in range(count):
            camera_id, model_id, width, height = _unpack(file, CAMERA)
            where = f"camera {camera_id} of '{path}'"
            if model_id == _EQUIRECTANGULAR_ID:
                _unpack(file, "<2d")  # its size again
                lenses[camera_id] = Panorama.of_size(width, height, where)
                continue
            if not 0 <= model_id < len(models):
                raise unknown_model(where, f"number {model_id}")
            parameters = _unpack(file, f"<{COLMAP_MODELS[models[model_id]].parameter_count}d")
            lenses[camera_id] = Lens.from_parameters(models[model_id], width, height, parameters, where)
    return lenses


def read_images(path: Path) -> list[ColmapImage]:
    images = []
    with _records(path, struct.calcsize(IMAGE), MAX_VIEWS, "photos") as (file, count, size):
        for _ in range(count):
            _, *pose, camera_id = _unpack(file, IMAGE)
            name_start = file.tell()
            name, terminator, _ = file.read(MAX_NAME_BYTES).partition(b"\0")
            file.seek(name_start + len(name) + 1)
            (keypoints,) = _unpack(file, "<Q")
            if not terminator or keypoints * _KEYPOINT_BYTES > size - file.tell():
                raise _damaged(path)
            file.seek(keypoints * _KEYPOINT_BYTES, os.SEEK_CUR)
            images.append(ColmapImage(name.decode("utf-8", "surrogateescape"), pose, camera_id))
    return images


def read_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with _records(path, POINT.itemsize, MAX_POINTS, "points") as (file, count, _):
        data = file.read()
        if len(data) == count * POINT.itemsize:  # no tracks, so the records are evenly spaced
            records = np.frombuffer(data, POINT)
        else:
            starts, end = _find_points(data, count)
            if end != len(data):
                raise _damaged(path)
            windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), POINT.itemsize)
            records = windows[starts].view(POINT)[:, 0]
    return records["xyz"].copy(), records["rgb"].copy()


def _find_points(data: bytes, count: int) -> tuple[list[int], int]:
    """Where each record starts, and where the last one ends."""
    fixed = POINT.itemsize
    read_track_length = struct.Struct(f"<{fixed - 8}xQ").unpack_from
    starts, offset = [], 0
    for _ in range(count):
        starts.append(offset)
        offset += fixed + _TRACK_ENTRY_BYTES * read_track_length(data, offset)[0]
    return starts, offset


@contextmanager
def _records(path: Path, least_bytes: int, limit: int, things: str) -> Iterator[tuple[BinaryIO, int, int]]:
    """Yield the file after its header, its count of records and its size; then check that all of it was read."""
    size = checked_size(path, MAX_MODEL_BYTES)
    with path.open("rb") as file:
        try:
            (count,) = _unpack(file, "<Q")
            if count * least_bytes > size - 8:
                raise _damaged(path, f"claims {count:,} {things} in {size:,} bytes")
            check_count(path, count, limit, things)
            yield file, count, size
        except (struct.error, OverflowError):
            raise _damaged(path) from None
        if file.tell() != size:
            raise _damaged(path, f"goes on after its {count:,} {things}")


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _damaged(path: Path, symptom: str = "does not end where its records do") -> UserError:
    return UserError(f"'{path}' {symptom}, so it is truncated or damaged. Copy it or export the model again.")
