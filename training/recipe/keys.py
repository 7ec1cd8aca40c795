"""Chosen keys, by their dotted names, and the time that they must fit.

That follows the capture and the number of threads, and never a timing, so one machine always chooses the same.
"""

import math
from dataclasses import replace
from typing import Any

import torch

from scene.capture import Capture
from utils.duration import speedup

TEACHER_SECONDS, STEPS_SECONDS = 120.0, 80.0  # for up to USUAL_VIEWS; more get more, by the root of their number
USUAL_VIEWS, MOST_GROWTH = 32, 3.0
FEWEST_THREADS = 2  # one thread takes longer over the work of two

Keys = dict[str, Any]


def with_keys(settings: Any, keys: Keys) -> Any:
    for key, value in keys.items():
        group, _, inner = key.partition(".")
        settings = replace(settings, **{group: with_keys(getattr(settings, group), {inner: value}) if inner else value})
    return settings


def allowed_core_seconds(seconds: float, capture: Capture) -> float:
    return seconds * machine_speed() * min(max(math.sqrt(len(capture.views) / USUAL_VIEWS), 1), MOST_GROWTH)


def machine_speed() -> float:
    """Over one core's."""
    return speedup(max(torch.get_num_threads(), FEWEST_THREADS))
