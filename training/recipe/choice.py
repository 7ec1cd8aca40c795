"""Filling in a new run's `recipe` and the null keys that follow it, and saying what they became."""

from dataclasses import replace

import torch

from scene.capture import Capture, View
from training.recipe.forecast import Forecast
from training.recipe.inputs import input_keys
from training.recipe.keys import Keys, with_keys
from training.recipe.steps import step_keys
from training.settings import TrainSettings


def with_chosen_work(given: TrainSettings, capture: Capture, device: torch.device) -> TrainSettings:
    """`capture` is as `given` opens it. On a CPU this also says how long the run will take."""
    is_light = _recipe(given, device) == "light"
    keys = input_keys(given, capture) if is_light else {}
    if factor := keys.get("scene.downscale"):
        capture = replace(capture, views=[_downscaled(view, factor) for view in capture.views])
    forecast = Forecast(capture, with_keys(given, keys).teacher)
    is_built_in = given.scene.name is None and given.scene.path is None  # which is made for a CPU
    if is_light and given.effort is None and given.init is None and not is_built_in:
        keys |= step_keys(given, forecast)
    settings = _announced(given, keys, device)
    if device.type == "cpu" and (keys or forecast.teacher_seconds):
        print(forecast.line(settings), flush=True)
    return settings


def with_chosen_inputs(given: TrainSettings, capture: Capture, device: torch.device) -> TrainSettings:
    """With the part of that choice that decides the targets."""
    return _announced(given, input_keys(given, capture) if _recipe(given, device) == "light" else {}, device)


def _recipe(given: TrainSettings, device: torch.device) -> str:
    return given.recipe if given.recipe != "auto" else "light" if device.type == "cpu" else "full"


def _announced(given: TrainSettings, keys: Keys, device: torch.device) -> TrainSettings:
    if keys:
        print(f"A light recipe, to suit a CPU: {' '.join(f'{key}={value}' for key, value in keys.items())}")
        print("  recipe=full takes longer, and gives more detail and more small objects")
    usual = {"recipe": _recipe(given, device), "effort": given.effort or 1.0}
    return with_keys(given, usual | {"scene.downscale": given.scene.downscale or 1.0} | keys)


def _downscaled(view: View, factor: int) -> View:
    camera = view.camera
    return replace(view, camera=camera.resized(round(camera.width / factor), round(camera.height / factor)))
