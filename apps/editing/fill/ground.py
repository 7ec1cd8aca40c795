"""From the views of a plane to its maps: where there is surface, where the hole is, and how both should look."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from apps.editing.fill.chart import SIDE, Chart, ChartView
from apps.editing.fill.occluder import Occluder
from apps.editing.fill.patches import Quilt, quilt
from apps.editing.fill.shadow import levelled, light_left
from apps.editing.maps import components, dilate, distances_to, hull_of, smoothed, without_holes
from apps.editing.neighbourhood import thinned
from apps.editing.planes import LAYER
from gaussian_model.model import GaussianModel
from utils.nearest_neighbours import neighbours

# Lengths are in texels.
MARGIN = 3.0  # about the unseen part, where the Gaussians are smeared with the thing
SEAM = 2.0
SHARP_EDGE = 0.035  # of the light, from one texel to the next
RIM = 6.0  # about the hole: what it is to be made of
LEAST_RIM = 0.25  # of the rim is surface, or there is none to continue
SURELY_FLAT = 0.015  # of the thing's diagonal: no slice through round things is so thin
LEAST_HELD = (0.5, 0.87)  # of the surface about the hole has a Gaussian near it, in such a plane and in a thicker one
FEW_VIEWS = 0.25  # of those that look at a texel; fewer did not pin it down
DEEP_SHADE = 0.5  # a darker shadow has lost the surface's texture
DEEP_REACH = 18.0  # from the unseen part; beyond twice this, no shadow is deep
UNSHADED = 0.75  # the quantile of the light on a surface above which it is not in shadow
OTHERS_SHADE = 0.8  # the darkest shadow on other stuff
OTHER_HUE = 0.06  # a difference in chromaticity that no shadow explains
_LEAST_HOLE = 12


@dataclass(frozen=True)
class Ground:
    known: Tensor  # bool map: surface that stays
    alike: Tensor  # bool map: the part of it that is like the rim of the hole
    hole: Tensor  # bool map
    redone: Tensor  # bool map: the hole, and the surface that stays but gets new colours
    light: Tensor  # [3, SIDE, SIDE]: the factor by which the thing darkened it
    quilt: Quilt  # unshaded and whole

    @property
    def rim(self) -> Tensor:
        """bool map: the surface nearest to the hole."""
        distances = distances_to(self.hole)
        return self.known & (distances <= distances[self.known].min() + RIM)

    def rows_in(self, chart: Chart, means: Tensor) -> Tensor:
        """int64: the Gaussians that paint it."""
        whole = dilate(self.known | self.hole, SEAM).to(means.device)
        return (chart.paints(means) & chart.holds(means) & whole[chart.texels(means)]).nonzero()[:, 0]


def read_ground(
    chart: Chart, views: Sequence[ChartView], free: Tensor, rest: GaussianModel, occluder: Occluder
) -> Ground | None:
    """`free` is the map of where the photos saw through the plane. None if too little of it is surface."""
    seen = torch.stack([view.clear & (view.solid > 0.5) for view in views])
    empty = sum(view.clear & (view.solid < 0.3) for view in views)
    uncovered = sum(view.open & (view.hidden > 0.5) for view in views)
    count = seen.sum(dim=0)
    is_solid = (empty <= count / 4) & ~free
    known = dilate(dilate(is_solid & (count > 0), -2), 2)
    weights = seen * torch.stack([view.steepness**2 * (1.02 - view.mirrored) for view in views])
    colors = sum(view.colors * weight for view, weight in zip(views, weights, strict=True))
    colors = colors / weights.sum(dim=0).clamp_min(1e-9)

    taken = free | (sum(view.clear & (view.occupied > 0.5) for view in views) > count)
    within = hull_of(known) & ~dilate(dilate(taken | (~is_solid & (empty > 1)), -3), 3)
    unseen = within & (count < FEW_VIEWS * (count + uncovered))
    unseen = _tidied(unseen | (within & _footprint(chart, occluder)))
    if known.sum() < 10 * _LEAST_HOLE:
        return None
    known &= ~dilate(unseen, 1)
    if unseen.any() and known[_rim(dilate(unseen, MARGIN))].float().mean() < LEAST_RIM:
        return None

    if not _is_flat(chart, rest, known & dilate(unseen, 4 * RIM) if unseen.any() else known):
        return None

    alike = known & _like_the_rim(chart, rest, colors, known, unseen)
    light = levelled(light_left(chart, occluder, colors, alike), colors, alike, distances_to(unseen))
    if alike.any():  # the brightest part of the surface is all that says how bright it is without the thing
        light = (light / light.mean(dim=0)[alike].quantile(UNSHADED)).clamp(max=1)
    light = torch.maximum(light, _darkest(unseen, alike))
    shaded = within & (light.mean(dim=0) < DEEP_SHADE) & (uncovered > 0)
    hole = dilate(_tidied(unseen | shaded), MARGIN) & within
    known, alike = known & ~hole, alike & ~hole
    colors = (colors / light).clamp(max=1)
    if not alike.any():
        return None
    is_lit = light.mean(dim=0) > light.mean(dim=0)[alike].quantile(0.2).clamp(max=0.8) - 1e-6
    # No fit removes the sharp edge of a shadow without a trace, so the texture there is made anew too.
    edges = torch.stack(torch.gradient(light.mean(dim=0).log())).norm(dim=0) > SHARP_EDGE
    redone = hole | (alike & dilate(hole | edges, SEAM))
    sources = alike & is_lit & ~redone & dilate(known, -1)
    if sources.sum() < alike.sum() / 4:
        redone, sources = hole, alike & is_lit & dilate(known, -1)
    return Ground(known, alike, hole, redone, light, quilt(colors, redone, known & ~redone, sources))


def _darkest(unseen: Tensor, alike: Tensor) -> Tensor:
    """Only close to the thing, and on its own ground, is a very dark texel believed to be its shadow."""
    darkest = DEEP_SHADE * (distances_to(unseen) / DEEP_REACH - 1).clamp(0, 1)
    return torch.maximum(darkest, OTHERS_SHADE * (distances_to(alike | unseen) / RIM).clamp(max=1))


def _is_flat(chart: Chart, rest: GaussianModel, about: Tensor) -> bool:
    """Whether the plane holds Gaussians all over that mask, and is not a slice through round things."""
    held = torch.zeros(SIDE, SIDE, dtype=torch.bool)
    held[chart.texels(rest.means[chart.layer(rest.means)].cpu())] = True
    least = LEAST_HELD[chart.plane.thickness > SURELY_FLAT * chart.survey.diagonal]
    return bool(dilate(held, RIM)[about].float().mean() > least)


def _footprint(chart: Chart, occluder: Occluder) -> Tensor:
    """Where the thing touches the plane."""
    means, touched = occluder.means, torch.zeros(SIDE, SIDE, dtype=torch.bool)
    touched[chart.texels(means[chart.plane.heights(means).abs() < LAYER * chart.plane.thickness])] = True
    return dilate(dilate(touched, 3), -3.5)


def _tidied(mask: Tensor) -> Tensor:
    """Without specks, cracks and islands."""
    parts = components(without_holes(dilate(dilate(dilate(mask, -1), 4), -3)))
    sizes = parts[parts > 0].bincount(minlength=1)
    return (sizes >= max(_LEAST_HOLE, int(sizes.max()) // 8))[parts]


def _rim(hole: Tensor) -> Tensor:
    return dilate(hole, RIM) & ~hole


def _like_the_rim(chart: Chart, rest: GaussianModel, colors: Tensor, known: Tensor, hole: Tensor) -> Tensor:
    """The texels of the stuff that the thing stood on: the mat, and not the table about it."""
    rim = _rim(hole) & known
    if not rim.any():
        return known
    soft = smoothed(colors, known, 2.0) + 0.02
    hues = soft / soft.sum(dim=0)
    wider = known & (distances_to(hole) < 2 * RIM)
    usual = hues[:, wider].median(dim=1).values[:, None, None]
    strangeness = (hues - usual).norm(dim=0)
    alike = strangeness < max(OTHER_HUE, 2 * float(strangeness[wider].quantile(0.75)))
    if rest.objects is None:
        return alike
    if len(layer := thinned(chart.layer(rest.means).nonzero()[:, 0], 50_000)) == 0:
        return alike
    nearest = neighbours(chart.places(rest.means[layer]).cpu(), chart.places(chart.points[known]), 1)[1][:, 0]
    present, numbers = rest.objects.superpoints[layer].unique(return_inverse=True)
    superpoints, members = torch.zeros(SIDE, SIDE, dtype=torch.int64), rest.objects.members[:, present].cpu()
    superpoints[known] = numbers.cpu()[nearest]
    counts = torch.stack([superpoints[part].bincount(minlength=len(present)) for part in (rim, known)])
    in_rim, in_all = counts.float() @ members.T.float()
    fits = (in_rim > 0.8 * rim.sum()) & (in_all > 2 * rim.sum())
    if not fits.any():
        return alike
    support = rest.objects.support.cpu() * fits
    smallest = in_all.masked_fill(support < 0.7 * support.max(), torch.inf).argmin()
    is_member = smoothed(members[smallest][superpoints][None].float(), known, 2.0)[0] > 0.6
    return alike & dilate(dilate(is_member | hole, 2 * RIM), -2 * RIM)
