"""Colours for an inpainted surface, so that each camera sees it even, with no shadow, reflection or seam of the thing.

Training paints a surface with detail over fog, and a reflection with Gaussians far behind it. No rule on single
Gaussians undoes that, so their colours are fitted to pictures. Blending is linear in colour, which makes that quick.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.editing.fill.chart import SIDE, Chart, ChartView
from apps.editing.fill.ground import Ground
from apps.editing.maps import blurred, dilate, smoothed
from gaussian_model.model import SH_DC, GaussianModel
from rasterizer.geometry import sh_basis
from semantics.blend import gather
from semantics.image_lookup import sample

# For each pass over the views: how much of its mean error a Gaussian takes off, in a view that shows it as usual
STEP_SIZES = (0.8, 1.0, 0.8, 0.3)
MOST_STEP = 1.3
SHEEN = 0.08  # of a correction goes to each harmonic that depends on the view
FINEST_PX = 1.0  # errors are blurred by this, which leaves the texture to the Gaussians


def relit(model: GaussianModel, chart: Chart, ground: Ground) -> GaussianModel:
    """With the surface's Gaussians divided by the light at their centres: a first guess for `fit_colors`."""
    rows = ground.rows_in(chart, model.means)
    means, sh = model.means[rows].cpu(), model.sh.clone()
    nearness = (-(chart.plane.heights(means) / (4 * chart.plane.thickness)).square()).exp()
    gains = (1 - nearness * sample(1 - ground.light, chart.places(means))).reciprocal().T.to(sh)
    gains = torch.minimum(gains, (0.5 + SH_DC * sh[rows, 0]).clamp(0.01, 1).reciprocal())
    sh[rows] *= gains[:, None]
    sh[rows, 0] += (gains - 1) * 0.5 / SH_DC
    # Those in the hole are smeared with the thing.
    y, x = chart.texels(means)
    smeared = ground.hole[y, x] & chart.layer(model.means)[rows].cpu()
    sh[rows[smeared]] = 0
    sh[rows[smeared], 0] = ((ground.quilt.colors[:, y, x].T[smeared] - 0.5) / SH_DC).to(sh)
    return replace(model, sh=sh)


def fit_colors(
    model: GaussianModel, chart: Chart, ground: Ground, views: Sequence[ChartView], discs: int
) -> GaussianModel:
    """The last `discs` Gaussians are fitted alone at first, so that the copies over them keep their contrast."""
    rows = ground.rows_in(chart, model.means)
    whole, cameras = chart.for_crops(model), [view.camera for view in views]
    surface = whole.select(rows)
    goals = [_wanted(chart, ground, view).to(model.means.device) for view in views]
    sums = [
        gather(surface, goal[3:].permute(1, 2, 0).contiguous(), camera)
        for goal, camera in zip(goals, cameras, strict=True)
    ]
    shown, changed = torch.stack(sums).unbind(dim=2)  # [V, n] each
    total = shown.sum(dim=0).clamp_min(1e-6)
    steps = (20 * changed.sum(dim=0) / total).clamp(max=1) / (shown.square().sum(dim=0) / total + 0.02)
    # What the Gaussians beyond the surface add to each picture stays as it is.
    pictures = [
        goal[:3] - whole.render(camera).rgb + surface.render(camera).rgb
        for goal, camera in zip(goals, cameras, strict=True)
    ]
    band_weights = surface.sh.new_tensor([1] + [SHEEN / 3] * 3 + [SHEEN / 5] * 5 + [0] * 7) / SH_DC**2
    for number, step_size in enumerate(STEP_SIZES):
        is_free = rows >= (len(model) - discs if number == 0 and discs else 0)
        for camera, picture, goal, weight in zip(cameras, pictures, goals, shown, strict=True):
            errors = blurred(((picture - surface.render(camera).rgb) * goal[3]).cpu(), FINEST_PX)
            gradients = gather(surface, errors.permute(1, 2, 0).contiguous().to(picture), camera).nan_to_num(0)
            basis = sh_basis(F.normalize(surface.means - camera.center.to(surface.means), dim=1)) * band_weights
            step = torch.minimum(step_size * steps, MOST_STEP / weight.clamp_min(1e-6)) * is_free
            surface.sh.add_((basis[:, : model.sh.shape[1], None] * (gradients * step[:, None])[:, None]).nan_to_num(0))
    sh = model.sh.clone()
    sh[rows] = surface.sh
    return replace(model, sh=sh)


def _wanted(chart: Chart, ground: Ground, view: ChartView) -> Tensor:
    """[5, H, W]: the picture that the camera should see, how far each pixel counts, and how far it is a new one."""
    whole = ground.known | ground.hole
    unsound = ground.redone | (((view.hidden > 0.1) | dilate(view.mirrored > 0.2, 3)) & ground.alike)
    sound = ground.alike & view.clear & ~unsound
    gloss = torch.ones(3, SIDE, SIDE)  # this view's colours against the usual ones
    if sound.sum() > 50:
        own, usual = (
            smoothed(colors + 0.02, sound, 8.0) for colors in (view.colors / ground.light, ground.quilt.colors)
        )
        gloss = (own / usual).clamp(0.5, 2)
    anew, lost = blurred(unsound, 1.0)[None] * whole, (1 - ground.light) * whole
    seen = chart.in_view(torch.cat([ground.quilt.colors * gloss * anew, anew, lost]), view.camera)
    made, anew, lost = (part * view.is_open for part in seen.split([3, 1, 3]))
    picture = (made + (1 - anew) * view.picture / (1 - lost)).clamp(0, 1)
    weight = torch.where(view.is_open, 1.0, 0.3)[None]
    return torch.cat([picture, weight, weight * (anew + 10 * lost.mean(dim=0)).clamp(max=1)])
