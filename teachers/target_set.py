"""The targets of one capture under one teacher."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import torch

from scene.capture import Capture, View
from scene.tabletop import FEATURE_FOLDER
from scene.upright import quarter_turns
from teachers.background import BackgroundExtraction
from teachers.cache import holds_masks, read_masks, read_target, target_files, teacher_folder
from teachers.cost import core_seconds
from teachers.custom import CustomTeacher, MissingTeacher, as_records, holding
from teachers.early_teacher import load_in_background
from teachers.extraction import Teacher, extract, load_teacher, model_identity, progress_bar
from teachers.fingerprint import staying_itself
from teachers.masks.given import GivenMasks
from teachers.settings import CUSTOM, DEFAULT_MODELS, Identity, TeacherSettings
from teachers.targets import Loader, MaskLoader, Masks, RegionTarget, Target, valid_cells
from teachers.user_files import open_files
from teachers.view_choice import target_views
from teachers.weights_stamp import check_weights
from utils.duration import on_this_cpu

Read = TypeVar("Read", bound=Target | Masks)

_CACHED = (*DEFAULT_MODELS, CUSTOM)


class TargetSet:
    """Reads a view's target from disk when asked, on the CPU, from any thread; it keeps none in memory."""

    def __init__(
        self,
        identity: Identity,
        folder: Path,
        loaders: dict[str, Loader],
        masks: dict[str, MaskLoader] | None = None,
        example: Target | None = None,
    ) -> None:
        self.identity = identity
        self.folder = folder
        self.extraction: BackgroundExtraction | None = None  # until that is done, no target may be loaded
        first = example or next(iter(loaders.values()))()
        self.channels, self.are_regions = first.channels, isinstance(first, RegionTarget)
        self._loaders, self._masks = loaders, masks or {}

    def has(self, view: View) -> bool:
        return view.name in self._loaders

    def load(self, view: View) -> Target:
        return self._loaders[view.name]()

    def has_masks(self, view: View) -> bool:
        return view.name in self._masks

    def load_masks(self, view: View) -> Masks:
        return self._masks[view.name]()

    def take_masks(self, given: GivenMasks) -> None:
        """In place of its own. A mask's embedding is the mean of the target under it."""
        views = filter(self.has, given.views)
        self._masks = {view.name: partial(given.described_by, self._loaders[view.name], view) for view in views}

    def summary(self) -> str:
        count = f"{len(self._loaders):,} target{'s' * (len(self._loaders) != 1)}"
        held = f"{count} of {self.channels} channels in {self.folder}"
        if self.identity["name"] == CUSTOM:
            return f"Teacher '{self.identity['model']}': {held}"
        return f"Teacher {self.identity['name']}: {held}"


def prepare_targets(
    capture: Capture, settings: TeacherSettings, device: torch.device, custom: CustomTeacher | None = None
) -> TargetSet | None:
    """The capture's targets, or None for teacher=none. A model is loaded only if the cache lacks some.

    `custom` is the user's teacher, if the settings name one. Their `_target_` is never imported here.
    """
    name = teacher_name(capture, settings)
    if name == "none":
        return None
    if name not in _CACHED:
        views = target_views(capture, name, settings)
        given = _given_masks(capture, settings)
        targets = TargetSet(*open_files(name, settings, capture, views))
        if given:
            given.digests(list(filter(given.has, views)))
            targets.take_masks(given)
        return targets
    wanted = _CachedTargets(capture, name, settings)
    wanted.fill(settings.batch_size, device, custom)
    return wanted.target_set(custom)


def begin_targets(
    capture: Capture,
    settings: TeacherSettings,
    device: torch.device,
    stack: ExitStack,
    loading: Future[Teacher] | None = None,
    is_roomy: bool = False,
) -> Callable[[], TargetSet | None]:
    """As `prepare_targets`, but a built-in model extracts in the background, until it is done or `stack` closes.

    The function that is returned waits for the first targets, which show their kind and the memory that the teacher
    takes. Where the device `is_roomy`, it does not wait for those of regions.
    """
    if (name := teacher_name(capture, settings)) not in DEFAULT_MODELS:
        return partial(prepare_targets, capture, settings, device)
    wanted = _CachedTargets(capture, name, settings)
    if not (missing := wanted.missing()):
        return partial(wanted.target_set, None)
    teacher = loading or load_in_background(wanted.identity, device)

    def batches() -> Generator[int, None, None]:
        yield from wanted.batches(missing, settings.batch_size, device, None, teacher.result())

    extraction = stack.enter_context(closing(BackgroundExtraction(batches(), name, len(missing), device)))

    def begun() -> TargetSet:
        example = None
        if name == "regions" and is_roomy and settings.batch_size is None:
            example = RegionTarget(torch.zeros(1, 1), torch.zeros(1, teacher.result().channels))  # type: ignore[attr-defined]
        else:
            extraction.wait_for_first()
        targets = wanted.target_set(None, example)
        targets.extraction = extraction
        return targets

    return begun


def extract_shard(
    capture: Capture, settings: TeacherSettings, device: torch.device, shard: slice, custom: CustomTeacher | None = None
) -> None:
    """Put that shard of the views' targets in the cache, while other processes see to the rest."""
    if (name := teacher_name(capture, settings)) in _CACHED:
        _CachedTargets(capture, name, settings).fill(settings.batch_size, device, custom, shard)


def missing_views(capture: Capture, settings: TeacherSettings) -> list[View]:
    """Those whose target a built-in model has yet to compute. With the user's masks, which are not read here, all."""
    name = teacher_name(capture, settings)
    if settings.masks is not None:
        return target_views(capture, name, settings)
    return list(_CachedTargets(capture, name, settings).missing())


class _CachedTargets:
    """The files that a teacher's settings ask for."""

    def __init__(self, capture: Capture, name: str, settings: TeacherSettings) -> None:
        self.identity = model_identity(name, settings)
        self.folder = teacher_folder(self.identity)
        self._given = given = _given_masks(capture, settings)
        self._embeds_given = "masks" in self.identity  # then its targets are made of them
        views = target_views(
            replace(capture, views=given.views) if given and self._embeds_given else capture, name, settings
        )
        digests = given.digests(list(filter(given.has, views))) if given else {}
        # SAM's embedding is decoded in rendered views, which are not rotated.
        is_rotated = settings.upright is not False and name != "sam"
        self._turns = quarter_turns(capture, views) if is_rotated else dict.fromkeys(views, 0)
        self.files = target_files(self.folder, self._turns, digests if self._embeds_given else {})

    def fill(
        self, batch_size: int | None, device: torch.device, custom: CustomTeacher | None, shard: slice = slice(None)
    ) -> None:
        if missing := self.missing(shard):
            batches = self.batches(missing, batch_size, device, custom)
            name = self.identity["model" if self.identity["name"] == CUSTOM else "name"]
            if self.identity["name"] != CUSTOM and device.type == "cpu":
                print(f"The teacher takes roughly {on_this_cpu(core_seconds(self.identity, missing))} on this CPU")
            with staying_itself(custom), closing(batches), progress_bar(str(name), len(missing)) as progress:
                for count in batches:
                    progress.update(count)
            torch.cuda.empty_cache()

    def missing(self, shard: slice = slice(None)) -> dict[View, int]:
        """With their turns to upright."""
        check_weights(self.identity, self.folder, stamp=False)
        return {view: turn for view, turn in list(self._turns.items())[shard] if not self.files[view.name].exists()}

    def batches(
        self,
        missing: dict[View, int],
        batch_size: int | None,
        device: torch.device,
        custom: CustomTeacher | None,
        teacher: Teacher | None = None,
    ) -> Generator[int, None, None]:
        """The teacher is loaded now, unless it is given, and freed when they end."""
        if teacher is None:
            teacher = self._checked(custom) if self.identity["name"] == CUSTOM else load_teacher(self.identity, device)
        check_weights(self.identity, self.folder, stamp=True)
        return extract(teacher, missing, self.files, batch_size, device, self._given if self._embeds_given else None)

    def target_set(self, custom: CustomTeacher | None, example: RegionTarget | None = None) -> TargetSet:
        """Once a file is there, unless an `example` says what they will hold."""
        loaders: dict[str, Loader] = {view.name: partial(self._read, read_target, view) for view in self._turns}
        masks: dict[str, MaskLoader] = {view.name: partial(self._read, read_masks, view) for view in self._turns}
        written, identity = filter(Path.exists, self.files.values()), self.identity
        has_masks = example is not None or holds_masks(file := next(written))
        first = example or read_target(file)
        if identity["name"] == CUSTOM:
            identity = holding(identity | {"channels": first.channels}, custom)
        targets = TargetSet(identity, self.folder, loaders, masks if has_masks else {}, first)
        if self._given and not self._embeds_given:
            targets.take_masks(self._given)
        return targets

    def _read(self, read: Callable[[Path], Read], view: View) -> Read:
        cached, inside = read(self.files[view.name]), view.recipe.inside_border(view.camera.width, view.camera.height)
        if inside is None:
            return cached
        return cast(Read, cached.within(valid_cells(torch.from_numpy(inside), cached.size)))

    def _checked(self, custom: CustomTeacher | None) -> Teacher:
        if custom is None:
            raise MissingTeacher(
                f"the cache lacks targets of the teacher '{self.identity['model']}'. Give it again: as teacher=... in "
                "Python, or as teacher._target_=module.Class."
            )
        cached = next(self.folder.glob("[!.]*.safetensors"), None)
        return as_records(custom, None if cached is None else read_target(cached).channels)


def teacher_name(capture: Capture, settings: TeacherSettings) -> str:
    return settings.resolved_name((capture.root / FEATURE_FOLDER).is_dir())


def _given_masks(capture: Capture, settings: TeacherSettings) -> GivenMasks | None:
    return None if settings.masks is None else GivenMasks(settings.masks, capture)
