"""The `path` key: which cameras are rendered, and the names of their frames."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from apps.rendering.settings import RenderSettings
from rasterizer import Camera
from runs.cameras_file import read_cameras
from runs.run import Run, RunCamera
from scene.camera_paths import CameraLayout, interpolate, orbit, spiral, through_keyframes
from utils.user_error import UserError

SPLITS = ("test", "train")
_PATHS = {"orbit": orbit, "spiral": spiral, "interpolate": interpolate}
_PHOTO_SUFFIX = re.compile(r"\.(jpe?g|png|tiff?|webp|bmp)$", re.IGNORECASE)


def plan_shots(run: Run, settings: RenderSettings) -> tuple[str, list[RunCamera]]:
    """The path's name, and its cameras at the output size, each named by its frame's relative path less the suffix."""
    name = settings.path
    if name in SPLITS:
        shots = _split(run, name)
    elif name == "auto" or name in _PATHS:
        if not run.cameras and settings.up is None:
            print("The model has no cameras, so -y is taken as up. If that is wrong, add up=[0,1,0] or up=[0,0,1].")
        cameras, points = [named.camera for named in _in_name_order(run.layout_cameras())], run.sample_points()
        layout = CameraLayout.of(cameras, points, settings.up)
        name = layout.best_path() if name == "auto" else name
        if name == "interpolate" and (fronts := _fronts(run)):
            layout = CameraLayout.of([named.camera for named in _in_name_order(fronts)], points, layout.up.tolist())
        shots = _numbered(_PATHS[name](layout, settings.frames))
    else:
        file = Path(name).expanduser()
        name, shots = file.stem, _from_file(file)
        if settings.frames is not None:
            layout = CameraLayout.of([shot.camera for shot in shots], run.sample_points())
            shots = _numbered(through_keyframes(layout, settings.frames))
    names = frame_names([shot.name for shot in shots])
    return name, [
        replace(shot, name=frame, camera=_sized(shot.camera, settings))
        for shot, frame in zip(shots, names, strict=True)
    ]


def frame_names(photo_names: Sequence[str]) -> list[str]:
    """Distinct paths that stay inside the output folder. A photo's suffix is kept only where it tells two apart."""
    inside = ["/".join(part for part in re.split(r"[/\\:\0]", name) if part.strip(".")) for name in photo_names]
    stems = [_PHOTO_SUFFIX.sub("", name) for name in inside]
    uses = Counter(stem.casefold() for stem in stems)
    names: list[str] = []
    taken = {""}
    for whole, stem in zip(inside, stems, strict=True):
        name = stem if uses[stem.casefold()] == 1 else whole
        while name.casefold() in taken:
            name += f"_{len(names)}"
        names.append(name)
        taken.add(name.casefold())
    return names


def _split(run: Run, name: str) -> list[RunCamera]:
    shots = [named for named in run.cameras if named.held_out == (name == "test")]
    if not shots:
        lacks = f"{name} views" if run.cameras else "cameras"
        raise UserError(f"path is {name}, but run '{run.folder}' has no {lacks}. Try path=auto.")
    return _in_name_order(shots)


def _from_file(file: Path) -> list[RunCamera]:
    if not file.is_file():
        raise UserError(f"path is '{file}', which is no file and none of auto, {', '.join([*_PATHS, *SPLITS])}.")
    shots = read_cameras(file)
    if not shots:
        raise UserError(f"path '{file}' lists no camera. Give it the layout of a run's cameras.json.")
    return shots


def _fronts(run: Run) -> list[RunCamera]:
    """Of its panoramas, whose other views would lead a tour along the same way five times more."""
    names = {named.name for named in run.cameras}
    return [named for named in run.layout_cameras() if named.name[:6] == "front/" and f"down/{named.name[6:]}" in names]


def _in_name_order(cameras: list[RunCamera]) -> list[RunCamera]:
    """With 2 before 10: the order in which the photos were taken."""
    return sorted(cameras, key=lambda named: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), named.name))


def _numbered(cameras: list[Camera]) -> list[RunCamera]:
    return [RunCamera(f"{index:05d}", camera, held_out=False) for index, camera in enumerate(cameras)]


def _sized(camera: Camera, settings: RenderSettings) -> Camera:
    """Under `size`, the vertical field of view stays."""
    try:
        if settings.size is None:
            return camera.resized(*(max(1, round(side / settings.downscale)) for side in (camera.width, camera.height)))
        width, height = settings.size
        scale = height / camera.height
        cx, cy = scale * (camera.cx - camera.width / 2) + width / 2, scale * camera.cy
        return Camera(camera.world_to_camera, scale * camera.fx, scale * camera.fy, cx, cy, width, height)
    except (ValueError, OverflowError) as error:
        key = f"downscale is {settings.downscale:g}" if settings.size is None else f"size is {settings.size}"
        raise UserError(f"{key}, so a frame's {error}.") from error
