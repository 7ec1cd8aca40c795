"""Training from Python, and the way from a config's `_target_` to an object. docs/extending.md describes both."""

import inspect
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from feature3dgs.arguments import path_text
from feature3dgs.interface import TrainedScene, load
from feature3dgs.keywords import train_settings
from gaussian_model.densify.strategy import Strategy
from gaussian_model.step_rendering import StepRendering
from rasterizer import rasterize
from scene.capture import View
from teachers.custom import CustomTeacher, checked_teacher, chosen_teacher, settings_for
from training import job
from training.placement.launch import own_device_name
from training.settings import TrainSettings
from training.terms.term import Term
from training.trainer import Extensions
from utils.instantiate import instantiated
from utils.machine_errors import machine_errors_as_user_errors
from utils.stopwatch import Stopwatch
from utils.user_error import UserError

__all__ = ["StepRendering", "Strategy", "Term", "View", "rasterize", "train"]

T = TypeVar("T")


@machine_errors_as_user_errors()
def train(path: str | Path | None = None, **keys: Any) -> TrainedScene:
    """Train on the capture at `path`, or on the built-in scene, with train.py's keys. Sections are dictionaries."""
    terms, strategy = keys.pop("terms", ()), keys.pop("strategy", None)
    terms = list(terms) if isinstance(terms, Iterable) and not isinstance(terms, Mapping | str) else [terms]
    if keys.get("teacher", "") is None:
        raise UserError('teacher is None; write teacher="none" to train colour only, or leave it out for the default.')
    teacher = None if isinstance(keys.get("teacher", ""), str | Mapping) else checked_teacher(keys.pop("teacher"))
    settings = replace(train_settings(keys, path_text("path", path)), terms=terms, strategy=strategy)
    if teacher is None:
        teacher = chosen_teacher(settings.teacher)
    else:
        target, arguments = _class_name(teacher), _arguments(teacher)
        settings.teacher = replace(settings.teacher, _target_=target, arguments=arguments)
    with torch.cuda.device(torch.cuda.current_device() if torch.cuda.is_available() else -1):  # the caller's stays
        folder, _ = run_training(settings, teacher)
    return load(folder, device=own_device_name(settings.device), teacher=teacher)


def run_training(
    given: TrainSettings, teacher: CustomTeacher | None = None, clock: Stopwatch | None = None
) -> job.Result:
    """Its `terms` and `strategy` are objects or `_target_` dictionaries. The run records them as plain values."""
    terms = [_object_of(term, Term, "terms") for term in given.terms]
    strategy = None if given.strategy is None else _object_of(given.strategy, Strategy, "strategy")
    settings = replace(
        given, terms=list(map(_described, given.terms)), strategy=strategy and _described(given.strategy)
    )
    teacher = chosen_teacher(given.teacher) if teacher is None else teacher
    settings.teacher = settings_for(teacher, given.teacher)
    # The run does not record how it was watched, so it can be resumed with or without the viewer.
    settings = replace(
        settings, **{key: getattr(TrainSettings, key) for key in ("viewer", "viewer_host", "viewer_port")}
    )
    viewer: Any = nullcontext()
    if given.viewer:
        from viewer.live import live_viewer

        viewer = live_viewer(given.viewer_host, given.viewer_port)
    with viewer as hook:
        return job.train(settings, hook, Extensions(terms, strategy, teacher), clock)


def _object_of(given: Any, kind: type[T], key: str) -> T:
    made = instantiated(given) if isinstance(given, Mapping) and "_target_" in given else given
    if not isinstance(made, kind):
        raise UserError(
            f"{key} holds {given!r}, which is no feature3dgs.{kind.__name__}. Give an instance of a subclass, or "
            "{_target_: module.Class}."
        )
    return made


def _described(given: Any) -> Any:
    """As plain values, with a `_target_` for an object."""
    if isinstance(given, Mapping):
        return {name: _described(value) for name, value in given.items()}
    if isinstance(given, list | tuple):
        return list(map(_described, given))
    if given is None or type(given) in (bool, int, float, str) or isinstance(given, Path):
        return str(given) if isinstance(given, Path) else given
    return {"_target_": _class_name(given), **(_arguments(given) if isinstance(given, Term | Strategy) else {})}


def _class_name(given: object) -> str:
    return f"{type(given).__module__}.{type(given).__qualname__}"


def _arguments(given: object) -> dict[str, Any]:
    """Those of its constructor that it keeps as attributes of the same name."""
    kept = getattr(given, "__dict__", {})
    return {name: _described(kept[name]) for name in inspect.signature(type(given).__init__).parameters if name in kept}
