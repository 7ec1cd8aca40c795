"""The capture that a run from a video or bare photos was trained on. The run lives in the frame of those poses."""

from pathlib import Path

from scene.formats.colmap import read_colmap
from scene.prepare.cached_capture import cached_capture, is_solved, locked, writing
from scene.prepare.gather_masks import copy_masks, mask_files
from scene.prepare.gather_photos import copy_photos
from scene.prepare.settings import PrepareSettings
from scene.prepare.solved_model import (
    KEPT_FOLDER,
    MODEL_FILES,
    MODEL_FOLDER,
    POSE_FILES,
    SOURCE_FILE,
    captures_folder,
    copy_model,
)
from scene.prepare.source import Source, files_digest
from scene.prepare.stage import stage
from scene.video import ChosenFrame, cut_frames, write_frames
from utils.user_error import UserError


def copy_for_run(source: Source, run: Path) -> Path | None:
    """From the cache, or made again from the source and the run's own model. None if the run has no poses for it."""
    kept = run / KEPT_FOLDER
    if not (kept / SOURCE_FILE).is_file():
        return _solved_until_0_2(source)
    digest = (kept / SOURCE_FILE).read_text(errors="replace").strip()
    if digest != source.digest and digest != source.digest_until_0_2:
        return None
    masks = mask_files(source)
    if digest == source.digest:
        shared = next(filter(is_solved, [cached_capture(source, masks)]), None)
    else:
        shared = _solved_until_0_2(source)
    if shared and _digest(shared / MODEL_FOLDER, POSE_FILES) == _digest(kept, POSE_FILES):
        return shared
    capture = cached_capture(source, masks, _digest(kept, MODEL_FILES))
    if is_solved(capture):
        return capture
    with locked(capture):
        if not is_solved(capture):
            with writing(capture):
                _gather_again(source, kept, capture / "images")
                copy_masks(source, capture)
                copy_model(kept, capture / MODEL_FOLDER)
    return capture


def no_poses_for(source: Source, run: Path) -> UserError:
    if (run / KEPT_FOLDER / SOURCE_FILE).is_file():
        return UserError(f"run '{run}' was trained on another video or other photos than '{source.path}'. Give those.")
    return UserError(
        f"run '{run}' keeps no poses for '{source.path}', and '{captures_folder()}' has none from version 0.2. Give "
        "the unchanged source, and set FEATURE3DGS_CACHE to the cache that training used."
    )


def is_until_0_2(capture: Path) -> bool:
    """Such a capture has no masks of its own."""
    return "-" not in capture.parent.name


def _solved_until_0_2(source: Source) -> Path | None:
    """Only the runs of that time use it, as its poses may be stretched or blind to masks."""
    models = (captures_folder() / source.digest_until_0_2).glob("[!.]*/sparse")
    return min((model.parent for model in models), key=lambda path: (path.name != source.name, path), default=None)


def _digest(model: Path, files: tuple[str, ...]) -> str:
    return files_digest({name: model / name for name in files})


def _gather_again(source: Source, model: Path, images: Path) -> None:
    names = [shot.name for shot in read_colmap([model]).shots]
    if not source.is_video:
        copy_photos(source, images, PrepareSettings.max_size)
        return
    with stage(f"Cutting the run's {len(names):,} frames again"):
        write_frames(cut_frames(source.path, map(ChosenFrame.number_in, names), PrepareSettings.max_size), images)
