"""The keys that decide the targets: the views' size, and the teacher's."""

import math
from statistics import fmean

import torch

from scene.capture import Capture
from teachers.cost import core_seconds
from teachers.extraction import model_identity
from teachers.settings import DEFAULT_MODELS, Identity, TeacherSettings
from teachers.target_set import missing_views, teacher_name
from teachers.view_choice import SCORED_VIEWS, target_views
from training.cost import step_seconds
from training.plan import MOST_PRINCIPAL_AXES
from training.recipe.keys import STEPS_SECONDS, TEACHER_SECONDS, Keys, allowed_core_seconds, machine_speed, with_keys
from training.settings import TrainSettings

PIXELS = 205_000  # of a view, times the root of the machine's speed
LIGHT_REGIONS = {"long_side": 640, "tiles": 5, "scales": 2, "crops": 8, "overlap": 0}  # prompts are worth their time
MORE_CROPS, CROPS_SECONDS = (64, 32, 16), 140.0  # a small thing without a crop seldom answers to its name
FEWEST_TARGETS = 32  # objects lose more by few views than by a light teacher


def input_keys(settings: TrainSettings, capture: Capture) -> Keys:
    keys = _teacher_keys(settings.teacher, capture)
    if (factor := _downscale(settings, capture)) > 1:
        return {"scene.downscale": factor} | keys
    return keys if keys and missing_views(capture, settings.teacher) else {}  # cached targets cost nothing


def _downscale(settings: TrainSettings, capture: Capture) -> int:
    """1 where a key sets the size, or asks for so few steps that they are quick at any."""
    scene, pixels = settings.scene, fmean(view.camera.width * view.camera.height for view in capture.train_views)
    if (scene.downscale, scene.resolution, scene.size) != (None, None, None):
        return 1
    channels = 0 if settings.teacher.name == "none" else MOST_PRINCIPAL_AXES
    step = step_seconds(len(capture.points), pixels, channels, torch.device("cpu"))
    if settings.iterations and settings.iterations * step <= allowed_core_seconds(STEPS_SECONDS, capture):
        return 1
    return max(round(math.sqrt(pixels / (PIXELS * math.sqrt(machine_speed())))), 1)


def _teacher_keys(teacher: TeacherSettings, capture: Capture) -> Keys:
    if (name := teacher_name(capture, teacher)) not in DEFAULT_MODELS:
        return {}

    def identity(keys: Keys) -> Identity:
        return model_identity(name, with_keys(teacher, keys))

    views, allowed = target_views(capture, name, teacher), allowed_core_seconds(TEACHER_SECONDS, capture)
    if core_seconds(identity({}), views) <= allowed:
        return {}
    light = {key: value for key, value in LIGHT_REGIONS.items() if name == "regions" and getattr(teacher, key) is None}
    keys = {key: value for key, value in light.items() if identity({key: value}) != identity({})}
    affordable = int(len(views) * allowed / core_seconds(identity(keys), views))
    held_out = sum(view.held_out for view in views)
    count = max(affordable - min(held_out, SCORED_VIEWS), FEWEST_TARGETS)
    if teacher.views is None and teacher.every == 1 and count < len(views) - held_out:
        keys["views"] = count
    if "crops" in keys:
        fraction = (count + min(held_out, SCORED_VIEWS)) / len(views) if "views" in keys else 1
        most = core_seconds(identity(keys), views) + CROPS_SECONDS * machine_speed() / fraction
        fitting = (crops for crops in MORE_CROPS if core_seconds(identity(keys | {"crops": crops}), views) <= most)
        keys["crops"] = next(fitting, keys["crops"])
    return {f"teacher.{key}": value for key, value in keys.items()}
