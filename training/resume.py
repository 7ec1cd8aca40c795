"""plan.json, which says what a run set out to do, and the rules for taking that run up again."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gaussian_model.densify.strategy import DensifyPlan
from runs.alignment import moved_views
from runs.cameras_file import read_cameras
from runs.open import read_config
from runs.run import CAMERAS_FILE, CONFIG_FILE, METRICS_FILE
from runs.save import holds_run, scene_outputs, write_text
from scene.capture import Capture
from training.checkpoints import Checkpoints
from training.plan import Plan, resolved
from training.refinement.adjusted_capture import StoredCameras, cameras_in_checkpoint, stored_cameras
from training.settings import ScheduleSettings, TrainSettings
from training.training_data import TrainingData
from utils.user_error import UserError

PLAN_FILE = "plan.json"
FREE_KEYS = {"output", "resume", "checkpoint_every", "save_at", "debug", "device"}
FREE_KEYS |= {"check_init", "objects", "features.half", "scene.url", "teacher.batch_size", "teacher._target_"}
_KEYS_SINCE_ADDED: dict[str, Any] = {"terms": [], "strategy": None, "precision": "auto"}  # as older runs had them
_KEYS_SINCE_ADDED |= {"loss.depth_weight": 0, "scene.max_views": None, "optimizer.follow_shape": False}
_KEYS_SINCE_ADDED |= {"refine.exposure": False, "refine.pose": False, "refine.focal": False}
_KEYS_SINCE_ADDED |= {"teacher.masks": None, "teacher.detector": None, "recipe": "full"}
_FORMER_DEFAULTS = {
    "optimizer": {
        "means_rate": 1.6e-4,
        "follow_shape": False,
        "color_rate": 2.5e-3,
        "opacity_rate": 0.025,
        "scale_rate": 0.015,
        "rotation_rate": 4e-3,
        "final_share": 0.1,
    },
    "loss": {"ssim_weight": 0.2},
}
PATH_KEYS = {"scene.path", "teacher.path", "teacher.masks", "init"}


@dataclass(frozen=True)
class Manifest:
    plan: Plan
    settings: dict[str, Any]  # as they were given, nulls included
    inputs: dict[str, object]
    is_open_ended: bool
    cameras: StoredCameras | None  # the adjusted ones, to the last bit; None before format 3

    @staticmethod
    def of(data: TrainingData) -> "Manifest":
        plan = data.plan()
        return Manifest(
            plan, asdict(data.settings), data.summary(), data.is_open_ended(plan), stored_cameras(data.capture.views)
        )

    def save(self, folder: Path) -> None:
        write_text(folder / PLAN_FILE, json.dumps(asdict(self), indent=2) + "\n")

    def cameras_to_resume(self, capture: Capture, folder: Path) -> StoredCameras | None:
        """None if they are still to be found."""
        if self.cameras is not None or self.settings.get("init") or not Checkpoints(folder).steps():
            return self.cameras
        return cameras_in_checkpoint(Checkpoints(folder), capture)

    def check_inputs(self, inputs: dict[str, object], capture: Capture, folder: Path) -> None:
        changes = [
            f"{name} {self.inputs[name]} then and {value} now"
            for name, value in inputs.items()
            if self.inputs.get(name, value) != value
        ]
        cameras = read_cameras(folder / CAMERAS_FILE) if (folder / CAMERAS_FILE).exists() else []
        if moved := moved_views(cameras, capture):
            changes.append(f"other poses or intrinsics in {len(moved):,} of the views, such as '{moved[0]}'")
        if changes:
            raise UserError(
                f"the run in '{folder}' began on other data: {'; '.join(changes)}. "
                "Give it the data that it began on, or choose another output."
            )


def newest_run_of(scene_name: str) -> str | None:
    """Among those in the default place."""
    plans = scene_outputs(scene_name).glob(f"*/{PLAN_FILE}")
    newest = max(plans, key=lambda path: (path.stat().st_mtime_ns, path), default=None)
    return None if newest is None else str(newest.parent)


def with_its_recipe(settings: TrainSettings, folder: Path) -> TrainSettings:
    """A resumed run keeps its recipe and its learning rates, whatever the machine and the defaults have become."""
    config = read_config(folder) if settings.resume and (folder / CONFIG_FILE).exists() else {}
    if isinstance(stored := config.get("teacher"), dict):
        settings = replace(settings, teacher=settings.teacher.following(stored))
    used = _KEYS_SINCE_ADDED | _flat(config) if config else {}
    if used:
        downscale = settings.scene.downscale or used.get("scene.downscale")
        is_sized = settings.scene.resolution is not None or settings.scene.size is not None
        settings = replace(
            settings,
            recipe=used["recipe"] if settings.recipe == "auto" else settings.recipe,
            effort=settings.effort or used.get("effort"),
            scene=replace(settings.scene, downscale=1.0 if is_sized else downscale),
        )
    for group, former in _FORMER_DEFAULTS.items():
        given = getattr(settings, group)
        kept = {key: value for key, value in former.items() if used.get(f"{group}.{key}") == value}
        kept = {key: value for key, value in kept.items() if getattr(given, key) == getattr(type(given), key)}
        settings = replace(settings, **{group: replace(given, **kept)})
    return settings


def manifest_to_resume(folder: Path, settings: TrainSettings) -> Manifest | None:
    """The run's manifest, with the changes that `settings` may make to it. None if no run has begun there."""
    if not holds_run(folder):
        return None
    config = read_config(folder) if (folder / CONFIG_FILE).exists() else None
    if config is None or not (folder / PLAN_FILE).exists():
        raise UserError(
            f"output '{folder}' holds a model, but not the {PLAN_FILE} and {CONFIG_FILE} that resume=true needs. "
            "Choose another output; init=DIR fits features to a trained model."
        )
    manifest = _read_manifest(folder / PLAN_FILE)
    plan, cap = manifest.plan, settings.densify.max_gaussians
    is_finished = finished_metrics(folder, plan) is not None
    can_grow = manifest.is_open_ended and (not is_finished or bool(Checkpoints(folder).steps()))
    conflicts = _conflicts(settings, manifest, config)
    if can_grow and settings.iterations is not None and settings.iterations >= plan.iterations:
        plan = replace(plan, iterations=settings.iterations)
        conflicts.pop("iterations", None)
    if not is_finished and cap is not None and cap <= plan.densify.max_gaussians:
        plan = replace(plan, densify=replace(plan.densify, max_gaussians=cap, budget=min(plan.densify.budget, cap)))
        conflicts.pop("densify.max_gaussians", None)
    if conflicts:
        why = "" if manifest.is_open_ended or "iterations" not in conflicts else " Its schedule follows its length."
        raise UserError(
            f"the run in '{folder}' has other settings: {'; '.join(conflicts.values())}.{why} "
            "Resume with the run's own, or choose another output."
        )
    return replace(manifest, plan=plan, settings=asdict(settings))


def finished_metrics(folder: Path, plan: Plan) -> dict[str, Any] | None:
    """None unless the run has reached the plan's end. The metrics are the last thing that it writes."""
    try:
        metrics = json.loads((folder / METRICS_FILE).read_bytes())
        return dict(metrics) if metrics["iterations"] == plan.iterations else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"'{folder / METRICS_FILE}' is damaged ({error!r}). Delete it to resume.") from error


def has_last_checkpoint(folder: Path) -> bool:
    """Whether a resumed run would have no step left to take."""
    steps = Checkpoints(folder).steps()
    return bool(steps) and steps[-1] == _read_manifest(folder / PLAN_FILE).plan.iterations


def _read_manifest(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        plan = _plan_of(stored)
        return Manifest(
            plan, dict(stored["settings"]), dict(stored["inputs"]), stored["is_open_ended"], stored.get("cameras")
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"'{path}' is damaged ({error!r}). Put back a copy, or choose another output.") from error


def _plan_of(stored: dict[str, Any]) -> Plan:
    """From plan.json in any format. Earlier ones have other names for two fields, and no thresholds but the keys'."""
    plan, densify = dict(stored["plan"]), stored["settings"]["densify"] | stored["plan"]["densify"]
    halved_steps = plan.pop("coarse_steps", 0)
    levels = plan.pop("ladder", [(halved_steps, 0.5)] if halved_steps else [])
    plan["levels"] = tuple((int(step), float(scale)) for step, scale in plan.get("levels", levels))
    plan.setdefault("means_final_rate", stored["settings"]["optimizer"]["means_final_rate"])
    densify.setdefault("scale_reg", densify.pop("size_charge", 0.0))
    plan["densify"] = DensifyPlan(**densify)
    return Plan(**plan)


def _conflicts(settings: TrainSettings, manifest: Manifest, config: dict[str, Any]) -> dict[str, str]:
    """By key. A value agrees if it was given so before, or is what the run made of it; a null follows the plan."""
    given, planned = _flat(asdict(settings)), _flat(asdict(resolved(settings, manifest.plan)))
    thresholds = _flat({"densify": asdict(manifest.plan.densify), "schedule": asdict(ScheduleSettings())})
    del thresholds["schedule.spread_views"], thresholds["schedule.rough_steps"]  # an older run's plan has neither
    given_before, used = _flat(manifest.settings), _KEYS_SINCE_ADDED | thresholds | _flat(config)
    conflicts = {}
    for key in filter(used.__contains__, given):
        value = planned[key] if given[key] is None else given[key]
        is_same = value == used[key] or given[key] == given_before.get(key, used[key])
        if not (is_same or key in FREE_KEYS or (key in PATH_KEYS and _may_have_moved(used[key], value))):
            conflicts[key] = f"{key}={_shown(used[key])}, not {_shown(value)}"
    return conflicts


def _may_have_moved(before: str | None, now: str | None) -> bool:
    if before is None or now is None:
        return False
    old, new = Path(before).expanduser(), Path(now).expanduser()
    return not old.exists() or old.resolve() == new.resolve()


def _flat(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_group = isinstance(value, dict) and key != "strategy"
        flat |= _flat(value, f"{prefix}{key}.") if is_group else {prefix + key: value}
    return flat


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
