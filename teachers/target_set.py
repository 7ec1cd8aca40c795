"""The targets of one capture under one teacher."""

from functools import partial
from pathlib import Path

import torch

from scene.capture import Capture, View
from scene.tabletop import FEATURE_FOLDER
from teachers.cache import read_target, target_files, teacher_folder
from teachers.extraction import extract, load_teacher, model_identity
from teachers.settings import DEFAULT_MODELS, Identity, TeacherSettings
from teachers.targets import Loader, RegionTarget, Target
from teachers.user_files import open_files
from teachers.weights_stamp import check_weights


class TargetSet:
    """Reads a view's target from disk when asked, on the CPU, from any thread; it keeps none in memory."""

    def __init__(self, identity: Identity, folder: Path, loaders: dict[str, Loader]) -> None:
        self.identity = identity
        self.folder = folder
        first = next(iter(loaders.values()))()
        self.channels, self.are_regions = first.channels, isinstance(first, RegionTarget)
        self._loaders = loaders

    def has(self, view: View) -> bool:
        return view.name in self._loaders

    def load(self, view: View) -> Target:
        return self._loaders[view.name]()

    def summary(self) -> str:
        count = f"{len(self._loaders):,} target{'s' * (len(self._loaders) != 1)}"
        return f"Teacher {self.identity['name']}: {count} of {self.channels} channels in {self.folder}"


def prepare_targets(capture: Capture, settings: TeacherSettings, device: torch.device) -> TargetSet | None:
    """The capture's targets, or None for teacher=none. A model is loaded only if the cache lacks some."""
    if settings.name == "none":
        return None
    name, views = _name_and_views(capture, settings)
    if name not in DEFAULT_MODELS:
        return TargetSet(*open_files(name, settings, capture, views))
    identity, folder, files = _fill_cache(name, views, settings, device)
    return TargetSet(identity, folder, {name: partial(read_target, file) for name, file in files.items()})


def extract_share(capture: Capture, settings: TeacherSettings, device: torch.device, share: slice) -> None:
    """Put that part of the views' targets in the cache, while other processes see to the rest."""
    name, views = _name_and_views(capture, settings)
    if name in DEFAULT_MODELS:
        _fill_cache(name, views[share], settings, device)


def _name_and_views(capture: Capture, settings: TeacherSettings) -> tuple[str, list[View]]:
    with_held_out = settings.every == 1 if settings.held_out is None else settings.held_out
    views = capture.train_views[:: settings.every] + (capture.test_views if with_held_out else [])
    name = settings.name
    if name == "auto":
        name = "synthetic" if (capture.root / FEATURE_FOLDER).is_dir() else "regions"
    return name, views


def _fill_cache(
    name: str, views: list[View], settings: TeacherSettings, device: torch.device
) -> tuple[Identity, Path, dict[str, Path]]:
    identity = model_identity(name, settings)
    folder = teacher_folder(identity)
    files = target_files(folder, views)
    check_weights(identity, folder, stamp=False)
    if missing := [view for view in views if not files[view.name].exists()]:
        teacher = load_teacher(identity, device)
        check_weights(identity, folder, stamp=True)
        extract(teacher, name, missing, files, settings.batch_size, device)
        del teacher
        torch.cuda.empty_cache()
    return identity, folder, files
