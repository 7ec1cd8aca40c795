"""Each training view's pose, and the focal length that all views share."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from gaussian_model.step_rendering import StepRendering
from rasterizer import Camera
from rasterizer.fused.view_sums import CAMERA_SUMS, normal_equations
from scene.camera_moves import (
    flow_radians,
    fraction_along,
    moved_poses,
    neighbour_correlation,
    newton_moves,
    without_common_motion,
    without_drift,
)
from scene.capture import View
from training.ladder import scale_at
from training.placement.ranks import Ranks
from training.plan import Plan
from training.settings import RefineSettings
from training.terms.per_view import DRIFT_FROM, PerViewTerm
from training.terms.point_poses import fit_moves
from training.terms.sightings import Sightings
from training.terms.term import TermContext

MOST_STEP_PX = 3.0  # in a round
# Of the move that all cameras share in their own axes. In an orbit, the model can follow a shared tilt by rising.
SHARED_FADING = 0.5
POINTS_NOISE_PX = 0.6  # the points move good poses by less than this
LASTING = 0.7  # errors have lasted if this fraction of the look's steps is still there
MOST_FOCAL_STEP = 0.01
FOCAL_MOMENTUM = 0.7
FIRST, CHANGE, LAST_STEP, LOOKED = (slice(first, first + 6) for first in range(0, 24, 6))
LOG_ZOOM, LAST_ZOOM_STEP = 24, 25


class CameraTerm(PerViewTerm):
    """A row of values is a view's move as the points give it, the rounds' change, their last step, and the look's.

    Then come the logarithm of the focal length's factor and its last step, which all rows share.
    """

    def __init__(
        self,
        context: TermContext,
        ranks: Ranks,
        plan: Plan,
        settings: RefineSettings,
        sightings: Callable[[], Sightings | None],
        near: float,
    ) -> None:
        super().__init__(context, ranks, plan, settings, sightings, (CAMERA_SUMS, LAST_ZOOM_STEP + 1))
        self._plan, self._near = plan, near
        self._given = np.stack([view.camera.world_to_camera.double().numpy() for view in context.views])
        self._focal_px = np.array([view.camera.fx for view in context.views])
        self._use_values()

    @property
    def moves(self) -> np.ndarray:
        return self.values[:, FIRST] + self.values[:, CHANGE]

    def camera_of(self, view: View) -> Camera:
        """In the capture's frame. A held-out view keeps its pose."""
        camera, zoom = view.camera, self._zoom
        if self.is_fitting and not view.held_out:
            pose = torch.from_numpy(self._poses[self.context.index(view)])
        elif zoom == 1:
            return camera
        else:
            pose = camera.world_to_camera
        return replace(camera, world_to_camera=pose, fx=zoom * camera.fx, fy=zoom * camera.fy)

    def forward(self, rendering: StepRendering, view: View, step: int) -> None:
        if self._wants_sums():
            rendering.table_pass.frame.camera_sums = self.sums[view]

    def metrics(self) -> dict[str, float]:
        turns, shifts = (np.linalg.norm(part, axis=1) for part in np.split(self.moves, 2, axis=1))
        pose = {"pose_change_degrees": math.degrees(turns.mean()), "pose_change_distance": float(shifts.mean())}
        focal = {"focal_change": self._zoom - 1}
        return (pose if self._plan.refine_pose else {}) | (focal if self._plan.refine_focal else {})

    def _wants_sums(self) -> bool:
        return super()._wants_sums() or (self._plan.refine_focal and self._rounds > 0)

    def _update(self, sums: np.ndarray, rate_fraction: float) -> None:
        gradient, curvature = normal_equations(sums, self._near)
        values, of_pose, settings = self.values, curvature[:, :6, :6], self._settings
        steps = newton_moves(gradient[:, :6], of_pose, self.context.extent)
        if self._plan.refine_pose and (self._begin if self.is_looking else self._rejects_points)(steps, of_pose):
            return
        if self.is_fitting:
            steps = rate_fraction * settings.pose_rate * steps + settings.pose_momentum * values[:, LAST_STEP]
            steps /= np.maximum(self._sizes_px(steps, of_pose) / MOST_STEP_PX, 1)[:, None]
            change = values[:, CHANGE] + steps
            if self._keeps_drift:
                change = without_drift(change)
            change = without_common_motion(change - rate_fraction * SHARED_FADING * change.mean(axis=0), self._given)
            values[:, LAST_STEP], values[:, CHANGE] = change - values[:, CHANGE], change
        if self._plan.refine_focal:
            step = -rate_fraction * settings.focal_rate * gradient[:, 6].sum() / (curvature[:, 6, 6].sum() + 1e-30)
            step = np.clip(step + FOCAL_MOMENTUM * values[0, LAST_ZOOM_STEP], -MOST_FOCAL_STEP, MOST_FOCAL_STEP)
            values[:, LOG_ZOOM], values[:, LAST_ZOOM_STEP] = values[0, LOG_ZOOM] + step, step

    def _begin(self, steps: np.ndarray, curvature: np.ndarray) -> bool:
        """Decide on the look's steps what is to be done. True if the points have moved the poses in their place.

        Errors that the points cannot confirm get another look, twice as late: the model's own change by then.
        """
        settings, scale = self._settings, scale_at(self._plan.ladder, self._look_round * self._round_steps)
        errors = steps if settings.drift else without_drift(steps)
        if np.square(scale * self._sizes_px(errors, curvature)).mean() < settings.pose_noise**2:
            return False
        before = self.values[:, LOOKED].copy()
        self._keeps_drift = not settings.drift and neighbour_correlation(steps, curvature) > DRIFT_FROM
        found = None if before.any() or self._keeps_drift else self._from_points(fit_moves)
        self.values[:, LOOKED] = errors if found is None else steps
        if found is None:
            self.is_fitting = settings.pose_noise == 0 or fraction_along(errors, before, curvature) > LASTING
            self._look_round *= 1 if self.is_fitting else 2
            return False
        self.is_fitting = bool(np.square(self._sizes_px(found, curvature)).mean() > POINTS_NOISE_PX**2)
        # The points place a stretch of views better than the Gaussians do.
        self.values[:, FIRST], self._keeps_drift = found * self.is_fitting, True
        return True

    def _rejects_points(self, steps: np.ndarray, curvature: np.ndarray) -> bool:
        """The round after they moved the poses says whether that helped. If not, the given poses come back."""
        if self._rounds != self._look_round or not self.values[:, FIRST].any():
            return False
        before, now = (np.median(self._sizes_px(each, curvature)) for each in (self.values[:, LOOKED], steps))
        if rejects := bool(now > LASTING * before):
            self.values[:, FIRST], self._keeps_drift = 0, False
        return rejects

    def _sizes_px(self, moves: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        return self._focal_px * flow_radians(moves, curvature)

    def _use_values(self) -> None:
        self._poses, self._zoom = moved_poses(self._given, self.moves), math.exp(self.values[0, LOG_ZOOM])
