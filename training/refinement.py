"""What training corrects in a capture: exposures, poses and the focal length."""

from functools import cache, partial
from typing import Any

from torch import Tensor

from rasterizer import Camera
from runs.alignment import moved_views
from runs.open import open_cameras
from runs.run import RunCamera
from scene.capture import Capture, View
from training.checkpoints import part_of
from training.placement.ranks import Ranks
from training.plan import Plan
from training.terms.cameras import CameraTerm
from training.terms.exposure import ExposureTerm
from training.terms.sightings import Sightings
from training.terms.term import TermContext
from training.training_data import TrainingData


class Refinement:
    def __init__(self, data: TrainingData, plan: Plan, context: TermContext, ranks: Ranks) -> None:
        settings, near = data.settings.refine, data.first.near
        self._inherited = _refined_by(data.settings.init, data.capture) if data.settings.init else {}
        self._sightings = sightings = cache(partial(Sightings.of, data.capture, context.device))
        self.exposure = ExposureTerm(context, ranks, plan, settings, sightings) if plan.refine_exposure else None
        moves_cameras = plan.refine_pose or plan.refine_focal
        self.cameras = CameraTerm(context, ranks, plan, settings, sightings, near) if moves_cameras else None
        terms = {"exposure": self.exposure, "cameras": self.cameras}
        self.terms = {name: term for name, term in terms.items() if term is not None}

    def camera(self, view: View) -> Camera:
        """As refined so far, in the capture's frame. For any of the capture's views, held out or not."""
        return self.cameras.camera_of(view) if self.cameras else self._inherited.get(view.name, view.camera)

    def run_cameras(self, views: list[View]) -> list[RunCamera]:
        cameras = []
        for view in views:
            camera, gains = self.camera(view), self.exposure.gains_of(view) if self.exposure else None
            given = None if camera is view.camera else view.camera
            cameras.append(RunCamera(view.name, camera, view.held_out, given, gains))
        return cameras

    def after_update(self, batch: range) -> bool:
        """Every rank calls it. True if cameras may have moved."""
        updated = [term.after_update(batch) for term in self.terms.values()]
        self._sightings.cache_clear()
        return any(updated)

    def metrics(self) -> dict[str, float]:
        return {name: value for term in self.terms.values() for name, value in term.metrics().items()}

    def state(self) -> dict[str, Tensor]:
        return {f"{name}/{key}": value for name, term in self.terms.items() for key, value in term.state().items()}

    def load_state(self, state: dict[str, Tensor]) -> None:
        for name, term in self.terms.items():
            term.load_state(part_of(state, f"{name}/"))


def describe_refinement(metrics: dict[str, Any]) -> str:
    """From a run's metrics; empty if the capture was good as it is."""
    texts = {
        "exposure_change_stops": "exposures by {exposure_change_stops:.2f} stops",
        "pose_change_degrees": "poses by {pose_change_degrees:.3f} degrees and {pose_change_distance:.2g} units",
        "focal_change": "the focal length by {focal_change:+.2%}",
    }
    changes = ", ".join(text.format(**metrics) for name, text in texts.items() if metrics.get(name))
    if metrics.get("exposure_drifts"):
        return f"{changes or 'nothing'}. The exposure drifts along the path; refine.drift=true evens that out."
    return changes


def _refined_by(run: str, capture: Capture) -> dict[str, Camera]:
    """By name: the cameras that its model fits, if that run refined them from this capture's."""
    sizes = {view.name: (view.camera.width, view.camera.height) for view in capture.views}
    refined = [named for named in open_cameras(run) if named.given is not None and named.name in sizes]
    if moved_views(refined, capture):
        return {}
    return {named.name: named.camera.resized(*sizes[named.name]) for named in refined}
