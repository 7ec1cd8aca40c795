"""Claiming a run's folder, and what is already in it."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runs.run import METRIC_KEY, MODELS_FOLDER, RunCamera
from runs.save import holds_run, new_run_folder, refuse_used_folder, save_description
from scene.capture import Capture
from scene.prepare.solved_model import keep_model
from scene.prepare.source import Source
from training.checkpoints import CHECKPOINTS_FOLDER, Checkpoints
from training.plan import resolved
from training.resume import Manifest, finished_metrics, manifest_to_resume, newest_run_of
from training.settings import TrainSettings
from utils.user_error import UserError

LOCK_FILE = ".lock"
_HALF_WRITTEN = (".partial-*", f"{CHECKPOINTS_FOLDER}/.partial-*", f"{MODELS_FOLDER}/*/.partial-*")


@contextmanager
def run_lock(folder: Path) -> Iterator[None]:
    """The system drops the lock with the process, however that ends."""
    path = folder / LOCK_FILE
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"output '{folder}' is in use by another process. Wait for it, or choose another folder."
        ) from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOTSUP):
            raise UserError(f"cannot write in '{folder}': {error.strerror}. Choose another with output=DIR.") from error
        print(f"warning: '{path}' cannot be locked ({error}); start no second run there", file=sys.stderr)
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def claimed_folder(settings: TrainSettings, capture: Capture) -> Iterator[Path]:
    """The run's folder, made if need be and locked."""
    name = _scene_name(settings, capture)
    output = settings.output or (newest_run_of(name) if settings.resume else None)
    is_new = output is None or not Path(output).expanduser().exists()
    folder = new_run_folder(output, name, resume=settings.resume)
    try:
        with run_lock(folder):
            yield folder
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if the run failed before it wrote anything


def run_with_poses(settings: TrainSettings) -> tuple[Path | None, bool]:
    """The run in whose frame a video or bare photos are wanted, and whether they may be solved if it has none."""
    scene = settings.scene
    name = scene.name or (scene.path and Source(Path(scene.path).expanduser()).name)
    output = settings.resume and name and (settings.output or newest_run_of(name))
    if output and holds_run(folder := Path(output).expanduser()):
        return folder, False
    init = Path(settings.init).expanduser().absolute() if settings.init else None
    return next(filter(holds_run, [init, *init.parents[:3]] if init else []), None), True


def earlier_work(folder: Path, settings: TrainSettings) -> tuple[Manifest | None, dict[str, Any] | None]:
    """The manifest of a run that has begun in the folder, and its metrics if it is finished."""
    if not (settings.resume and holds_run(folder)):
        refuse_used_folder(folder)  # again, now that no other process can be writing there
    manifest, checkpoints = manifest_to_resume(folder, settings), Checkpoints(folder)
    if manifest is not None and (metrics := finished_metrics(folder, manifest.plan)):
        tidy_checkpoints(checkpoints, manifest)
        print(f"Run {folder} is already finished.")
        return manifest, metrics
    for pattern in _HALF_WRITTEN if settings.resume else ():  # what a killed process left behind
        for path in filter(Path.is_file, folder.glob(pattern)):
            path.unlink()
    return manifest, None


def describe_run(
    folder: Path, settings: TrainSettings, manifest: Manifest, capture: Capture, cameras: list[RunCamera]
) -> None:
    manifest.save(folder)  # first, since a folder with a config.yaml counts as a run
    keep_model(capture.root, folder)
    save_description(folder, asdict(resolved(settings, manifest.plan)) | {METRIC_KEY: capture.is_metric}, cameras)


def tidy_checkpoints(checkpoints: Checkpoints, finished: Manifest) -> None:
    """Only a checkpoint that the run can be continued from is kept."""
    if finished.is_open_ended:
        checkpoints.keep_newest()
    else:
        checkpoints.remove()


def _scene_name(settings: TrainSettings, capture: Capture) -> str:
    is_built_in = settings.scene.name is None and settings.scene.path is None
    return "tabletop" if is_built_in else settings.scene.name or capture.root.resolve().name
