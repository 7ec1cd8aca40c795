"""One run of train.py: from settings to a finished run folder."""

import time
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from gaussian_model.model import GaussianModel
from rasterizer import BuildError
from rasterizer.native.backend import backend_for
from runs.palette import FeaturePalette, spread_rows
from runs.run import RunCamera
from runs.save import new_run_folder, save_description, save_metrics, save_model
from scene.capture import Capture
from scene.open_scene import open_scene
from teachers.target_set import TargetSet, prepare_targets
from training.first_model import at_most, first_model
from training.held_out import score_views, view_pictures
from training.monitor import Monitor
from training.plan import make_plan, resolved
from training.settings import TrainSettings
from training.supply import Supply
from training.trainer import Trainer
from utils.peak_memory import peak_memory_bytes
from utils.pick_device import pick_device
from utils.user_error import UserError

PREVIEWS = 4  # held-out scores and pictures on the way
PREVIEW_VIEWS = 4
MOST_STEPS_BETWEEN_PREVIEWS = 10_000


@dataclass(frozen=True)
class Job:
    folder: Path
    capture: Capture
    targets: TargetSet | None
    trainer: Trainer


def train(settings: TrainSettings) -> tuple[Path, dict[str, Any]]:
    """The run's folder and its metrics."""
    device = pick_device(settings.device)
    with closing(Supply(device)) as supply:
        capture, targets, trainer = prepare(settings, supply)
        job = Job(new_run_folder(settings.output, _scene_name(settings, capture)), capture, targets, trainer)
        cameras = [RunCamera(view.name, view.camera, view.held_out) for view in capture.views]
        save_description(job.folder, asdict(resolved(settings, trainer.plan)), cameras)
        print(f"Run {job.folder}: {trainer.plan.iterations:,} steps on {device}")
        with closing(Monitor(job.folder, trainer.step, trainer.plan.iterations, device)) as monitor:
            seconds = _run_steps(job, monitor)
            return job.folder, _finish(job, monitor, seconds)


def prepare(settings: TrainSettings, supply: Supply) -> tuple[Capture, TargetSet | None, Trainer]:
    """Everything before the first step. It writes nothing but caches."""
    device = supply.device
    capture = open_scene(settings.scene)
    print(capture.summary())
    try:
        backend_for(device)
    except BuildError as error:
        raise UserError(str(error)) from error
    first = first_model(capture, settings)
    targets = prepare_targets(capture, settings.teacher, device)
    if targets is not None:
        print(targets.summary())
    channels, target_count = (
        (0, 0) if targets is None else (targets.channels, sum(map(targets.has, capture.train_views)))
    )
    plan = make_plan(settings, capture, first, channels, target_count, device)
    if settings.init is None:
        first = at_most(first, plan.densify.max_gaussians, settings.seed)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    return capture, targets, Trainer(settings, plan, first, capture.train_views, targets, supply)


def _run_steps(job: Job, monitor: Monitor) -> float:
    """Returns the seconds that they took, previews and saves included."""
    trainer, iterations = job.trainer, job.trainer.plan.iterations
    preview_every = min(iterations // PREVIEWS + 1, MOST_STEPS_BETWEEN_PREVIEWS)
    began = time.perf_counter()
    while trainer.step < iterations:
        report = trainer.train_step()
        monitor.record(trainer.step, report, trainer.table.count)
        if trainer.step % preview_every == 0 and trainer.step < iterations:
            _show(job, monitor, PREVIEW_VIEWS)
        if trainer.step in trainer.settings.save_at and trainer.step < iterations:
            _save(job)
    return time.perf_counter() - began


def _finish(job: Job, monitor: Monitor, train_seconds: float) -> dict[str, Any]:
    trainer = job.trainer
    _save(job)
    metrics = {
        "gaussians": trainer.table.count,
        "iterations": trainer.step,
        "train_seconds": train_seconds,
        "peak_memory_bytes": peak_memory_bytes(trainer.table.device),
        "held_out_views": len(job.capture.test_views),
    }
    metrics = _show(job, monitor, len(job.capture.views)) | metrics
    save_metrics(job.folder, metrics)
    return metrics


def _show(job: Job, monitor: Monitor, most_views: int) -> dict[str, Any]:
    model, views = job.trainer.model(), job.capture.test_views
    scores = score_views(model, views[:: len(views) // (most_views + 1) + 1], job.targets)
    pictures = view_pictures(model, (views or job.capture.views)[0], job.targets, _palette(model))
    monitor.record_held_out(job.trainer.step, scores, pictures)
    return scores


def _save(job: Job) -> None:
    model = job.trainer.model()
    save_model(job.folder, job.trainer.step, model, _palette(model), job.targets.identity if job.targets else None)


def _palette(model: GaussianModel) -> FeaturePalette | None:
    if model.features is None:
        return None
    return FeaturePalette.fit(model.decode(model.features[spread_rows(len(model)).to(model.features.device)]))


def _scene_name(settings: TrainSettings, capture: Capture) -> str:
    is_built_in = settings.scene.name is None and settings.scene.path is None
    return "tabletop" if is_built_in else settings.scene.name or capture.root.resolve().name
