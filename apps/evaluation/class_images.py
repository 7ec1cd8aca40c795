"""Pictures of class ids, as Replica's renderings have them, paired with a run's views."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from apps.evaluation.labels import paired_views, visible_files
from runs.run import RunCamera
from utils.mask_file import read_picture
from utils.user_error import UserError

CLASS_FOLDER = "semantic_class"
_PREVIEW_PREFIX = "vis_"  # Semantic-NeRF keeps coloured copies beside the ids


def class_files(folder: Path, cameras: Sequence[RunCamera]) -> list[tuple[RunCamera, Path]]:
    """A file has its photo's name, or else its number: semantic_class_7.png goes with rgb_7.png or frame000007.jpg."""
    found = visible_files(folder, "**/*", ".png")
    files = {file.relative_to(folder).as_posix(): file for file in found if not file.name.startswith(_PREVIEW_PREFIX)}
    if not files:
        raise UserError(f"labels '{folder}' holds no PNG of class ids. Give the folder with one for each photo.")
    views = defaultdict(list)
    for named in cameras:
        for key in _keys(named.name):
            views[key].append(named)
    fitting = {name: next((views[key] for key in _keys(name) if key in views), []) for name in files}
    by_view: dict[str, tuple[RunCamera, Path]] = {}
    for name, view in paired_views(folder, fitting, cameras):
        if view.name in by_view:
            raise UserError(f"both '{by_view[view.name][1]}' and '{files[name]}' fit '{view.name}'; move one away.")
        by_view[view.name] = view, files[name]
    return list(by_view.values())


def read_class_ids(file: Path) -> np.ndarray:
    """int32 [H, W], from 8 or 16 bits of grey or from a palette's indices."""
    ids = np.atleast_3d(np.asarray(read_picture(file)))
    if ids.shape[2] >= 3 and (ids[..., :3] != ids[..., :1]).any():
        raise UserError(f"'{file}' holds colours, not class ids; store each pixel's id as a grey value.")
    return ids[..., 0].astype(np.int32)


def _keys(name: str) -> list[tuple[str, str | int]]:
    """What a file may have in common with its photo, the most telling first."""
    path = PurePosixPath(name)
    numbers = [("number", int(digits)) for digits in re.findall(r"\d+", path.stem)[-1:]]
    return [("path", str(path.with_suffix(""))), ("stem", path.stem), *numbers]
