"""Writing a run folder. Each file appears whole or not at all."""

import itertools
import json
import os
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from gaussian_model.model import GaussianModel
from runs.additions_file import write_additions
from runs.cameras_file import write_cameras
from runs.features_file import Storage, write_features
from runs.objects_file import write_objects
from runs.palette import FeaturePalette
from runs.ply import write_ply
from runs.run import (
    CAMERAS_FILE,
    CONFIG_FILE,
    FEATURES_FILE,
    FORMAT_VERSION,
    METRICS_FILE,
    MODELS_FOLDER,
    ORIGINAL_CONFIG_FILE,
    OUTPUTS_FOLDER,
    PLY_FILE,
    RunCamera,
    TeacherIdentity,
    iteration_folder,
)
from utils.atomic_write import write_bytes
from utils.json_file import json_with
from utils.result_folder import ResultFolder
from utils.user_error import UserError

_PLAN_KEYS = ("plan", "settings", "inputs")


def new_run_folder(output: str | None, scene_name: str, *, resume: bool = False) -> Path:
    """Create `output`, or by default outputs/<scene>/<timestamp>. It holds no file that training would replace.

    With `resume` it may hold a run, which the caller then checks.
    """
    try:
        if output is None:
            return _new_dated_folder(scene_outputs(scene_name))
        folder = Path(output).expanduser()
        if not (resume and holds_run(folder)):
            refuse_used_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    except OSError as error:
        raise UserError(
            f"cannot create '{error.filename}': {error.strerror}. Choose another with output=DIR."
        ) from error


def scene_outputs(scene_name: str) -> Path:
    return OUTPUTS_FOLDER / (re.sub(r"[^\w.-]+", "_", scene_name).strip("._") or "scene")


def refuse_used_folder(folder: Path) -> None:
    if holds_run(folder):
        raise UserError(f"output '{folder}' already holds a run. Choose another folder, or add resume=true.")
    checkpoints, lock = folder / "checkpoints", folder / ".lock"
    if any(checkpoints.glob("step_*.safetensors")):
        raise UserError(f"output '{folder}' holds checkpoints of another run. Move them, or choose another folder.")
    is_harmless = {
        folder / METRICS_FILE: False,
        folder / "plan.json": json_with(folder / "plan.json", _PLAN_KEYS),  # all that a start on a full disk leaves
        checkpoints: checkpoints.is_dir(),
        lock: lock.is_file() and lock.stat().st_size == 0,
    }
    for path in filter(os.path.lexists, is_harmless):
        if not is_harmless[path]:
            raise UserError(f"'{path}' already exists and is not a run's. Move it away, or choose another output.")


def holds_run(folder: Path) -> bool:
    names = MODELS_FOLDER, CONFIG_FILE, CAMERAS_FILE, ORIGINAL_CONFIG_FILE
    return any(os.path.lexists(folder / name) for name in names)


def save_description(folder: Path, config: dict[str, Any], cameras: list[RunCamera]) -> None:
    """config.yaml and cameras.json. `config` holds plain values only."""
    text = yaml.safe_dump({"format_version": FORMAT_VERSION, **config}, sort_keys=False, allow_unicode=True)
    write_text(folder / CONFIG_FILE, text)
    write_cameras(folder / CAMERAS_FILE, cameras)


def save_model(
    folder: Path, iteration: int, model: GaussianModel, palette: FeaturePalette | None, teacher: TeacherIdentity | None
) -> None:
    save_features(folder, iteration, model, palette, teacher)
    save_all_but_features(folder, iteration, model)


def save_features(
    folder: Path,
    iteration: int,
    model: GaussianModel,
    palette: FeaturePalette | None,
    teacher: TeacherIdentity | None,
    storage: Storage = "unchanged",
) -> None:
    if model.features is not None:
        path = iteration_folder(folder, iteration) / FEATURES_FILE
        write_features(path, model.features, model.decoder, palette, teacher, storage)


def save_all_but_features(folder: Path, iteration: int, model: GaussianModel) -> None:
    """An iteration counts as saved once its PLY exists, so the PLY is written last."""
    target = iteration_folder(folder, iteration)
    write_additions(target, model)
    write_objects(target, model.objects)
    write_ply(target / PLY_FILE, model)
    if model.features is None:
        (target / FEATURES_FILE).unlink(missing_ok=True)


def save_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    write_json(folder / METRICS_FILE, metrics)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """NaN and infinity, which JSON lacks, are written as null."""
    finite = json.loads(json.dumps(content), parse_constant=lambda _: None)
    write_text(path, json.dumps(finite, indent=2) + "\n")


def json_writer(file: Path) -> Callable[[dict[str, Any]], Path]:
    """For a command's result. Refuses now, before the work, if another's file is in the way."""
    file = file.expanduser()
    place = ResultFolder(file.parent, file.name)
    place.check([file.name])

    def write(content: dict[str, Any]) -> Path:
        with place.writing() as stage:
            write_json(stage / file.name, content)
        return file

    return write


def _new_dated_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    folder, suffixes = parent / stamp, itertools.count(2)
    while True:
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            folder = parent / f"{stamp}_{next(suffixes)}"


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())
