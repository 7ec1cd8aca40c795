"""Solving a capture's poses again from its photos alone, beside pycolmap."""

import io
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from apps.benchmark.pose_peer import solve_with_pycolmap
from scene.capture import View
from scene.formats.colmap import read_colmap
from scene.prepare.settings import PrepareSettings
from scene.prepare.solve_capture import solve_capture
from scene.prepare.solved_model import MODEL_FOLDER
from scene.prepare.source import Source
from scene.video import ChosenFrame, write_frames
from utils.thread_map import thread_map
from utils.user_error import UserError


def pycolmap_version() -> str:
    try:
        return version("pycolmap")
    except PackageNotFoundError as error:
        raise UserError(
            "pycolmap is not installed. Run pip install 'feature3dgs[benchmark]', or add peer=false to time ours alone."
        ) from error


def time_poses(views: list[View], matching: str, device: torch.device, *, with_peer: bool) -> dict[str, Any]:
    """Both get the views as a video's frames would be: JPEGs without tags. Each reads them and writes a model."""
    settings = PrepareSettings("frames", "capture", matching=matching)

    def frame(number: int) -> ChosenFrame:
        return ChosenFrame(number, views[number].shrunk_to(settings.max_size).load_photo().rgb.numpy())

    def ours(capture: Path) -> None:
        solve_capture(Source(capture, masks="none"), capture, settings, device, with_tracks=True)

    def theirs(capture: Path) -> None:
        solve_with_pycolmap(capture, is_sequence=matching == "sequential")

    with tempfile.TemporaryDirectory() as scratch:
        write_frames(thread_map(frame, range(len(views))), frames := Path(scratch, "frames"))
        _timed(ours, frames, "warm-up", views)  # which may compile the kernels
        results = {"ours": _timed(ours, frames, "ours", views)}
        if with_peer:
            results["pycolmap"] = _timed(theirs, frames, "pycolmap", views) | {"version": pycolmap_version()}
    print(f"\n{f'Poses of {len(views):,} photos':<26}{'s':>9}{'registered':>12}{'median degrees':>16}{'largest':>9}")
    for name, row in results.items():
        errors = f"{row['median_degrees']:>16.3f}{row['largest_degrees']:>9.3f}"
        print(f"{name:<26}{row['seconds']:>9.1f}{row['registered']:>12,}{errors}")
    return {"photos": len(views), "matching": matching, **results}


def _timed(solve: Callable[[Path], None], frames: Path, name: str, views: list[View]) -> dict[str, Any]:
    (capture := frames.with_name(name)).mkdir()
    (capture / "images").symlink_to(frames)
    began = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        solve(capture)
    seconds = time.perf_counter() - began
    shots = read_colmap([capture / MODEL_FOLDER]).shots
    given = np.stack([views[ChosenFrame.number_in(shot.name)].camera.world_to_camera.numpy() for shot in shots])
    errors = _rotation_errors_degrees(np.stack([shot.world_to_camera for shot in shots]), given)
    degrees = {"median_degrees": float(np.median(errors)), "largest_degrees": float(errors.max())}
    return {"seconds": seconds, "registered": len(shots), **degrees}


def _rotation_errors_degrees(solved: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Of world-to-camera matrices [N, 4, 4], after the one rotation that best takes one world to the other."""
    between = Rotation.from_matrix(given[:, :3, :3].transpose(0, 2, 1) @ solved[:, :3, :3])
    return np.asarray(np.degrees((between * between.mean().inv()).magnitude()))
