"""train.py as a user waits for it: a new process, with compiled kernels and no cached targets or poses."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from runs.run import METRICS_FILE
from scene.settings import SceneSettings
from teachers.settings import CUSTOM
from utils.cache_folder import cache_folder
from utils.command_line import command_line
from utils.user_error import UserError

# Which teacher it is, and not its recipe.
_TEACHER_KEYS = ("name", "model", "mask_model", "path", "level", "masks", "detector", "words")


def training_keys(scene: SceneSettings, teacher: Mapping[str, Any]) -> list[str]:
    """For a run's capture and teacher. A teacher of the user's own is code, so the default one stands in for it."""
    usual = vars(SceneSettings())
    keys = {f"scene.{key}": value for key, value in vars(scene).items() if value != usual[key]}
    if teacher.get("name") != CUSTOM and not teacher.get("_target_"):
        keys |= {f"teacher.{key}": teacher[key] for key in _TEACHER_KEYS if teacher.get(key) is not None}
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in keys.items()]


def time_command(keys: list[str], device: torch.device) -> dict[str, Any]:
    """Its seconds and its metrics, or why it failed."""
    try:
        with trained(keys, device) as (_, seconds, metrics):
            print(f"\nThe whole command: {seconds:.1f} s, of which training is {metrics['train_seconds']:.1f} s")
            return {"keys": keys, "seconds": seconds, "metrics": metrics}
    except UserError as error:
        print(f"warning: the whole command is not timed, since train.py failed: {error}", file=sys.stderr)
        return {"keys": keys, "error": str(error)}


@contextmanager
def trained(keys: list[str], device: torch.device) -> Iterator[tuple[Path, float, dict[str, Any]]]:
    """Yields the run's folder, which is deleted afterwards, the command's seconds and its metrics."""
    with tempfile.TemporaryDirectory() as scratch:
        cache, output = Path(scratch) / "cache", Path(scratch) / "run"
        cache.mkdir()
        for kept in cache_folder().glob("*"):
            if kept.name not in ("targets", "captures"):
                (cache / kept.name).symlink_to(kept)
        command = [*shlex.split(command_line("train")), *keys, f"device={device}", f"output={output}"]
        environment, began = os.environ | {"FEATURE3DGS_CACHE": str(cache)}, time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - began
        if done.returncode:
            reason = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
            raise UserError(reason.removeprefix("error: "))
        yield output, seconds, json.loads((output / METRICS_FILE).read_bytes())
