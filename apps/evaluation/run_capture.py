"""The capture and the targets that a run was trained on, opened again."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from apps.asking.views import named_views
from runs.run import Run
from scene.capture import Capture, View
from scene.open_scene import open_scene
from scene.settings import SceneSettings
from teachers.custom import settings_for, teacher_of
from teachers.settings import TeacherSettings
from teachers.target_set import TargetSet, prepare_targets
from utils.user_error import UserError

S = TypeVar("S", SceneSettings, TeacherSettings)


def open_capture(run: Run, path: str | None) -> Capture:
    """The capture that the run was trained on, read as it was then; from `path` if it has moved."""
    if not run.cameras:
        raise UserError(f"run '{run.folder}' has no cameras to compare photos from")
    if "scene" in run.config:
        settings = _stored(SceneSettings, run.config["scene"])
    elif (original := run.config.get("original")) is not None:
        settings = SceneSettings(
            path=str(original.get("source_path")),
            images=original.get("images"),
            resolution=original.get("resolution") or -1,
            masks="none",
            background=list(run.model.background),
        )
    elif path is None:
        raise UserError(f"run '{run.folder}' does not name its capture")
    else:
        settings = SceneSettings()
    return open_scene(replace(settings, path=path or settings.path, url=None), run=run.folder, may_solve=False)


def views_of_run(run: Run, capture: Capture) -> dict[str, View]:
    """The capture's views with the run's split, by the run's names."""
    by_name = {named.name: named for named in run.cameras}
    views = {}
    for view in capture.views:
        found = [by_name[view.name]] if view.name in by_name else named_views(run.cameras, view.name)
        if len(found) == 1:
            views[found[0].name] = replace(view, held_out=found[0].held_out)
    if not views:
        raise UserError(f"the capture '{capture.root}' has none of the run's photos, such as '{run.cameras[0].name}'")
    return views


def scene_name(run: Run, capture: Capture | None) -> str | None:
    """A named scene's name, or else that of the capture's folder."""
    stored = run.config.get("scene") or {}
    path = stored.get("path") if capture is None else capture.root.absolute()
    return stored.get("name") or (Path(path).name if path else None)


def scored_views(views: Mapping[str, View]) -> dict[str, View]:
    """The held-out views, or the training views of a run without any."""
    return {name: view for name, view in views.items() if view.held_out} or dict(views)


def open_targets(run: Run, capture: Capture, views: Mapping[str, View]) -> TargetSet | None:
    """None for a run without a teacher."""
    if run.model.features is None or run.teacher is None:
        return None
    capture = replace(capture, views=list(views.values()))
    keys = run.config.get("teacher") or run.teacher
    settings = _stored(TeacherSettings, keys).following(keys)
    if run.teacher["name"] != "regions":  # whose targets alone are made of the masks
        settings = replace(settings, masks=None)
    if capture.test_views and not (settings.every == 1 if settings.held_out is None else settings.held_out):
        raise UserError("the held-out views have no targets; train with teacher.held_out=true.")
    if (custom := teacher_of(run.teacher)) is not None:  # whose code may have changed, and then so does its cache
        settings = settings_for(custom, settings)
    targets = prepare_targets(capture, settings, run.model.means.device, custom)
    if targets is not None and targets.channels != run.model.channels:
        raise UserError(f"'{targets.folder}' now holds features of another width.")
    return targets


def _stored(kind: type[S], values: Any) -> S:
    try:
        return kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})
    except TypeError as error:
        raise UserError(f"the run's config.yaml holds a value of the wrong type ({error})") from error
