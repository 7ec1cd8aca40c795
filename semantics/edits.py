"""A selection to an edited model. The given model is never changed."""

from dataclasses import replace

from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel

_LUMA = (0.299, 0.587, 0.114)


def extract(model: GaussianModel, rows: Tensor) -> GaussianModel:
    """Only the Gaussians in `rows`, bool [N]."""
    return model.select(rows)


def delete(model: GaussianModel, rows: Tensor) -> GaussianModel:
    return model.select(~rows)


def recolor(model: GaussianModel, rows: Tensor, color: tuple[float, float, float]) -> GaussianModel:
    """The Gaussians in `rows` take the colour (red, green, blue in 0..1) on average, and keep their light and shade."""
    sh = model.sh.clone()
    shades = sh[rows] @ sh.new_tensor(_LUMA)  # [n, K]
    shades[:, 0] += 0.5 / SH_DC
    weights = model.opacity_logits[rows].sigmoid()
    usual = SH_DC * (weights * shades[:, 0].clamp_min(0)).nansum() / weights.nansum()
    painted = shades[..., None] * sh.new_tensor(color) / usual.clamp_min(1e-3)
    painted[:, 0] -= 0.5 / SH_DC
    sh[rows] = painted
    return replace(model, sh=sh)
