"""From settings to a capture."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from scene.capture import Capture
from scene.cut_panoramas import cut_panoramas
from scene.file_finder import USUAL_PHOTO_FOLDERS
from scene.formats.detect import NoPosesError, read_reconstruction
from scene.formats.reconstruction import Reconstruction
from scene.make_views import make_views
from scene.pose_check import pose_warning
from scene.prepare.solved_model import is_cached, read_warnings
from scene.prepare.source import Source
from scene.settings import SceneSettings
from scene.stray_cameras import without_stray_cameras
from utils.user_error import UserError, reading

DATA_FOLDER = Path("data")


def open_scene(
    settings: SceneSettings,
    device: torch.device | None = None,
    run: Path | None = None,
    may_solve: bool = True,
    before_solving: Callable[[], None] | None = None,
) -> Capture:
    """Open the capture at `path`; else the named scene, downloaded if need be; else the built-in scene.

    A video or a folder of bare photos takes the poses of `run`, if that was trained on it. Otherwise its poses are
    solved on first use, on `device`; or it is refused, if a run is given and not `may_solve`.
    """
    path, notes, source_path = _locate(settings), [], None
    with reading(path):
        if settings.name and settings.images in USUAL_PHOTO_FOLDERS and not (path / settings.images).exists():
            # The user's own copy of a named scene need not have the public archive's folders.
            notes.append(f"this copy has no {settings.images}/")
            settings = replace(settings, images=None)
        try:
            root, reconstruction = read_reconstruction(path, settings.images)
        except NoPosesError:
            source = Source(path, settings.images, settings.masks)
            root, settings = _solved(source, settings, device, run, may_solve, before_solving)
            root, reconstruction = read_reconstruction(root, None)
            source_path = source.path
            notes.append(f"poses were solved from {source.path}")
        reconstruction.notes[:0] = notes
        reconstruction.warnings += read_warnings(reconstruction.source)
        return replace(_capture_of(root, reconstruction, settings), source=source_path)


def _locate(settings: SceneSettings) -> Path:
    if settings.path is not None:
        return Path(settings.path).expanduser()
    if settings.name is None:
        from scene.tabletop import ensure_tabletop

        return ensure_tabletop()
    folder = DATA_FOLDER / settings.name
    if not (folder.is_dir() and any(folder.iterdir())):
        if settings.url is None:
            raise UserError(f"scene '{settings.name}' is not in '{folder}'. Put it there, or give scene.path=DIR.")
        from scene.download import download_scene

        download_scene(settings.url, folder)
    return folder


def _solved(
    source: Source,
    settings: SceneSettings,
    device: torch.device | None,
    run: Path | None,
    may_solve: bool,
    before_solving: Callable[[], None] | None,
) -> tuple[Path, SceneSettings]:
    """The source's capture in the cache, and the settings to read that with."""
    from scene.prepare.copy_for_run import copy_for_run, is_until_0_2, no_poses_for
    from scene.prepare.solved_copy import solved_copy

    root = copy_for_run(source, run) if run else None
    if root is None and run and not may_solve:
        raise no_poses_for(source, run)
    root = root or solved_copy(source, device, before_solving)
    masks = settings.masks if settings.masks == "none" or is_until_0_2(root) else "auto"
    return root, replace(settings, images=None, masks=masks)


def _capture_of(root: Path, reconstruction: Reconstruction, settings: SceneSettings) -> Capture:
    views = make_views(root, reconstruction, settings)

    points, colors, warnings = reconstruction.points, reconstruction.point_colors, reconstruction.warnings
    if not (np.abs(points) < 1e30).all():
        finite = (np.abs(points) < 1e30).all(axis=1)
        warnings.append(f"{len(points) - finite.sum():,} points are not finite and were skipped")
        points, colors = points[finite], colors[finite]
    views = cut_panoramas(without_stray_cameras(views, points, warnings), reconstruction.notes)
    if warning := pose_warning(views, points):
        warnings.append(warning)
    return Capture(
        root,
        views,
        torch.from_numpy(points),
        torch.from_numpy(colors),
        views[0].recipe.background,
        tuple(reconstruction.notes),
        tuple(warnings),
        reconstruction.up,
        reconstruction.focal_is_guess,
        is_cached(root),
        reconstruction.is_metric,
    )
