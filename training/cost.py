"""About how long a run's steps will take, and the key that shortens them."""

import math
from contextlib import suppress
from dataclasses import replace

import torch

from scene.capture import Capture
from training.plan import Plan
from training.training_data import TrainingData
from utils.duration import on_this_cpu, spoken
from utils.user_error import UserError

# A step's seconds: fixed, for each million Gaussians of the budget, and for each megapixel. On an H100, and on one core
# with AVX-512.
_STEP_SECONDS = {"cuda": (2e-4, 2.5e-4, 4.5e-4), "cpu": (0.0, 0.33, 0.15)}
_SLOWDOWN_WITHOUT_AVX512 = 1.6
_CHANNELS_AS_SLOW_AS_COLOUR = {"cuda": 40, "cpu": 19}
_LONG_SECONDS = {"cuda": 15, "cpu": 3600}  # of one core; most cards take several times an H100's
QUICK_PIXELS = 1_500_000
QUICK_EFFORT = 0.3


def cost_line(data: TrainingData, plan: Plan, steps_done: int, device: torch.device) -> str:
    targets = len(data.target_views())
    seconds = steps_seconds(data.capture, plan, targets, steps_done, device)
    words, where = (spoken, "at one H100's rate") if device.type == "cuda" else (on_this_cpu, "on this CPU")
    line = f"The steps take roughly {words(seconds)} {where}"
    if steps_done == 0 and seconds > _LONG_SECONDS[device.type]:
        key, quicker = _quicker(data)
        with suppress(UserError):  # other keys rule that plan out
            if (fewer := steps_seconds(quicker.capture, quicker.plan(), targets, 0, device)) < 0.6 * seconds:
                line += f", and {words(fewer)} with {key}, which gives less detail"
    return line


def step_seconds(gaussians: int, pixels: float, channels: float, device: torch.device) -> float:
    """On an H100, or on one core of this processor."""
    fixed, per_gaussians, per_pixels = _STEP_SECONDS[device.type]
    seconds = (
        fixed
        + (per_gaussians * gaussians + per_pixels * pixels * (1 + channels / _CHANNELS_AS_SLOW_AS_COLOUR[device.type]))
        / 1e6
    )
    is_slower = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() != "AVX512"
    return seconds * _SLOWDOWN_WITHOUT_AVX512 if is_slower else seconds


def steps_seconds(capture: Capture, plan: Plan, targets: int, steps_done: int, device: torch.device) -> float:
    """Of the steps that are left, likewise. So many training views have a target."""
    views, steps = capture.train_views, plan.iterations - steps_done
    pixels = sum(view.camera.width * view.camera.height for view in views) / len(views)
    with_features = min(plan.iterations - plan.feature_start, steps) * (
        targets / len(views) if plan.feature_start else 1
    )
    with_features += targets * (steps_done <= plan.feature_start)  # the lift
    pictures = 0.0
    for last_step, scale in (*plan.levels, (plan.iterations, 1.0)):
        on_level = max(min(last_step, plan.iterations) - steps_done, 0)
        pictures, steps_done = pictures + on_level * scale**2, steps_done + on_level
    if not steps:
        return 0.0
    channels = plan.feature_dim * with_features / pictures
    return steps * step_seconds(plan.densify.budget, pixels * pictures / steps, channels, device)


def _quicker(data: TrainingData) -> tuple[str, TrainingData]:
    """Smaller photos if they are large, and otherwise less effort."""
    settings, scene, views = data.settings, data.settings.scene, data.capture.views
    pixels = max(view.camera.width * view.camera.height for view in views)
    if pixels <= QUICK_PIXELS or scene.size is not None or scene.resolution is not None:
        effort = QUICK_EFFORT * (settings.effort or 1)
        return f"effort={effort:.2g}", replace(data, settings=replace(settings, effort=effort))
    downscale = scene.downscale or 1
    factor = math.ceil(downscale * math.sqrt(pixels / QUICK_PIXELS))
    views = [view.shrunk_to(int(max(view.camera.width, view.camera.height) * downscale / factor)) for view in views]
    return f"scene.downscale={factor}", replace(data, capture=replace(data.capture, views=views))
