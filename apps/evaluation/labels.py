"""Reading LERF-OVS and LERF-Mask labels, and pairing them with a run's views."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from apps.asking.views import named_views
from apps.evaluation.polygon_file import read_polygon_file
from rasterizer import Camera
from runs.run import RunCamera
from scene.capture import View
from scene.panorama import Panorama, are_faces
from scene.photo_recipe import PhotoRecipe
from utils.listed import listed
from utils.mask_file import read_mask
from utils.thread_map import thread_map
from utils.user_error import UserError

_ASPECT_TOLERANCE = 0.03


@dataclass(frozen=True)
class Label:
    """One phrase in one view. Its maps cover the stored photo."""

    view: RunCamera
    phrase: str
    mask: np.ndarray  # bool [H, W]
    boxes: np.ndarray | None  # bool [H, W], true inside any of the phrase's boxes; LERF-OVS only


def read_labels(folder: Path, cameras: Sequence[RunCamera]) -> tuple[str, list[Label]]:
    """The format's name, and the labels of the views that the run has."""
    frames, masks = visible_files(folder, "*", ".json"), visible_files(folder, "*/**/*", ".png")
    by_view: dict[str, list[tuple[str, np.ndarray, np.ndarray | None]]] = defaultdict(list)
    is_ovs = bool(frames) and (not masks or frames[0].name.startswith("frame_"))
    for file in frames if is_ovs else []:
        name, objects = read_polygon_file(file)
        by_view[name] += objects
    for file, mask in [] if is_ovs else zip(masks, thread_map(read_mask, masks), strict=True):
        by_view[file.parent.relative_to(folder).as_posix()].append((file.stem, mask, None))
    if not any(by_view.values()):
        raise UserError(
            f"labels '{folder}' holds neither LERF-OVS's frame_*.json, LERF-Mask's <view>/<phrase>.png nor Replica's "
            "semantic_class/*.png. Give one scene's folder."
        )
    # The public LERF-Mask scenes have the masks of test_0.jpg in the folder 0.
    fitting = {name: named_views(cameras, name) or named_views(cameras, f"test_{name}") for name in by_view}
    views = paired_views(folder, fitting, cameras)
    labels = [
        Label(view, phrase, mask, boxes)
        for name, view in views
        for phrase, mask, boxes in by_view[name]
        if len(fitting[name]) == 1 or _shows_on_face(mask, view)
    ]
    return "LERF-OVS" if is_ovs else "LERF-Mask", labels


def visible_files(folder: Path, pattern: str, suffix: str) -> list[Path]:
    files = (file for file in folder.glob(pattern) if file.suffix.lower() == suffix and file.is_file())
    return sorted(file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts))


def paired_views(
    folder: Path, fitting: Mapping[str, Sequence[RunCamera]], cameras: Sequence[RunCamera]
) -> list[tuple[str, RunCamera]]:
    """Each labelled name with its one view, or a panorama's six, given those that fit it. Others get a warning."""
    for name, found in fitting.items():
        if len(found) > 1 and not are_faces([view.name for view in found]):
            raise UserError(
                f"the labels of '{name}' fit both '{found[0].name}' and '{found[1].name}'; use the whole name."
            )
    unknown = [name for name, found in fitting.items() if not found]
    if len(unknown) == len(fitting):
        example = f", such as '{cameras[0].name}'" if cameras else ""
        raise UserError(
            f"labels '{folder}' are for views such as '{unknown[0]}', which the run lacks. "
            f"Name them after its photos{example}."
        )
    if unknown:
        print(f"warning: the run lacks these labelled views, left out: {listed(unknown)}", file=sys.stderr)
    return [(name, view) for name, found in fitting.items() for view in found]


def photo_under(label: np.ndarray, photo: View | None) -> View | None:
    """The view whose stored photo the label [H, W] covers. None for one that is drawn on a face of a panorama."""
    return None if photo and photo.face and label.shape[0] == label.shape[1] else photo


def _shows_on_face(mask: np.ndarray, view: RunCamera) -> bool:
    lens = replace(
        Panorama.of_size(mask.shape[1], mask.shape[0], f"a label of '{view.name}'"), face=view.name.partition("/")[0]
    )
    return bool(PhotoRecipe(lens).apply_to_map(Path(), torch.from_numpy(mask))[0].any())


def label_camera(view: RunCamera, label: np.ndarray, name: str) -> Camera:
    """The view's camera at the size of a label [H, W]."""
    (height, width), camera = label.shape, view.camera
    if (width > height) != (camera.width > camera.height) and abs(width / height - 1) > _ASPECT_TOLERANCE:
        raise UserError(
            f"the label '{name}' of '{view.name}' is {width} x {height}, but the view is "
            f"{camera.width} x {camera.height}. It was probably drawn on a rotated photo; turn it back."
        )
    return camera.resized(width, height)
