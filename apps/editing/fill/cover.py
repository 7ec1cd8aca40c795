"""The Gaussians that cover a hole: copies of the surface's own fine ones, over an opaque sheet of discs."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from apps.editing.fill.chart import SIDE, Chart
from apps.editing.fill.ground import Ground
from apps.editing.maps import dilate
from gaussian_model.model import SH_DC, GaussianModel
from gaussian_model.transform import quaternion_of
from utils.nearest_neighbours import neighbours

MOST_DISCS = 12_000
DISC_WIDTH = 0.7  # a standard deviation, in the distance between two discs
DISC_LOGIT = 3.0
LONGEST_COPY = 0.75  # a standard deviation, in sides of a square
WIDEST_COPY = 0.3


def cover(chart: Chart, ground: Ground, model: GaussianModel) -> tuple[GaussianModel, Tensor, int] | None:
    """The new Gaussians, the row of `model` that each takes its features and object from, and how many are discs."""
    plane, side = chart.plane, ground.quilt.side
    layer = chart.layer(model.means).nonzero()[:, 0]
    means = model.means[layer].cpu()
    y, x = chart.texels(means)
    sums = model.sh[layer].sum(dim=(1, 2)) + model.log_scales[layer].sum(dim=1) + model.opacity_logits[layer]
    usable = ground.alike[y, x] & (sums + model.quats[layer].norm(dim=1).log()).isfinite().cpu()
    if not usable.any():
        return None
    layer, means, y, x = layer[usable.to(layer.device)], means[usable], y[usable], x[usable]

    is_fine = model.log_scales[layer].sort(dim=1).values[:, 1].cpu() < math.log(WIDEST_COPY * side * chart.texel)
    translations, copied, moves = torch.zeros(SIDE, SIDE, 3), [layer[:0].cpu()], [means[:0]]
    for top, left, source_top, source_left in ground.quilt.squares:
        translation = chart.points[top, left] - chart.points[source_top, source_left]
        translations[top : top + side, left : left + side] = translation
        v, u = y - source_top, x - source_left
        rows = (is_fine & (v >= 0) & (v < side) & (u >= 0) & (u < side)).nonzero()[:, 0]
        rows = rows[ground.hole[(top + v[rows]).clamp(max=SIDE - 1), (left + u[rows]).clamp(max=SIDE - 1)]]
        copied.append(rows)
        moves.append(translation.expand(len(rows), 3))

    sheet = dilate(ground.hole, max(1, chart.survey.pixel / chart.texel / 2)) & (ground.hole | ground.known)
    step = max(math.ceil(math.sqrt(int(sheet.sum()) / MOST_DISCS)), round(chart.survey.pixel / chart.texel))
    v, u = step * sheet[::step, ::step].nonzero().T
    models = neighbours(means, chart.points[v, u] - translations[v, u], 1)[1][:, 0]
    sources = layer[torch.cat([*copied, models]).to(layer.device)]
    new, count = model.select(sources), len(sources) - len(models)

    new.means[:count] += torch.cat(moves).to(new.means)
    new.log_scales[:count].clamp_(max=math.log(LONGEST_COPY * side * chart.texel))
    width = DISC_WIDTH * step * chart.texel
    new.means[count:] = (chart.points[v, u] - min(plane.thickness, 2 * chart.texel) * plane.normal).to(new.means)
    new.quats[count:] = new.quats.new_tensor(quaternion_of(chart.axes.T))
    new.log_scales[count:] = new.log_scales.new_tensor([width, width, width / 10]).log()
    new.opacity_logits[count:] = DISC_LOGIT
    new.sh[count:] = 0
    new.sh[count:, 0] = ((ground.quilt.colors[:, v, u].T - 0.5) / SH_DC).to(new.sh)
    if new.objects is not None:  # no photo showed them, so they do not count towards an object's size
        new = replace(new, objects=replace(new.objects, weights=torch.zeros_like(new.objects.weights)))
    return new, sources, len(models)
