"""A run along a camera path, as frames and a video."""

import shutil
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from rendering.frames import FramePainter
from rendering.pictures import save_png
from rendering.settings import PANELS, RenderSettings
from rendering.shots import SPLITS, frame_names, plan_shots
from rendering.video import write_video
from runs.cameras_file import read_cameras, write_cameras
from runs.run import Run, RunCamera
from utils.atomic_write import atomic_write
from utils.user_error import UserError

VIDEO_FILE = "video.mp4"
PATH_FILE = "path.json"
_PATH_FPS = 30
_SPLIT_FPS = 4


@torch.no_grad()
def render_sequence(run: Run, settings: RenderSettings) -> Path:
    """Write <panel>/<frame>.png, raw_<map>/<frame>.npy, path.json and video.mp4, and return their folder."""
    panels = _panels(run, settings)
    name, shots = plan_shots(run, settings)
    folder = Path(settings.output).expanduser() if settings.output else run.folder / "renders" / name
    _prepare_folder(folder, [*panels, *(f"raw_{kind}" for kind in settings.raw)])
    if "features" in settings.raw:
        _check_room_for_features(folder, run, shots)
    write_cameras(folder / PATH_FILE, shots)

    painter = FramePainter(run, [shot.camera for shot in shots], panels, settings.raw)
    first = shots[0].camera
    fps = settings.fps or (_SPLIT_FPS if settings.path in SPLITS else _PATH_FPS)
    with (
        write_video(folder / VIDEO_FILE, first.width * len(panels), first.height, fps) as append,
        ThreadPoolExecutor(len(panels) + 1) as writers,
    ):
        writing: list[Future[None]] = []
        for shot in tqdm(shots, desc=f"Rendering {name}", unit="frame"):
            pictures, maps = painter.paint(shot.camera)
            _finish(writing)  # the previous frame was written meanwhile
            writing = [writers.submit(append, np.hstack(list(pictures.values())))]
            for panel, picture in pictures.items():
                writing.append(writers.submit(save_png, _frame_path(folder, panel, shot.name), picture))
            for kind, values in maps.items():
                writing.append(writers.submit(_save_npy, _frame_path(folder, f"raw_{kind}", shot.name), values))
        _finish(writing)
    return folder


def _panels(run: Run, settings: RenderSettings) -> list[str]:
    if run.model.features is not None:
        return list(dict.fromkeys(settings.panels or PANELS))
    for key, asked in (("panels", settings.panels or []), ("raw", settings.raw)):
        if "features" in asked:
            raise UserError(f"{key} asks for features, but run '{run.folder}' has none. Train it with a teacher.")
    return list(dict.fromkeys(settings.panels or ["rgb", "depth"]))


def _frame_path(folder: Path, subfolder: str, name: str) -> Path:
    return folder / subfolder / f"{name}.{'png' if subfolder in PANELS else 'npy'}"


def _prepare_folder(folder: Path, subfolders: Sequence[str]) -> None:
    """Create it, and remove the frames of an earlier render, lest a longer path's tail be taken for this one's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / PATH_FILE).is_file():
            for name in frame_names([shot.name for shot in read_cameras(folder / PATH_FILE)]):
                for subfolder in subfolders:
                    _frame_path(folder, subfolder, name).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write in '{folder}': {error.strerror}. Choose another with output=DIR.") from error


def _check_room_for_features(folder: Path, run: Run, shots: Sequence[RunCamera]) -> None:
    assert run.model.features is not None
    channels = run.model.decode(run.model.features[:0]).shape[1]
    needed = sum(2 * channels * shot.camera.width * shot.camera.height for shot in shots)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"raw features need {needed / 1e9:.1f} GB, but '{folder}' has {free / 1e9:.1f} GB free. "
            "Raise downscale, or render fewer frames."
        )


def _save_npy(path: Path, values: np.ndarray) -> None:
    with atomic_write(path) as partial:
        np.save(partial, values)


def _finish(writing: Sequence[Future[None]]) -> None:
    for job in writing:
        job.result()
