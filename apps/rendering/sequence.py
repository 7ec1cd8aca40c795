"""A run along a camera path, as frames and a video."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from apps.rendering.fast_png import png_rows, save_png_rows
from apps.rendering.frame_writers import frame_writers, write_npy
from apps.rendering.frames import FramePainter
from apps.rendering.settings import PANELS, PATH_FILE, RenderSettings
from apps.rendering.shots import SPLITS, plan_shots
from apps.rendering.video import video_frame, video_size, write_video
from runs.cameras_file import write_cameras
from runs.run import Run, RunCamera
from utils.result_folder import ResultFolder
from utils.user_error import UserError

RENDERS_FOLDER = "renders"
VIDEO_FILE = "video.mp4"
_PATH_FPS = 30
_SPLIT_FPS = 4


@torch.no_grad()
def render_sequence(run: Run, settings: RenderSettings) -> Path:
    """Write <panel>/<frame>.png, raw_<map>/<frame>.npy, path.json and video.mp4, and return their folder."""
    panels = _panels(run, settings)
    name, shots = plan_shots(run, settings)
    folder = Path(settings.output).expanduser() if settings.output else run.folder / RENDERS_FOLDER / name
    subfolders = [*panels, *(f"raw_{kind}" for kind in settings.raw)]
    result = ResultFolder(
        folder,
        "render",
        inputs=[Path(settings.path).expanduser()],
        keeps=lambda file: file.partition("/")[0] not in subfolders,
    )
    result.check([*(_frame_file(kind, shot.name) for kind in subfolders for shot in shots), VIDEO_FILE, PATH_FILE])
    with result.writing() as stage:
        if "features" in settings.raw:
            _check_room_for_features(folder, run, shots)
        write_cameras(stage / PATH_FILE, shots)
        _write_frames(stage, run, name, shots, panels, settings)
    return folder


def _write_frames(
    folder: Path, run: Run, name: str, shots: Sequence[RunCamera], panels: Sequence[str], settings: RenderSettings
) -> None:
    painter = FramePainter(run, [shot.camera for shot in shots], panels, settings.raw, settings.background)
    size = video_size(shots[0].camera.width * len(panels), shots[0].camera.height)
    fps = settings.fps or (_SPLIT_FPS if settings.path in SPLITS else _PATH_FPS)
    with write_video(folder / VIDEO_FILE, *size, fps) as append, frame_writers(append) as write_frame:
        for shot in tqdm(shots, desc=f"Rendering {name}", unit="frame"):
            pictures, maps = painter.paint(shot.camera, shot.exposure)
            files = [
                (partial(save_png_rows, folder / _frame_file(panel, shot.name)), png_rows(picture))
                for panel, picture in pictures.items()
            ]
            for kind, values in maps.items():
                files.append((partial(write_npy, folder / _frame_file(f"raw_{kind}", shot.name)), values))
            write_frame(video_frame(torch.cat(list(pictures.values()), dim=1), *size), files)
            if "features" in settings.raw:
                painter.save_features(folder / _frame_file("raw_features", shot.name), shot.camera)


def _panels(run: Run, settings: RenderSettings) -> list[str]:
    if run.model.features is not None:
        return list(dict.fromkeys(settings.panels or PANELS))
    for key, asked in (("panels", settings.panels or []), ("raw", settings.raw)):
        if "features" in asked:
            raise UserError(f"{key} asks for features, but run '{run.folder}' has none. Train it with a teacher.")
    return list(dict.fromkeys(settings.panels or ["rgb", "depth"]))


def _frame_file(subfolder: str, name: str) -> str:
    return f"{subfolder}/{name}.{'png' if subfolder in PANELS else 'npy'}"


def _check_room_for_features(folder: Path, run: Run, shots: Sequence[RunCamera]) -> None:
    needed = sum(2 * run.model.channels * shot.camera.width * shot.camera.height for shot in shots)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"raw features need {needed / 1e9:.1f} GB, but '{folder}' has {free / 1e9:.1f} GB free. "
            "Raise downscale, or render fewer frames. An earlier render stays until the new one is whole."
        )
