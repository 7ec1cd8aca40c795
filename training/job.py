"""One run: from settings to a finished run folder. Under torchrun rank 0 alone prints and writes."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gaussian_model.model import GaussianModel
from rasterizer.mode import debug_mode
from runs.cameras_file import write_cameras
from runs.features_file import Storage
from runs.palette import FeaturePalette, spread_rows
from runs.run import CAMERAS_FILE, Run, RunCamera
from runs.save import save_all_but_features, save_features, save_metrics
from scene.open_scene import open_scene
from scoring.view_pictures import view_pictures
from scoring.view_scores import mean_scores, score_view
from teachers.background import BackgroundExtraction
from teachers.early_teacher import EarlyTeacher
from training.cost import cost_line
from training.distributed.launch import is_under_torchrun, joined_ranks
from training.distributed.local import Placement
from training.distributed.ranks import Ranks
from training.distributed.sharded import ShardedPlacement
from training.failures import explained_failures, resume_keys
from training.health import Health, finite_part
from training.monitor import Monitor
from training.objects_stage import with_objects
from training.recipe.choice import with_chosen_work
from training.refinement.adjusted_capture import stored_cameras
from training.resume import Manifest, with_its_recipe
from training.run_folder import claimed_folder, describe_run, earlier_work, run_with_poses, tidy_checkpoints
from training.settings import TrainSettings
from training.stop_signals import StopRequest, deferred_stop
from training.trainer import Extensions, Trainer
from training.training_data import TrainingData, open_data, overlaps_teacher
from utils.peak_memory import peak_memory_bytes
from utils.pick_device import pick_device
from utils.stopwatch import Stopwatch
from utils.user_error import UserError

PREVIEWS = 4  # held-out scores and pictures on the way
PREVIEW_VIEWS = 4
MOST_STEPS_BETWEEN_PREVIEWS = 10_000
LEAST_PREVIEW_SECONDS = 15.0  # of training, before the first; they would add a tenth to a shorter run
CHECKPOINT_SECONDS = 120.0

# Called between steps, and free to block. It gets the number of steps in all, and two ways to ask: for the run as it
# is now, and whether training was told to stop.
StepHook = Callable[[int, Callable[[], Run], Callable[[], bool]], None]
Result = tuple[Path, dict[str, Any]]  # the run's folder and its metrics


def train(
    settings: TrainSettings,
    hook: StepHook | None = None,
    extensions: Extensions | None = None,
    clock: Stopwatch | None = None,
) -> Result:
    """`extensions` are the objects that the settings' `terms`, `strategy` and `teacher` describe."""
    clock = clock or Stopwatch()
    if not is_under_torchrun():
        return train_on(Placement(Ranks(pick_device(settings.device))), settings, hook, extensions, clock)
    if hook:
        raise UserError("viewer is true, but under torchrun no process holds the whole model. View a saved one.")
    with joined_ranks(settings.device) as ranks:
        return train_on(ShardedPlacement(ranks), settings, None, extensions, clock)


@torch.enable_grad()
def train_on(
    placement: Placement,
    settings: TrainSettings,
    hook: StepHook | None = None,
    extensions: Extensions | None = None,
    clock: Stopwatch | None = None,
) -> Result:
    ranks, clock = placement.ranks, clock or Stopwatch()
    clock.lap("start")
    if begun := ranks.from_rank_zero(placement.begun_folder):
        settings = replace(settings, output=begun, resume=True)
    with ranks.only_rank_zero_prints(), ExitStack() as stack:
        custom, early = extensions.teacher if extensions else None, EarlyTeacher(settings.teacher, ranks.device)
        before_solving = early.begin if overlaps_teacher(ranks, custom) and settings.recipe != "light" else None
        with_poses, first_downscale = run_with_poses(settings), settings.scene.downscale or 1
        capture = ranks.rank_zero_first(lambda: open_scene(settings.scene, ranks.device, *with_poses, before_solving))
        folder: Path = ranks.from_rank_zero(lambda: stack.enter_context(claimed_folder(settings, capture)))
        stack.enter_context(debug_mode(settings.debug, folder))
        stack.enter_context(explained_failures(folder, ranks.device))
        settings = ranks.from_rank_zero(lambda: with_its_recipe(settings, folder))
        manifest, metrics = ranks.from_rank_zero(lambda: earlier_work(folder, settings))
        ranks.from_rank_zero(lambda: placement.begun_folder(folder))
        if metrics:
            return folder, metrics
        if manifest is None:
            settings = ranks.from_rank_zero(lambda: with_chosen_work(settings, capture, ranks.device))
        if settings.scene.downscale != first_downscale:
            capture = open_scene(settings.scene, ranks.device, *with_poses)
        clock.lap("capture")
        cameras = ranks.from_rank_zero(lambda: manifest and manifest.cameras_to_resume(capture, folder))
        data = open_data(settings, capture, ranks, custom, stack, cameras, early)
        clock.lap("teacher" if data.targets else "capture")
        manifest = replace(manifest or Manifest.of(data), cameras=stored_cameras(data.capture.views))
        manifest.check_inputs(data.summary(), capture, folder)
        if ranks.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(ranks.device)
        trainer = stack.enter_context(closing(Trainer(data, manifest.plan, placement, extensions or Extensions())))
        return folder, Job(folder, manifest, data, trainer, clock).run(hook)


class Job:
    """The loop around the trainer's steps, with all that it shows and saves. It starts from the newest checkpoint."""

    def __init__(
        self, folder: Path, manifest: Manifest, data: TrainingData, trainer: Trainer, clock: Stopwatch
    ) -> None:
        self._folder, self._manifest, self._data, self._trainer = folder, manifest, data, trainer
        self._clock, self._extraction = clock, data.targets.extraction if data.targets else None
        self._placement, self._ranks = trainer.placement, trainer.placement.ranks
        self._checkpoints = self._placement.checkpoints(folder, keep_order=trainer.frozen)
        self._monitor: Monitor | None = None  # rank 0's
        self._palette: FeaturePalette | None = None  # rank 0's, of the model that it saved last
        self._saved_count, self._earlier_seconds = 0, self._restore()
        self._object_metrics: dict[str, float] = {}
        self._first_step = trainer.step

    def run(self, hook: StepHook | None) -> dict[str, Any]:
        trainer, folder, capture = self._trainer, self._folder, self._data.capture
        self._ranks.from_rank_zero(
            lambda: describe_run(folder, trainer.settings, self._manifest, capture, self._cameras())
        )
        resumed = f", resumed after step {trainer.step:,}" if trainer.step else ""
        print(f"Run {folder}: {trainer.plan.iterations:,} steps on {self._placement.where}{resumed}")
        print(cost_line(self._data, trainer.plan, trainer.step, self._ranks.device), flush=True)
        health = Health(sum(self._ranks.all_gather(trainer.table.count)), len(capture.train_views))
        with deferred_stop() as stop:
            with ExitStack() as stack:
                if self._ranks.is_rank_zero:
                    monitor = Monitor(folder, trainer.step, trainer.plan.iterations, self._placement, health)
                    self._monitor = stack.enter_context(closing(monitor))
                self._clock.lap("capture")
                self._began = self._checkpointed_at = time.perf_counter()
                if self._run_steps(stop, hook):
                    return self._finish_or_checkpoint()
            print(f"Saved step {trainer.step:,}. To go on, add: {resume_keys(folder)}", file=sys.stderr)
            raise stop.exception()

    def _run_steps(self, stop: StopRequest, hook: StepHook | None) -> bool:
        """False if any rank was asked to stop, and there is a checkpoint."""
        trainer, iterations, every = self._trainer, self._trainer.plan.iterations, self._data.settings.checkpoint_every
        preview_every = min(iterations // PREVIEWS + 1, MOST_STEPS_BETWEEN_PREVIEWS)
        while trainer.step < iterations:
            if self._extraction and not self._keep_up_with(self._extraction, stop):
                self._checkpoint(self._seconds())
                return False
            reports = self._placement.reports(trainer.train_step())
            step, batch = trainer.step, trainer.batch
            if self._monitor:
                for each_step, report in zip(batch, reports, strict=False):
                    self._monitor.record(each_step, report)
            if step == iterations:
                break
            if step % preview_every < len(batch) and self._ranks.all_gather(self._seconds())[0] > LEAST_PREVIEW_SECONDS:
                self._show(PREVIEW_VIEWS)
            if step in trainer.settings.save_at:
                self._save_whole(is_final=False)
            if hook:
                hook(iterations, self._run_now, lambda: bool(stop.signal))
            is_old = every is None and time.perf_counter() - self._checkpointed_at >= CHECKPOINT_SECONDS
            number, is_old = max(self._ranks.all_gather((stop.signal, is_old)))
            if number or is_old or (every and step % every < len(batch)):
                self._checkpoint(self._seconds())
            if number:
                stop.signal = number
                return False
        return not self._extraction or self._keep_up_with(self._extraction, stop)  # a run resumed after its last step

    def _keep_up_with(self, extraction: BackgroundExtraction, stop: StopRequest) -> bool:
        """Wait for the teacher if the next step needs it. False if training was told to stop meanwhile."""
        if not extraction.is_done() and self._trainer.step < self._trainer.plan.feature_start:
            return True
        self._clock.lap("teacher_and_training")
        extraction.wait(lambda: bool(stop.signal))
        self._began += self._clock.lap("teacher")
        if not extraction.is_done():
            return False
        self._extraction = None
        if self._ranks.device.type == "cuda":  # the peak is training's own, as it is with cached targets
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self._ranks.device)
        return True

    def _finish_or_checkpoint(self) -> dict[str, Any]:
        train_seconds = self._seconds()
        try:
            return self._finish(train_seconds)
        except Exception:
            if self._ranks.size == 1:  # a checkpoint needs every rank, and the others know of no failure
                with suppress(OSError, RuntimeError, MemoryError, UserError):  # the first failure is the one to report
                    self._checkpoint(train_seconds)
            raise

    def _finish(self, train_seconds: float) -> dict[str, Any]:
        trainer, ranks = self._trainer, self._ranks
        trainer.end_steps()
        self._clock.lap("training")
        if self._manifest.is_open_ended and trainer.settings.checkpoint_every != 0:
            self._checkpoint(train_seconds)
        peak_bytes = max(ranks.all_gather(peak_memory_bytes(ranks.device)))
        self._save_whole(is_final=True)
        self._clock.lap("saving")
        scores = self._show(len(self._data.capture.views), self._palette)
        self._clock.lap("scoring")
        metrics = scores | {
            "gaussians": self._saved_count,
            "iterations": trainer.step,
            "train_seconds": train_seconds,
            "command_seconds": self._clock.seconds,
            "part_seconds": self._clock.parts,
            "peak_memory_bytes": peak_bytes,
            "held_out_views": len(self._data.capture.test_views),
            **self._object_metrics,
            **trainer.refinement.metrics(),
            **self._placement.metrics(trainer.table.count, trainer.step - self._first_step),
        }
        if self._monitor:
            self._monitor.flush()
            save_metrics(self._folder, metrics)
            tidy_checkpoints(self._checkpoints, self._manifest)
        return dict(ranks.from_rank_zero(lambda: metrics))

    def _save_whole(self, *, is_final: bool) -> None:
        own = self._trainer.model()
        self._trainer.refinement.meter(self._placement.renderable(own))
        self._placement.with_whole_model(own, self._folder, partial(self._save, is_final=is_final))

    def _save(self, whole: GaussianModel, *, is_final: bool) -> None:
        """On rank 0 alone. Under torchrun the whole model is on the CPU, mapped from files."""
        whole = finite_part(whole, self._monitor.warn if self._monitor else print)
        with ThreadPoolExecutor(1, thread_name_prefix="features") as writer:
            features_saved = writer.submit(self._save_features, whole)
            if is_final:
                self._clock.lap("saving")
                whole, self._object_metrics = with_objects(whole, self._data, self._ranks.device)
                self._clock.lap("objects" if self._object_metrics else "saving")
            features_saved.result()
        self._saved_count = len(whole)
        write_cameras(self._folder / CAMERAS_FILE, self._cameras())
        save_all_but_features(self._folder, self._trainer.step, whole)

    def _save_features(self, whole: GaussianModel) -> None:
        self._palette = _palette_of(whole)
        half = self._data.settings.features.half
        storage: Storage = "compact" if half is None else "float16" if half else "float32"
        save_features(self._folder, self._trainer.step, whole, self._palette, self._data.teacher, storage)

    def _show(self, most_views: int, palette: FeaturePalette | None = None) -> dict[str, Any]:
        own = self._trainer.model()
        # Until features join, the teacher may not have written its targets.
        model, targets = self._placement.renderable(own), None if own.features is None else self._data.targets
        views, gains_of, by_view = self._data.capture.test_views, self._trainer.refinement.gains, []
        for view, at_once in self._ranks.batched(views[:: len(views) // (most_views + 1) + 1]):
            scores = score_view(model, view, targets, gains=gains_of(view))
            by_view += self._ranks.all_gather(scores)[:at_once]
        palette = palette or (_palette_of(model) if self._monitor else None)
        shown = (views or self._data.capture.views)[0]
        pictures = view_pictures(model, shown, targets, palette, gains_of(shown))
        if self._monitor:
            self._monitor.record_held_out(self._trainer.step, mean_scores(by_view), pictures)
        return mean_scores(by_view)

    def _run_now(self) -> Run:
        model, cameras = self._trainer.model(), self._cameras()
        return Run(self._folder, self._trainer.step, model, cameras, {}, _palette_of(model), self._data.teacher)

    def _cameras(self) -> list[RunCamera]:
        return self._trainer.refinement.run_cameras(self._data.capture.views)

    def _seconds(self) -> float:
        return self._earlier_seconds + time.perf_counter() - self._began

    def _checkpoint(self, train_seconds: float) -> None:
        if self._monitor:
            self._monitor.flush()
        self._checkpoints.save(self._trainer.step, self._trainer.state(), train_seconds)
        self._checkpointed_at = time.perf_counter()

    def _restore(self) -> float:
        """Returns the seconds trained so far."""
        trainer, newest = self._trainer, self._ranks.all_gather(self._checkpoints.steps()[-1:], patient=True)
        if not newest[0]:
            return 0.0
        if blind := [rank for rank, steps in enumerate(newest) if steps != newest[0]]:
            raise UserError(
                f"rank {blind[0]} does not see '{self._checkpoints.path(newest[0][0])}'. "
                "Put the run on a file system that all machines share, or copy its folder to each."
            )
        state, seconds = self._checkpoints.load_newest(self._ranks.device)
        self._ranks.barrier()
        trainer.load_state(state)
        count, cap = sum(self._ranks.all_gather(trainer.table.count)), trainer.plan.densify.max_gaussians
        if count > cap and not trainer.frozen:
            raise UserError(f"densify.max_gaussians is {cap}, but the run already has {count}; give at least that.")
        return seconds


def _palette_of(model: GaussianModel) -> FeaturePalette | None:
    if model.features is None:
        return None
    return FeaturePalette.fit(model.decode(model.features[spread_rows(len(model)).to(model.features.device)]))
