"""Filling in the settings that follow the capture, the teacher and the device."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from gaussian_model.densify.strategy import DensifyPlan
from gaussian_model.model import GaussianModel
from rasterizer.checks import MAX_CHANNELS
from scene.capture import Capture
from scene.detail import Detail
from training.amounts import usual_amounts
from training.resolution_schedule import Levels, coarse_levels
from training.settings import TrainSettings
from utils.user_error import UserError

S = TypeVar("S", bound=TrainSettings)
Number = TypeVar("Number", bool, int, float)

MEANS_FINAL_RATE = 4e-6
SH_RATE_PER_VIEW = 7.5e-6  # with few views, a colour that is free to change with the view overfits
SH_RATE_LIMITS = (3e-4, 1.9e-3)
MOMENTA = (0.9, 0.8)  # for a room and for foliage
SCALE_REG = 0.4
SCALE_REG_PASSES = (80, 160)  # over the views, from all of it to none: in so many, small Gaussians overfit
SPEEDUP_RATIO = 4
MOST_PRINCIPAL_AXES = 128  # more of them answer phrases no better
DEPTH_WEIGHT = 0.5
MAX_ANGLE = 0.15


@dataclass(frozen=True)
class Plan:
    """What the settings leave open. A run stores it, so that a resumed run follows the same one."""

    iterations: int
    sh_every: int
    levels: Levels
    means_decay_steps: int
    means_final_rate: float
    sh_rate: float
    feature_dim: int  # 0 without a teacher
    feature_start: int
    densify: DensifyPlan
    depth_weight: float = 0.0  # as in the plans that state none
    refine_exposure: bool = False
    refine_pose: bool = False
    refine_focal: bool = False
    momentum: float = MOMENTA[0]
    spread_views: bool = False
    rough_steps: bool = False

    @property
    def coarse_steps(self) -> int:
        return self.levels[-1][0] if self.levels else 0


def make_plan(
    settings: TrainSettings,
    capture: Capture,
    first: GaussianModel,
    teacher_channels: int,
    target_count: int,  # of training views
    memory_bytes: int,
    detail: Detail,
) -> Plan:
    views, densify, schedule = capture.train_views, settings.densify, settings.schedule
    pixels = sum(view.camera.width * view.camera.height for view in views)
    feature_dim = _feature_dim(settings, teacher_channels)

    usual = usual_amounts(pixels, len(views), detail, settings.effort or 1.0, schedule)
    feature_steps = max(schedule.feature_passes * len(views), schedule.min_feature_steps)
    if settings.init is not None:
        iterations, feature_start = _given(settings.iterations, schedule.feature_passes * target_count), 0
    else:
        iterations = _given(settings.iterations, usual.steps)
        feature_start = _given(settings.features.start, iterations - min(feature_steps, math.ceil(iterations / 3)))
    if feature_dim and feature_start >= iterations:
        raise UserError(f"features.start is {feature_start}, but training ends at step {iterations}; lower it.")

    stop = _given(densify.stop, round(schedule.densify_until * iterations))
    cap = _given(densify.max_gaussians, _affordable_gaussians(memory_bytes, first.sh.shape[1], feature_dim))
    budget = _given(densify.budget, max(usual.gaussians, len(first)))
    trains = settings.init is None  # the Gaussians, and not only their features
    fits_depth = trains and any(view.has_depth for view in views)
    depth_weight = _given(settings.loss.depth_weight, DEPTH_WEIGHT) if fits_depth else 0.0
    schedule_steps = _given(settings.optimizer.means_decay_steps, iterations)
    scale_reg = float(np.interp(schedule_steps / len(views), SCALE_REG_PASSES, (SCALE_REG, 0)))
    filled = replace(
        densify,
        start=_given(densify.start, round(schedule.densify_from * iterations)),
        stop=stop,
        every=_given(densify.every, max(stop // schedule.densify_rounds, 25)),
        budget=min(budget, cap),
        max_gaussians=cap,
        scale_reg=_given(densify.scale_reg, scale_reg),
        max_angle=_given(densify.max_angle, MAX_ANGLE if depth_weight else 0.0) if trains else 0.0,
    )
    full_size_weight = schedule.full_size_weight * schedule.fine_full_size**usual.texture
    levels = coarse_levels(
        pixels / len(views), iterations, settings.coarse_steps, replace(schedule, full_size_weight=full_size_weight)
    )
    means_final_rate = MEANS_FINAL_RATE * schedule.fine_final_rate**usual.texture
    return Plan(
        iterations=iterations,
        sh_every=_given(settings.sh_every, min(max(iterations // 30, 20), 1000)),
        levels=levels if trains else (),
        means_decay_steps=schedule_steps,
        means_final_rate=_given(settings.optimizer.means_final_rate, means_final_rate),
        sh_rate=_given(settings.optimizer.sh_rate, _within(SH_RATE_PER_VIEW * len(views), SH_RATE_LIMITS)),
        feature_dim=feature_dim,
        feature_start=feature_start,
        densify=DensifyPlan(
            **vars(filled),
            first_count=min(len(first), cap),
            extent=capture.extent,
            white_background=min(capture.background) == 1,
            seed=settings.seed,
        ),
        depth_weight=depth_weight,
        refine_exposure=_given(settings.refine.exposure, trains),
        refine_pose=_given(settings.refine.pose, trains),
        refine_focal=_given(settings.refine.focal, trains and capture.focal_is_guess),
        momentum=_given(settings.optimizer.momentum, round(float(np.interp(usual.texture, (0, 1), MOMENTA)), 3)),
        spread_views=schedule.spread_views,
        rough_steps=schedule.rough_steps,
    )


def resolved(settings: S, plan: Plan) -> S:
    """The settings with the plan's values in place of their nulls."""
    keys = ("start", "stop", "every", "budget", "max_gaussians", "scale_reg", "max_angle")
    rates = ("means_decay_steps", "means_final_rate", "sh_rate", "momentum")
    return replace(
        settings,
        iterations=plan.iterations,
        sh_every=plan.sh_every,
        coarse_steps=plan.coarse_steps,
        features=replace(settings.features, dim=plan.feature_dim or None, start=plan.feature_start),
        densify=replace(settings.densify, **{key: getattr(plan.densify, key) for key in keys}),
        loss=replace(settings.loss, depth_weight=plan.depth_weight),
        refine=replace(settings.refine, exposure=plan.refine_exposure, pose=plan.refine_pose, focal=plan.refine_focal),
        optimizer=replace(settings.optimizer, **{key: getattr(plan, key) for key in rates}),
    )


def _affordable_gaussians(memory_bytes: int, sh_count: int, feature_dim: int) -> int:
    """As many as fill half the memory with values, moments, a view's work and the copy that densification makes."""
    row_bytes = 12 * (11 + 3 * sh_count + feature_dim) + 600
    return memory_bytes // 2 // row_bytes


def _feature_dim(settings: TrainSettings, channels: int) -> int:
    dim = settings.features.dim
    if not channels:
        if settings.init is not None:
            raise UserError("init keeps a model's Gaussians and fits features, so it needs a teacher other than none.")
        return 0
    if not settings.speedup and dim not in (None, channels):
        raise UserError(
            f"features.dim is {dim}, but speedup=false stores all {channels} of the teacher's channels; drop one key."
        )
    usual = max(channels // SPEEDUP_RATIO, min(channels, 4))
    if settings.features.loss == "l2":
        usual = min(usual, MOST_PRINCIPAL_AXES)
    dim = _given(dim, usual if settings.speedup else channels)
    if dim > channels:
        raise UserError(f"features.dim is {dim}, but the teacher has only {channels} channels; lower it.")
    if dim > MAX_CHANNELS:
        raise UserError(f"{dim} channels are more than the {MAX_CHANNELS} that can be stored; set features.dim.")
    return dim


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


def _given(value: Number | None, otherwise: Number) -> Number:
    return otherwise if value is None else value
