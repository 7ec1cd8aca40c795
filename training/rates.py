"""The learning rates at each step."""

from gaussian_model.columns import FEATURES
from gaussian_model.optimizer import BASE_COLOR
from training.plan import Plan
from training.settings import TrainSettings

FINAL_FEATURE_SHARE = 0.1  # of the L2 rate


def rates_at(step: int, settings: TrainSettings, plan: Plan, rate_unit: float) -> dict[str, float]:
    """By column. Every decay is geometric."""
    given, features = settings.optimizer, settings.features
    share = given.final_share ** _progress(step, plan.densify.stop, plan.iterations)
    feature_share = rate_unit * FINAL_FEATURE_SHARE ** _progress(step, plan.feature_start, plan.iterations)
    return {
        "means": means_rate_at(step, settings, plan),
        "quats": share * given.rotation_rate,
        "log_scales": share * given.scale_rate,
        "opacity_logits": share * given.opacity_rate,
        BASE_COLOR: share * given.color_rate,
        "sh": share * plan.sh_rate,
        FEATURES: features.rate * (feature_share if features.loss == "l2" else 1),
    }


def means_rate_at(step: int, settings: TrainSettings, plan: Plan) -> float:
    given, travelled = settings.optimizer, _progress(step, 0, plan.means_decay_steps)
    return plan.densify.extent * given.means_rate ** (1 - travelled) * given.means_final_rate**travelled


def _progress(step: int, start: int, stop: int) -> float:
    return 0.0 if step <= start else 1.0 if step >= stop else (step - start) / (stop - start)
