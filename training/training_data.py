"""What a run trains on and starts from."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from gaussian_model.model import GaussianModel
from rasterizer import BuildError
from rasterizer.native.backend import backend_for
from runs.run import TeacherIdentity
from scene.capture import Capture, View
from scene.detail import Detail, photo_detail
from teachers.custom import CustomTeacher
from teachers.early_teacher import EarlyTeacher
from teachers.target_set import TargetSet, begin_targets, extract_shard, prepare_targets
from training.distributed.ranks import Ranks
from training.first_model import first_model
from training.learning_rates import feature_decay_at, learning_rates_at
from training.plan import Plan, make_plan
from training.refinement.adjusted_capture import StoredCameras, adjusted_capture
from training.settings import TrainSettings
from utils.device_memory import usable_memory
from utils.user_error import UserError

OVERLAPPING_DEVICES = ("cuda",)  # on a CPU, either task alone keeps every core busy
ROOMY_BYTES = 20 * 2**30  # free; the default teacher surely fits in the half that a plan leaves


@dataclass(frozen=True)
class TrainingData:
    settings: TrainSettings
    memory_bytes: int  # for the whole model
    capture: Capture
    first: GaussianModel
    targets: TargetSet | None

    @property
    def teacher(self) -> TeacherIdentity | None:
        return self.targets.identity if self.targets else None

    def plan(self, **changes: int) -> Plan:
        """For the settings with those `changes`."""
        settings = replace(self.settings, **changes)  # type: ignore[arg-type]
        return make_plan(settings, self.capture, self.first, *self._target_counts(), self.memory_bytes, self._detail)

    def is_open_ended(self, plan: Plan) -> bool:
        """Whether a longer run would take the same steps first, so that this one can be continued."""
        longer = self.plan(iterations=100 * plan.iterations + 100_000)
        return replace(longer, iterations=plan.iterations) == plan and all(
            at(plan.iterations, self.settings, plan) == at(plan.iterations, self.settings, longer)
            for at in (learning_rates_at, feature_decay_at)
        )

    def summary(self) -> dict[str, object]:
        """Enough to tell these inputs from others, wherever their files are."""
        views = self.capture.train_views
        listed = repr([(view.name, view.camera.width, view.camera.height) for view in views])
        channels, target_count = self._target_counts()
        return {
            "training views": len(views),
            "hash of photo names and sizes": hashlib.sha256(listed.encode()).hexdigest()[:8],
            "scene extent": f"{self.capture.extent:.6g}",
            "first Gaussians": len(self.first),
            "targets": target_count,
            "teacher channels": channels,
        }

    def first_within(self, plan: Plan) -> GaussianModel:
        """A random part of the first Gaussians, if they are more than the cap and not to be kept as they are."""
        if self.settings.init is not None or len(self.first) <= plan.densify.max_gaussians:
            return replace(self.first, objects=None)
        shuffled = torch.randperm(len(self.first), generator=torch.Generator().manual_seed(self.settings.seed))
        return self.first.select(shuffled[: plan.densify.max_gaussians])

    def target_views(self) -> list[View]:
        """The training views that have a target."""
        return list(filter(self.targets.has, self.capture.train_views)) if self.targets else []

    @cached_property
    def _detail(self) -> Detail:
        return photo_detail(self.capture.train_views)

    def _target_counts(self) -> tuple[int, int]:
        return self.targets.channels if self.targets else 0, len(self.target_views())


def open_data(
    settings: TrainSettings,
    capture: Capture,
    ranks: Ranks,
    custom: CustomTeacher | None = None,
    stack: ExitStack | None = None,
    cameras: StoredCameras | None = None,
    early: EarlyTeacher | None = None,
) -> TrainingData:
    """Builds the kernels, adjusts the cameras unless a run gives its own, and extracts the targets that no cache has.

    With a `stack`, the extraction may go on in the background until that closes: see `TargetSet.extraction`.
    """
    print(capture.summary())
    device, begun = ranks.device, None
    if stack is not None and overlaps_teacher(ranks, custom):
        loading = early.take() if early else None
        begun = begin_targets(capture, settings.teacher, device, stack, loading, _is_roomy(device))
    try:
        backend_for(device)
        adjusted = adjusted_capture(capture, settings, ranks, cameras)
        first = first_model(adjusted, settings, device if ranks.size == 1 else torch.device("cpu"))
    except BuildError as error:
        raise UserError(str(error)) from error
    if ranks.size > 1:
        extract_shard(capture, settings.teacher, device, slice(ranks.rank, None, ranks.size), custom)
    smallest_memory = min(ranks.all_gather(usable_memory(device), patient=True))
    targets = begun() if begun else prepare_targets(capture, settings.teacher, device, custom)
    if targets and targets.extraction and not _has_room_to_train(device):
        targets.extraction.wait()
    data = TrainingData(settings, smallest_memory * ranks.memories, adjusted, first, targets)
    if targets is not None:
        print(targets.summary())
        if not data.target_views():
            raise UserError("no training view has a feature target; check teacher.path, or use teacher=none.")
    return data


def overlaps_teacher(ranks: Ranks, custom: CustomTeacher | None) -> bool:
    return ranks.device.type in OVERLAPPING_DEVICES and ranks.size == 1 and custom is None


def _is_roomy(device: torch.device) -> bool:
    return device.type == "cuda" and min(torch.cuda.mem_get_info(device)[0], usable_memory(device)) > ROOMY_BYTES


def _has_room_to_train(device: torch.device) -> bool:
    """Beside the teacher, whose first batch has shown what it takes. A plan may fill half the memory."""
    if device.type != "cuda":
        return True
    usable = usable_memory(device)
    return min(torch.cuda.mem_get_info(device)[0], usable - torch.cuda.memory_reserved(device)) > 0.6 * usable
