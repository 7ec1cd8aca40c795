"""The learning rates at each step. Every decay is exponential."""

from gaussian_model.columns import BASE_COLOR
from training.plan import Plan
from training.settings import TrainSettings


def learning_rates_at(step: int, settings: TrainSettings, plan: Plan) -> dict[str, float]:
    """By column of the geometry and the colour."""
    given = settings.optimizer
    decay_start = max(plan.densify.stop, round(settings.schedule.decay_from * plan.iterations))
    fraction = given.final_share ** _progress(step, decay_start, plan.iterations)
    return {
        "means": means_learning_rate_at(step, settings, plan),
        "quats": fraction * given.rotation_rate,
        "log_scales": fraction * given.scale_rate,
        "opacity_logits": fraction * given.opacity_rate,
        BASE_COLOR: fraction * given.color_rate,
        "sh": fraction * plan.sh_rate,
    }


def means_learning_rate_at(step: int, settings: TrainSettings, plan: Plan) -> float:
    given, travelled = settings.optimizer, _progress(step, 0, plan.means_decay_steps)
    return plan.densify.extent * given.means_rate ** (1 - travelled) * plan.means_final_rate**travelled


def feature_decay_at(step: int, settings: TrainSettings, plan: Plan) -> float:
    """The factor on features.rate."""
    final = settings.schedule.final_feature_fraction if settings.features.loss == "l2" else 1
    return final ** _progress(step, plan.feature_start, plan.iterations)


def _progress(step: int, start: int, stop: int) -> float:
    return 0.0 if step <= start else 1.0 if step >= stop else (step - start) / (stop - start)
