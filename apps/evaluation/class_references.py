"""The true class of each pixel: from class images, or as the teacher labels its own features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from apps.evaluation.class_images import class_files, read_class_ids
from apps.evaluation.class_names import ClassNames, check_counted_from_zero
from apps.evaluation.labels import label_camera, photo_under
from rasterizer import Camera
from runs.run import Run, RunCamera
from scene.capture import View
from teachers.target_set import TargetSet
from utils.listed import listed
from utils.user_error import UserError

_USUALLY_UNLABELLED = (0, 255, 65_535)


@dataclass(frozen=True)
class Reference:
    view: RunCamera
    camera: Camera  # at the size of `classes`
    classes: Tensor  # int64 [H, W]: an index into the class names, or -1 where the pixel does not count


def image_references(
    run: Run, folder: Path, names: ClassNames, photos: Mapping[str, View], notes: list[str]
) -> tuple[list[str], Iterator[Reference]]:
    """The classes that occur in the held-out views' images, or in all images if there are none; and those images."""
    files = class_files(folder, run.cameras)
    files = [(view, file) for view, file in files if view.held_out] or files
    ids = sorted({int(number) for _, file in files for number in np.unique(read_class_ids(file))})
    check_counted_from_zero(names, [number for number in ids if number not in _USUALLY_UNLABELLED])
    classes = list(dict.fromkeys(name for number in ids if (name := names.get(number))))
    if not classes:
        raise UserError(f"none of the ids in '{folder}' has a name: {listed(ids)}. Give classes=FILE with theirs.")
    if unnamed := [number for number in ids if number not in names and number not in _USUALLY_UNLABELLED]:
        notes.append(f"Pixels of these class ids have no name, and do not count: {listed(unnamed)}.")
    index_of = torch.full((ids[-1] + 1,), -1)
    for number in ids:
        if name := names.get(number):
            index_of[number] = classes.index(name)

    def read(view: RunCamera, file: Path) -> Reference:
        stored = torch.from_numpy(read_class_ids(file))
        photo = photo_under(stored.numpy(), photos.get(view.name))
        seen, valid = photo.undistort_map(stored) if photo else (stored, None)
        return Reference(view, label_camera(view, seen.numpy(), file.name), _within(index_of[seen], valid))

    return classes, (read(view, file) for view, file in files)


def teacher_references(
    run: Run, photos: Mapping[str, View], targets: TargetSet, embeddings: Tensor
) -> Iterator[Reference]:
    """Each cell of a target takes the class whose embedding, of [P, C], is nearest."""
    for view in run.cameras:
        if view.name in photos and targets.has(photos[view.name]):
            target = targets.load(photos[view.name]).to(embeddings.device).dense()
            cells = torch.stack([(row.float() @ embeddings.T).argmax(dim=1) for row in target.values])
            size = view.camera.height, view.camera.width
            pixels = functional.interpolate(
                _within(cells, target.valid)[None, None].float(), size, mode="nearest-exact"
            )
            yield Reference(view, view.camera, pixels[0, 0].long())


def _within(classes: Tensor, valid: Tensor | None) -> Tensor:
    return classes if valid is None else classes.masked_fill(~valid, -1)
