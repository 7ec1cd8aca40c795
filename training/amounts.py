"""How many steps and Gaussians a capture needs, by how much its photos hold."""

import math
from dataclasses import dataclass

from scene.detail import Detail
from training.settings import ScheduleSettings

FEWEST_VIEWS = 40  # schedule.max_passes counts fewer as so many, since growth needs its steps


@dataclass(frozen=True)
class Amounts:
    steps: int
    gaussians: int
    texture: float  # from 0 for a room to 1 for foliage; the exponent of the schedule's `fine_` factors


def usual_amounts(pixels: int, views: int, detail: Detail, effort: float, schedule: ScheduleSettings) -> Amounts:
    """For so many training views, with so many pixels in all."""
    texture = _log_progress(detail.texture, schedule.usual_texture, schedule.fine_texture)
    blur = 1 - _log_progress(detail.sharpness, schedule.blurred_sharpness, schedule.usual_sharpness)
    size, by_blur = math.sqrt(pixels), schedule.blurred_size**blur
    usual = schedule.steps_per_size * size
    wanted = max(usual * by_blur * schedule.fine_steps**texture, min(usual, schedule.min_passes * views))
    by_passes = min(schedule.max_passes * max(views, FEWEST_VIEWS) / wanted, 1) if wanted else 1
    steps = effort * min(max(by_passes * wanted, schedule.min_steps), schedule.max_steps)
    gaussians = schedule.gaussians_per_size * size * by_blur * schedule.fine_gaussians**texture
    return Amounts(max(int(round(steps, -2)), 100), round(gaussians * math.sqrt(effort * by_passes)), texture)


def _log_progress(value: float, start: float, stop: float) -> float:
    return math.log(min(max(value, start), stop) / start) / math.log(stop / start)
