"""What a run would take on this CPU, before its teacher or its first Gaussians exist."""

from dataclasses import dataclass
from functools import cached_property

import torch

from gaussian_model.from_points import model_from_points
from scene.capture import Capture
from scene.detail import Detail, photo_detail
from teachers.cost import core_seconds
from teachers.extraction import model_identity
from teachers.settings import CUSTOM, DEFAULT_MODELS, TeacherSettings
from teachers.target_set import missing_views, teacher_name
from teachers.view_choice import target_views
from training.cost import steps_seconds
from training.plan import Plan, make_plan
from training.settings import TrainSettings
from utils.device_memory import usable_memory
from utils.duration import on_this_cpu

_OBJECTS_SECONDS = (30.0, 0.5)  # fixed, and for each view with masks
_CHANNELS, _USUAL_CHANNELS = {"none": 0, "dinov2": 384, "sam": 256}, 768
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Forecast:
    """Its seconds are one core's."""

    capture: Capture
    teacher: TeacherSettings

    def line(self, settings: TrainSettings) -> str:
        seconds = {"the teacher": self.teacher_seconds, "the steps": self.steps_seconds(self.plan(settings))}
        if self._name == "regions" and settings.objects:
            seconds["the objects"] = _OBJECTS_SECONDS[0] + _OBJECTS_SECONDS[1] * self._target_count
        parts = ", ".join(f"{name} {on_this_cpu(each)}" for name, each in seconds.items() if each)
        unknown = ", besides your own teacher" if self._name == CUSTOM else ""
        return f"Roughly {on_this_cpu(sum(seconds.values()))} on this CPU{unknown}: {parts}"

    @cached_property
    def teacher_seconds(self) -> float:
        if self._name not in DEFAULT_MODELS:
            return 0.0
        return core_seconds(model_identity(self._name, self.teacher), missing_views(self.capture, self.teacher))

    def plan(self, settings: TrainSettings, points: int | None = None) -> Plan:
        """From so many points; by default the capture's."""
        one = model_from_points(torch.zeros(1, 3), torch.zeros(1, 3), 0, 1.0)
        first = one.select(torch.zeros(points or len(self.capture.points), dtype=torch.int64))
        channels = _CHANNELS.get(self._name, _USUAL_CHANNELS)
        channels = channels and (settings.features.dim or channels)
        return make_plan(settings, self.capture, first, channels, self._target_count, usable_memory(_CPU), self._detail)

    def steps_seconds(self, plan: Plan) -> float:
        return steps_seconds(self.capture, plan, self._target_count, 0, _CPU)

    @property
    def _name(self) -> str:
        return teacher_name(self.capture, self.teacher)

    @cached_property
    def _target_count(self) -> int:
        return sum(not view.held_out for view in target_views(self.capture, self._name, self.teacher))

    @cached_property
    def _detail(self) -> Detail:
        return photo_detail(self.capture.train_views)
