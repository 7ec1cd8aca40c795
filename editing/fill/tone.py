"""Colours for a mended surface, so that each camera sees it even, with no shadow, reflection or seam of the thing.

Training paints a surface with detail over fog, and a reflection with Gaussians far behind it. No rule on single
Gaussians undoes that, so their colours are fitted to pictures. Blending is linear in colour, which makes that quick.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from editing.close_ups import sample
from editing.fill.chart import SIDE, Chart, Sight
from editing.fill.ground import Ground
from editing.maps import blurred, grown, smoothed
from gaussian_model.model import SH_DC, GaussianModel
from rasterizer.reference import sh_basis
from semantics.blend import gather

# For each pass over the views: how much of its mean error a Gaussian takes off, in a view that shows it as usual
PACES = (0.8, 1.0, 0.8, 0.3)
MOST_STEP = 1.3
SHEEN = 0.08  # of a correction goes to each harmonic that depends on the view
FINEST_PX = 1.0  # errors are blurred by this, which leaves the texture to the Gaussians


def relit(model: GaussianModel, chart: Chart, light: Tensor) -> GaussianModel:
    """With the surface's Gaussians divided by the light at their centres: a first guess for `toned`."""
    rows = (chart.paints(model.means) & chart.holds(model.means)).nonzero()[:, 0]
    means, sh = model.means[rows].cpu(), model.sh.clone()
    nearness = (-(chart.plane.heights(means) / (4 * chart.plane.thickness)).square()).exp()
    gains = (1 - nearness * sample(1 - light, chart.places(means))).reciprocal().T.to(sh)
    gains = torch.minimum(gains, (0.5 + SH_DC * sh[rows, 0]).clamp(0.01, 1).reciprocal())
    sh[rows] *= gains[:, None]
    sh[rows, 0] += (gains - 1) * 0.5 / SH_DC
    return replace(model, sh=sh)


def toned(model: GaussianModel, chart: Chart, ground: Ground, sights: Sequence[Sight], discs: int) -> GaussianModel:
    """The last `discs` Gaussians are fitted alone at first, so that the copies over them keep their contrast."""
    rows = (chart.paints(model.means) & chart.holds(model.means)).nonzero()[:, 0]
    surface = replace(model, features=None, columns={}, objects=None).select(rows)
    device, wanted, says, shown, changed = model.means.device, [], [], [], torch.zeros_like(surface.opacity_logits)
    for sight in sights:
        picture, say, is_changed = _wanted(chart, ground, sight)
        # What the other Gaussians add to the picture stays as it is.
        others = model.render(sight.camera, with_features=False).rgb - surface.render(sight.camera).rgb
        wanted.append(picture - others.cpu())
        says.append(say)
        sums = gather(surface, torch.stack([say, say * is_changed], dim=-1).to(device), sight.camera)
        shown.append(sums[:, 0])
        changed += sums[:, 1]
    total = sum(shown, torch.zeros_like(changed))
    usual = sum(each.square() for each in shown) / total.clamp_min(1e-6)
    steps = (20 * changed / total.clamp_min(1e-6)).clamp(max=1) / (usual + 0.02)
    count = surface.sh.shape[1]
    rates = surface.sh.new_tensor([1 / SH_DC**2] + [SHEEN / SH_DC**2 / 3] * 3 + [SHEEN / SH_DC**2 / 5] * 5 + [0] * 7)
    for number, pace in enumerate(PACES):
        is_free = rows >= len(model) - discs if number == 0 and discs else torch.ones_like(rows, dtype=torch.bool)
        for sight, picture, say, weight in zip(sights, wanted, says, shown, strict=True):
            errors = blurred((picture - surface.render(sight.camera).rgb.cpu()) * say, FINEST_PX)
            sums = gather(surface, errors.permute(1, 2, 0).contiguous().to(device), sight.camera)
            basis = sh_basis(F.normalize(surface.means - sight.camera.center.to(surface.means), dim=1))
            step = torch.minimum(pace * steps, MOST_STEP / weight.clamp_min(1e-6)) * is_free
            surface.sh.add_((basis * rates)[:, :count, None] * (sums * step[:, None]).nan_to_num(0)[:, None])
    sh = model.sh.clone()
    sh[rows] = surface.sh
    return replace(model, sh=sh)


def _wanted(chart: Chart, ground: Ground, sight: Sight) -> tuple[Tensor, Tensor, Tensor]:
    """The picture [3, H, W] that the camera should see, how far each pixel counts, and how far it is a new one."""
    whole = ground.known | ground.hole
    unsound = ground.redone | ((sight.hidden > 0.1) & ground.known) | (grown(sight.mirrored > 0.2, 3) & ground.alike)
    sound = ground.alike & sight.clear & ~unsound
    gloss = torch.ones(3, SIDE, SIDE)  # this view's colours against the usual ones
    if sound.sum() > 50:
        own, usual = (
            smoothed(colors + 0.02, sound, 8.0) for colors in (sight.colors / ground.light, ground.quilt.colors)
        )
        gloss = (own / usual).clamp(0.5, 2)
    anew, lost = blurred(unsound, 1.0)[None] * whole, (1 - ground.light) * whole
    seen = chart.in_view(torch.cat([ground.quilt.colors * gloss * anew, anew, lost]), sight.camera)
    made, anew, lost = (part * sight.is_open for part in seen.split([3, 1, 3]))
    picture = (made + (1 - anew) * sight.picture / (1 - lost)).clamp(0, 1)
    return picture, torch.where(sight.is_open, 1.0, 0.3), (anew[0] + 10 * lost.mean(dim=0)).clamp(max=1)
