"""The keys that decide the steps and the Gaussians."""

from training.recipe.forecast import Forecast
from training.recipe.keys import STEPS_SECONDS, Keys, allowed_core_seconds, with_keys
from training.settings import ScheduleSettings, TrainSettings
from utils.user_error import UserError

EFFORTS = (1.0, 0.8, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1)
FEWEST_STEPS = 600
FEATURE_PASSES = 1  # over the views, after the lift; a step with features takes as long as five without


def step_keys(given: TrainSettings, forecast: Forecast) -> Keys:
    """The most effort with which default keys fit. So what other keys ask for is not made up for by fewer steps."""
    allowed, full = allowed_core_seconds(STEPS_SECONDS, forecast.capture), forecast.plan(given)
    if forecast.steps_seconds(full) <= allowed:
        return {}
    usual, keys = TrainSettings(), _keys_at(1.0, given, forecast)
    fewest_steps = max([FEWEST_STEPS, *(step for step in given.save_at if step <= full.iterations)])
    for effort in EFFORTS:
        plan = forecast.plan(with_keys(usual, _keys_at(effort, usual, forecast)))
        if plan.iterations < (FEWEST_STEPS if given.iterations else fewest_steps):
            break
        try:
            keys = _keys_at(effort, given, forecast)
        except UserError:  # so short a run would end before the given features.start
            break
        if forecast.steps_seconds(plan) <= allowed:
            break
    return keys


def _keys_at(effort: float, settings: TrainSettings, forecast: Forecast) -> Keys:
    """The capture's points may be more than the Gaussians that this effort is for; then some are left out."""
    keys: Keys = {"effort": effort} if effort < 1 else {}
    plan, densify, capture = forecast.plan(with_keys(settings, keys), points=1), settings.densify, forecast.capture
    is_open = densify.budget is None and densify.max_gaussians is None and settings.strategy is None
    if is_open and densify.strategy in ("budget", "mcmc") and plan.densify.budget < len(capture.points):
        keys["densify.max_gaussians"] = plan.densify.budget
    start, features = plan.iterations - FEATURE_PASSES * len(capture.train_views), settings.features
    is_open = features.start is None and features.loss == "l2" and settings.schedule == ScheduleSettings()
    if is_open and plan.feature_dim and start > plan.feature_start:
        keys["features.start"] = start
    return keys
