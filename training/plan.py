"""Filling in the settings that follow the capture, the teacher and the device."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import psutil
import torch

from gaussian_model.densify.strategy import DensifyPlan
from gaussian_model.model import GaussianModel
from rasterizer.checks import MAX_CHANNELS
from scene.capture import Capture
from training.ladder import Ladder, make_ladder
from training.settings import TrainSettings
from utils.user_error import UserError

S = TypeVar("S", bound=TrainSettings)
Number = TypeVar("Number", bool, int, float)

# Steps and Gaussians follow the root of the training photos' pixel count, here called the size.
STEPS_PER_SIZE = 0.8
GAUSSIANS_PER_SIZE = 40
USUAL_DETAIL, DETAIL_EXPONENT = 6.0, 0.7  # photos with more fine texture get more Gaussians
DETAIL_FACTOR_LIMITS = (1.0, 1.6)
STEP_LIMITS = (1_000, 40_000)  # at effort 1
DENSIFY_FRACTIONS = (0.03, 0.55)  # of the steps
DENSIFY_ROUNDS = 35
FEATURE_PASSES = 3  # over the views with targets
FEWEST_FEATURE_STEPS = 300
SH_RATE_PER_VIEW = 7.5e-6  # with few views, a colour that is free to change with the view overfits
SH_RATE_LIMITS = (3e-4, 1.9e-3)
SIZE_CHARGE = 0.4
SIZE_CHARGE_PASSES = (80, 160)  # over the views, from all of it to none: in so many, small Gaussians overfit
SPEEDUP_RATIO = 4
MOST_PRINCIPAL_AXES = 128  # more of them answer phrases no better
DEPTH_WEIGHT = 0.5


@dataclass(frozen=True)
class Plan:
    """What the settings leave open. A run stores it, so that a resumed run follows the same one."""

    iterations: int
    sh_every: int
    ladder: Ladder
    means_decay_steps: int
    sh_rate: float
    feature_dim: int  # 0 without a teacher
    feature_start: int
    densify: DensifyPlan
    depth_weight: float = 0.0  # as in the plans that state none
    refine_exposure: bool = False
    refine_pose: bool = False
    refine_focal: bool = False

    @property
    def coarse_steps(self) -> int:
        return self.ladder[-1][0] if self.ladder else 0


def make_plan(
    settings: TrainSettings,
    capture: Capture,
    first: GaussianModel,
    teacher_channels: int,
    target_count: int,  # of training views
    memory_bytes: int,
    detail: float = USUAL_DETAIL,
) -> Plan:
    views, densify = capture.train_views, settings.densify
    pixels = sum(view.camera.width * view.camera.height for view in views)
    feature_dim = _feature_dim(settings, teacher_channels)
    feature_steps = max(FEATURE_PASSES * len(views), FEWEST_FEATURE_STEPS)
    if settings.init is not None:
        iterations, feature_start = _given(settings.iterations, FEATURE_PASSES * target_count), 0
    else:
        usual = _within(STEPS_PER_SIZE * math.sqrt(pixels), STEP_LIMITS)
        iterations = _given(settings.iterations, max(int(round(settings.effort * usual, -2)), 100))
        feature_start = _given(settings.features.start, iterations - min(feature_steps, math.ceil(iterations / 3)))
    if feature_dim and feature_start >= iterations:
        raise UserError(f"features.start is {feature_start}, but training ends at step {iterations}; lower it.")

    start, stop = (round(fraction * iterations) for fraction in DENSIFY_FRACTIONS)
    stop = _given(densify.stop, stop)
    cap = _given(densify.max_gaussians, _affordable_gaussians(memory_bytes, first.sh.shape[1], feature_dim))
    per_size = GAUSSIANS_PER_SIZE * _within((detail / USUAL_DETAIL) ** DETAIL_EXPONENT, DETAIL_FACTOR_LIMITS)
    budget = _given(densify.budget, max(round(per_size * math.sqrt(settings.effort * pixels)), len(first)))
    fits_depth = any(view.has_depth for view in views) and settings.init is None
    refines = settings.init is None
    schedule_steps = _given(settings.optimizer.means_decay_steps, iterations)
    return Plan(
        iterations=iterations,
        sh_every=_given(settings.sh_every, min(max(iterations // 30, 20), 1000)),
        ladder=make_ladder(pixels / len(views), iterations, settings.coarse_steps) if settings.init is None else (),
        means_decay_steps=schedule_steps,
        sh_rate=_given(settings.optimizer.sh_rate, _within(SH_RATE_PER_VIEW * len(views), SH_RATE_LIMITS)),
        feature_dim=feature_dim,
        feature_start=feature_start,
        densify=DensifyPlan(
            start=_given(densify.start, start),
            stop=stop,
            every=_given(densify.every, max(stop // DENSIFY_ROUNDS, 25)),
            budget=min(budget, cap),
            max_gaussians=cap,
            reset_every=densify.reset_every,
            gradient_threshold=densify.gradient_threshold,
            split_size=densify.split_size,
            first_count=min(len(first), cap),
            extent=capture.extent,
            white_background=min(capture.background) == 1,
            seed=settings.seed,
            size_charge=float(np.interp(schedule_steps / len(views), SIZE_CHARGE_PASSES, (SIZE_CHARGE, 0))),
        ),
        depth_weight=_given(settings.loss.depth_weight, DEPTH_WEIGHT) if fits_depth else 0.0,
        refine_exposure=_given(settings.refine.exposure, refines),
        refine_pose=_given(settings.refine.pose, refines),
        refine_focal=_given(settings.refine.focal, refines and capture.focal_is_guess),
    )


def resolved(settings: S, plan: Plan) -> S:
    """The settings with the plan's values in place of their nulls."""
    keys = ("start", "stop", "every", "budget", "max_gaussians")
    return replace(
        settings,
        iterations=plan.iterations,
        sh_every=plan.sh_every,
        coarse_steps=plan.coarse_steps,
        features=replace(settings.features, dim=plan.feature_dim or None, start=plan.feature_start),
        densify=replace(settings.densify, **{key: getattr(plan.densify, key) for key in keys}),
        loss=replace(settings.loss, depth_weight=plan.depth_weight),
        refine=replace(settings.refine, exposure=plan.refine_exposure, pose=plan.refine_pose, focal=plan.refine_focal),
        optimizer=replace(settings.optimizer, means_decay_steps=plan.means_decay_steps, sh_rate=plan.sh_rate),
    )


def usable_memory(device: torch.device) -> int:
    """In bytes: the card's total, or the fraction that PyTorch is held to; on a CPU, the machine's."""
    if device.type != "cuda":
        return psutil.virtual_memory().total
    fraction = getattr(torch.cuda, "get_per_process_memory_fraction", lambda _: 1.0)(device.index)
    return int(fraction * torch.cuda.get_device_properties(device).total_memory)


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
