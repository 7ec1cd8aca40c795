"""Targets that are already on disk: which file belongs to which view, and what is missing."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from scene.capture import Capture, View
from scene.file_finder import FileFinder
from scene.tabletop import FEATURE_FOLDER, INSTANCE_FOLDER
from teachers.file_formats import (
    LANGSPLAT_EMBEDDINGS,
    LANGSPLAT_IDS,
    ORIGINAL_SUFFIX,
    has_channels_last,
    has_langsplat_mask,
    read_dense,
    read_instance_masks,
    read_langsplat,
    read_langsplat_masks,
    read_sam,
)
from teachers.settings import FILE_MODELS, Identity, TeacherSettings
from teachers.targets import Loader, MaskLoader, Masks, Target
from utils.user_error import UserError

USUAL_FOLDERS = {
    "synthetic": FEATURE_FOLDER,
    "lseg": "rgb_feature_langseg",
    "sam_files": "sam_embeddings",
    "langsplat": "language_features",
}
SUFFIXES = {
    "synthetic": (".npy",),
    "lseg": (ORIGINAL_SUFFIX,),
    "sam_files": (ORIGINAL_SUFFIX,),
    "langsplat": (LANGSPLAT_IDS,),
    "files": (".npy", ".pt", ORIGINAL_SUFFIX),
}

Reader = Callable[[Path, View], Target]


def open_files(
    name: str, settings: TeacherSettings, capture: Capture, views: list[View]
) -> tuple[Identity, Path, dict[str, Loader], dict[str, MaskLoader]]:
    """The teacher's identity, its folder, and loaders for each of `views` that has a file. One file is read."""
    folder = _locate(name, settings.path, capture.root)
    files = _match(folder, capture.views, SUFFIXES[name])
    wanted = " or ".join(f"<photo>{suffix}" for suffix in SUFFIXES[name])
    if name == "langsplat":
        wanted += f" that holds a mask, with its <photo>{LANGSPLAT_EMBEDDINGS},"
        paired = ((view.name, files[view.name]) for view in views if view.name in files)
        files = {
            view: file
            for view, file in paired
            if _embeddings_file(file).is_file() and has_langsplat_mask(file, settings.level)
        }
    _report_missing(folder, views, files, wanted)

    views = [view for view in views if view.name in files]
    first = files[views[0].name]
    read = _reader(name, settings, first, views[0])
    channels = read(first, views[0]).channels
    identity: Identity = {"name": name, "channels": channels}
    if model := settings.model or FILE_MODELS.get(name):
        identity["model"] = model
    if settings.level is not None:
        identity["level"] = settings.level

    def load(view: View) -> Target:
        target = read(files[view.name], view)
        if target.channels != channels:
            raise UserError(
                f"'{files[view.name]}' has {target.channels} channels, but '{first.name}' has {channels}; "
                "keep one teacher's files in a folder."
            )
        return target

    def load_masks(view: View) -> Masks:
        file = files[view.name]
        if name == "langsplat":
            return read_langsplat_masks(file, _embeddings_file(file), view)
        return read_instance_masks(capture.root / INSTANCE_FOLDER / file.name, load(view), view)

    has_masks = name == "langsplat" or (name == "synthetic" and (capture.root / INSTANCE_FOLDER).is_dir())
    mask_loaders: dict[str, MaskLoader] = {view.name: partial(load_masks, view) for view in views if has_masks}
    return identity, folder, {view.name: partial(load, view) for view in views}, mask_loaders


def _locate(name: str, path: str | None, root: Path) -> Path:
    if path is not None:
        for folder in (Path(path).expanduser(), root / path):
            if folder.is_dir():
                return folder
        raise UserError(f"teacher.path is '{path}', which is not a folder here or in '{root}'. Check its name.")
    if (folder := root / USUAL_FOLDERS[name]).is_dir():
        return folder
    if name == "synthetic":
        raise UserError(f"teacher=synthetic is for the built-in scene, not '{root}'; choose teacher=regions.")
    raise UserError(f"teacher={name} reads '{folder}', which is not there; give its folder as teacher.path=DIR.")


def _match(folder: Path, views: list[View], suffixes: tuple[str, ...]) -> dict[str, Path]:
    """Each view's file, by view name. Tools differ in how much of a photo's name they keep, so the fullest wins."""
    finder = FileFinder(folder)
    owners: dict[Path, str] = {}
    for name in dict.fromkeys(view.photo_name for view in views):
        photo = PurePosixPath(name)
        stems = (photo, photo.with_suffix(""), photo.name, photo.stem, photo.name.partition(".")[0])
        file = next(filter(None, (finder.find(f"{stem}{suffix}") for stem in stems for suffix in suffixes)), None)
        if file is not None and owners.setdefault(file, name) != name:
            raise UserError(
                f"'{file}' could belong to photo '{owners[file]}' or '{name}'; name each file after its "
                f"photo's whole name, with its subfolder: '{name}{suffixes[0]}'."
            )
    files = {name: file for file, name in owners.items()}
    return {view.name: files[view.photo_name] for view in views if view.photo_name in files}


def _report_missing(folder: Path, views: list[View], files: dict[str, Path], wanted: str) -> None:
    missing = [view for view in views if view.name not in files]
    if not missing:
        return
    names = ", ".join(f"'{view.name}'" for view in missing[:5]) + ", ..." * (len(missing) > 5)
    problem = f"'{folder}' has no {wanted} for {len(missing):,} of {len(views):,} photos ({names})"
    if 2 * sum(not view.held_out for view in missing) > sum(not view.held_out for view in views):
        raise UserError(f"{problem}. Add them, or choose the right teacher and teacher.path.")
    print(f"warning: {problem}; they give colour only", file=sys.stderr)


def _reader(name: str, settings: TeacherSettings, first_file: Path, first_view: View) -> Reader:
    if name == "langsplat":
        return lambda file, view: read_langsplat(file, _embeddings_file(file), view, settings.level)
    if name == "sam_files":
        return read_sam
    if name == "files" and settings.channels_last is None:
        return partial(read_dense, channels_last=has_channels_last(first_file, first_view))
    return partial(read_dense, channels_last=bool(settings.channels_last))


def _embeddings_file(ids_file: Path) -> Path:
    return ids_file.with_name(ids_file.name[: -len(LANGSPLAT_IDS)] + LANGSPLAT_EMBEDDINGS)
