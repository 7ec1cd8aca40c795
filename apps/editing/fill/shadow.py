"""The shadow that a thing cast on a surface.

The thing's silhouette is thrown on the plane from many directions, and the surface's brightness is fitted as an even
light less some of each. A dark pattern or a neighbour's shadow has none of those shapes, and so is left alone.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.editing.fill.chart import COARSE, SIDE, Chart
from apps.editing.fill.least_squares import non_negative_solution
from apps.editing.fill.occluder import Occluder
from apps.editing.maps import blurred, resized, smoothed
from apps.editing.neighbourhood import thinned

GAMMA = 2.2
DIRECTIONS, CLOSER = 128, 64
LOWEST = 0.25  # the sine of a light's angle to the plane
FAINTEST = 0.04  # of the light; less is no shadow
FOOT = (6.0, 20.0)  # texels from it: the least for a lit texel, and the most for a deeper shadow than the fit's
CLEAR_SHADE = 0.12  # of the colour
_MOST_SAMPLES = 4000
_SLOPE = 0.01  # so that the light's own unevenness costs more than a shadow
_OUTLIER = (0.12, 0.4)  # of the light, darker and brighter than the fit: other things' shadows are the usual ones


def light_left(chart: Chart, occluder: Occluder, colors: Tensor, trust: Tensor) -> Tensor:
    """[3, SIDE, SIDE] in 0..1: the factor by which the thing darkened `colors`, judged where `trust` is true."""
    points = F.avg_pool2d(chart.points.permute(2, 0, 1), COARSE).permute(1, 2, 0)
    samples = thinned((F.avg_pool2d(trust[None].float(), COARSE).flatten() == 1).nonzero()[:, 0], _MOST_SAMPLES)
    if len(samples) < DIRECTIONS:
        return torch.ones_like(colors)
    linear = F.avg_pool2d(colors**GAMMA, COARSE).flatten(1)[:, samples]
    linear = linear / linear.median(dim=1, keepdim=True).values.clamp_min(1e-5)
    places, far = chart.places(points).view(-1, 2)[samples], 1000 * chart.survey.diagonal

    def thrown(ways: Tensor) -> Tensor:
        return chart.shadows(occluder, chart.center + far * ways @ chart.axes)

    shapes = thrown(_sky())
    amounts = _fitted(shapes.flatten(1)[:, samples].T, places, linear)
    if amounts.any():  # again, with directions close about those that most light comes from
        generator = torch.Generator().manual_seed(0)
        ways = _sky()[torch.multinomial(amounts.mean(dim=0), CLOSER, replacement=True, generator=generator)]
        ways = F.normalize(ways + 0.08 * torch.randn(CLOSER, 3, generator=generator), dim=1)
        shapes = torch.cat([shapes, thrown(ways)])
        amounts = _fitted(shapes.flatten(1)[:, samples].T, places, linear)
    lost = resized(torch.einsum("ck,khw->chw", amounts, shapes), SIDE)
    lost = lost * (lost.mean(dim=0) / FAINTEST - 0.5).clamp(0, 1)
    return (1 - lost).clamp(0.01, 1) ** (1 / GAMMA)


def levelled(light: Tensor, colors: Tensor, trust: Tensor, distances: Tensor) -> Tensor:
    """Where the fit finds a clear shadow, its exact depth is whatever brings the surface level with the lit part.

    At greater `distances` from the thing's foot, in texels, that may only lessen it: the shadow may be a neighbour's.
    """
    if not trust.any():
        return light
    lost = blurred(1 - light.mean(dim=0), 2.0)
    shade = ((lost - lost[trust].quantile(0.3)) / CLEAR_SHADE - 0.5).clamp(0, 1)
    lit = trust & (shade == 0) & (distances > FOOT[0])
    if not lit.any():
        return light
    unshaded = (colors / light).clamp(max=1) + 0.01
    ratios = smoothed(unshaded, trust, 2.0) / smoothed(unshaded, lit, 6.0)
    grey = ratios.mean(dim=0)
    least = 0.2 + 0.8 * (distances / FOOT[1] - 1).clamp(0, 1)
    ratios = torch.maximum(grey.clamp(max=2), least) * (ratios / grey).clamp(0.9, 1.1)
    return (light * ratios**shade).clamp(0.1, 1)


def _sky() -> Tensor:
    """[DIRECTIONS, 3], evenly spread about z."""
    steps = torch.arange(DIRECTIONS) + 0.5
    z, angles = 1 - (1 - LOWEST) * steps / DIRECTIONS, steps * math.pi * (3 - math.sqrt(5))
    return torch.stack([(1 - z**2).sqrt() * angles.cos(), (1 - z**2).sqrt() * angles.sin(), z], dim=1)


def _fitted(shapes: Tensor, places: Tensor, linear: Tensor) -> Tensor:
    """[3, K]: the fraction of each channel's light that comes from each direction, from S samples' shapes [S, K]."""
    design = torch.cat([-shapes, torch.ones(len(shapes), 1), _SLOPE * places, -_SLOPE * places], dim=1).double()
    # Near the thing is where the fit matters, and where the unshaded level is to be taken from.
    count, trust = shapes.shape[1], (-(places.norm(dim=1) / 0.6).square()).exp()
    grey, weights = linear.mean(dim=0).double(), trust.double()
    for _ in range(4):
        solution = _least_squares(design, grey, weights)
        fit = design @ solution
        level = fit.clamp_min(0.25 * solution[count]).clamp_min(1e-3)
        errors = (grey - fit) / level
        weights = trust / level / (1 + (errors / torch.where(errors < 0, *_OUTLIER)).square())
    # One shape for all channels, each to its own depth, or the surface's own hues would be taken for coloured lights.
    amounts = solution[:count] / solution[count].clamp_min(1e-3)
    design = torch.cat([design[:, :count] @ amounts[:, None], design[:, count:]], dim=1)
    depths, levels = torch.stack([_least_squares(design, channel.double(), weights)[:2] for channel in linear]).T
    return ((depths / levels.clamp_min(1e-3)).clamp(0.7, 1.3)[:, None] * amounts).float()


def _least_squares(design: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """With no negative unknown."""
    weighted = design.T * (weights / weights.sum())
    gram = weighted @ design + 1e-5 * torch.eye(design.shape[1])
    return torch.from_numpy(non_negative_solution(gram.numpy(), (weighted @ values).numpy()))
