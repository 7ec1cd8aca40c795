"""The run that a command's keys name."""

from dataclasses import replace

from configs.run_schema import RunChoice
from runs.open import open_run
from runs.run import Run
from teachers.custom import chosen_teacher, with_teacher
from teachers.settings import TeacherChoice
from utils.pick_device import pick_device


def open_chosen_run(keys: RunChoice, teacher: TeacherChoice | None = None, *, with_features: bool = True) -> Run:
    """Prints its summary. `teacher` names the user's class that trained it, if one did."""
    run = open_run(keys.run, pick_device(keys.device), keys.iteration, keys.run_axes, with_features=with_features)
    print(run.summary(with_features=with_features))
    return run if teacher is None else replace(run, teacher=with_teacher(run.teacher, chosen_teacher(teacher)))
