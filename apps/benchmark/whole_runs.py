"""Whole runs of train.py, each in a process of its own, for several scenes, sets of keys and seeds."""

import shlex
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from apps.benchmark.settings import MIP_NERF_360, RunsSettings
from apps.benchmark.whole_command import trained
from apps.benchmark.workload import device_name
from apps.evaluation.report import evaluate
from apps.evaluation.settings import EvaluateSettings
from apps.evaluation.several_runs import formats_of
from runs.open import open_run
from runs.save import write_text
from scoring.sweep_table import JobResult, job_table, unused_path, write_csv
from utils.user_error import UserError


def run_scenes(settings: RunsSettings, folder: Path, device: torch.device) -> None:
    """Prints a table. Its CSV file is written after each run, so that an interruption loses only that one."""
    scenes, missing = _find_scenes(settings)
    notes = [f"'{settings.data}' lacks {', '.join(missing)}, so the means are not the papers'."] if missing else []
    if missing:
        print(f"warning: {notes[0]}", file=sys.stderr)
    jobs: list[JobResult] = []
    path, planned = unused_path(folder), list(product(settings.keys, scenes, settings.seeds))
    write_text(path, "")  # which takes the name, and fails before the work if at all
    for number, (keys, scene, seed) in enumerate(planned, 1):
        print(f"Run {number} of {len(planned)}: {scene}, {keys or 'default keys'}, seed {seed}", flush=True)
        given = shlex.split(keys)
        teacher = [] if settings.labels or any(key.startswith("teacher") for key in given) else ["teacher=none"]
        try:
            result = _scores([*scenes[scene], *teacher, f"seed={seed}", *given], settings.labels, device)
            notes += result["notes"]
        except UserError as error:
            print(f"  failed: {error}")
            result = None
        jobs.append(({"keys": keys, "scene": scene, "seed": str(seed)}, result))
        formats = _formats([result for _, result in jobs if result])
        write_csv(path, jobs, formats, "device")
    print("", job_table(jobs, formats, "device", over="scene"), *dict.fromkeys(notes), f"Table: {path}", sep="\n")
    if failed := sum(result is None for _, result in jobs):
        raise UserError(f"{failed} of the {len(jobs)} runs failed, and the means leave them out.")


def _find_scenes(settings: RunsSettings) -> tuple[dict[str, list[str]], list[str]]:
    """The keys of train.py for each scene that is there, and what is missing."""
    found, missing = {}, []
    for scene in settings.scenes or MIP_NERF_360:
        path = Path(settings.data or "", Path(scene).expanduser()).expanduser()
        photos = "" if settings.scenes else MIP_NERF_360[scene]
        if (path / photos).exists():
            found[scene] = [f"scene.path={path}", *([f"scene.images={photos}"] if photos else [])]
        else:
            missing.append(f"{scene}/{photos}" if path.exists() else scene)
    if not found or (missing and settings.scenes):
        way_out = (
            "Correct scenes or data" if settings.scenes else "Give the folder of Mip-NeRF 360's scenes, or scenes=[A,B]"
        )
        raise UserError(f"'{settings.data or '.'}' lacks {', '.join(missing)}. {way_out}.")
    return found, missing


def _scores(keys: list[str], labels: str | None, device: torch.device) -> dict[str, Any]:
    with trained(keys, device) as (folder, seconds, metrics):
        run = open_run(folder, device)
        parts = [evaluate(replace(run, model=run.model.bare()), EvaluateSettings(labels="none"))]  # with no teacher
        parts += [evaluate(run, EvaluateSettings(labels=labels, photos=False))] if labels else []
    del run
    torch.cuda.empty_cache()  # for the next run
    scores = {key: value for part in parts for key, value in part.items() if value is not None}
    notes = [note for part in parts for note in part["notes"]]
    return metrics | scores | {"seconds": seconds, "device": device_name(device), "notes": notes}


def _formats(results: list[dict[str, Any]]) -> dict[str, str]:
    """The papers' columns come first, and are there even without a value."""
    papers = {"psnr": ".2f", "ssim": ".3f", "lpips": ".3f", "gaussians": ",.0f", "train_seconds": ".1f"}
    return papers | {"seconds": ".1f", "iterations": ",.0f", "peak_memory_bytes": ",.0f"} | formats_of(results)
