"""Superpoints: an over-segmentation of the Gaussians into a few thousand small groups, of which answers are made.

It is k-means on each Gaussian's position and descriptor, as SLIC (Achanta et al., 2012) is for pixels. The descriptor
says which masks a Gaussian shows under or, in a model without masks, what its feature is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median_high

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from semantics.kmeans import draw, fit_centers, nearest
from semantics.neighbours import contracted, curve_orders, nearest_known
from semantics.objects.observation import Observation
from semantics.settings import SuperpointSettings
from utils.principal_axes import principal_axes

_MASK_CHANNELS, _FEATURE_CHANNELS = 47, 45  # of a descriptor; a position adds three more
_ROWS_PER_CHUNK = 32_768


@dataclass(frozen=True)
class Superpoints:
    of_gaussian: Tensor  # int64 [N]
    count: int
    curves: list[Tensor]  # the Gaussians' orders along a few space-filling curves, which give their neighbours


def superpoints_by_masks(
    model: GaussianModel, observations: Sequence[Observation], settings: SuperpointSettings, generator: torch.Generator
) -> tuple[Superpoints, Tensor] | None:
    """Every mask gets a random code, and a Gaussian the mean of those that it shows under. None if none shows.

    It also returns each Gaussian's blend weight over all views [N].
    """
    totals = model.means.new_zeros(len(model), _MASK_CHANNELS + 1)
    for view in observations:
        members = view.masks.members.to(totals.device).float()
        cells = torch.bincount(view.masks.ids.to(totals.device).flatten() + 1, minlength=len(members) + 1)[1:].to(
            members
        )
        drawn = torch.randn(view.mask_count, _MASK_CHANNELS, generator=generator).to(totals.device)
        drawn *= (cells @ members).clamp_min(16)[:, None] ** -settings.small_mask_power
        totals.index_add_(0, *view.lift(model, F.normalize(members @ drawn, dim=1)))  # no row comes twice
    codes, weights = totals[:, :-1], totals[:, -1].contiguous()
    if not weights.any():
        return None
    count = min(settings.most_by_masks, settings.per_mask * median_high(view.mask_count for view in observations))
    sampled = draw(weights**settings.sampling_power, count * settings.mask_samples, generator)
    count, codes = min(count, len(sampled) // 4 + 1), F.normalize(codes, dim=1)
    return _over_segment(model, codes, settings.mask_position_weight, weights > 0, sampled, count, generator), weights


def superpoints_by_features(
    model: GaussianModel,
    unit_features: Callable[[Tensor], Tensor],
    known: Tensor,
    sampled: Tensor,
    settings: SuperpointSettings,
    generator: torch.Generator,
) -> Superpoints:
    """By the principal components of the features at any rows. Only the `known` Gaussians have one."""
    samples = unit_features(sampled)
    middle = samples.mean(dim=0)
    covariance = ((samples - middle).T @ (samples - middle) / len(samples)).cpu().double()
    axes = principal_axes(covariance)[:, :_FEATURE_CHANNELS].flip(1).to(samples)
    axes = axes / max(float(covariance.trace()) ** 0.5, 1e-3)
    components = torch.cat([(unit_features(rows) - middle) @ axes for rows in row_chunks(model)])
    count = settings.by_features
    return _over_segment(model, components, settings.feature_position_weight, known, sampled, count, generator)


def row_chunks(model: GaussianModel) -> Sequence[Tensor]:
    """So that no second copy of all features is made."""
    return torch.arange(len(model), device=model.means.device).split(_ROWS_PER_CHUNK)


def _over_segment(
    model: GaussianModel,
    descriptors: Tensor,
    position_weight: float,
    known: Tensor,
    sampled: Tensor,
    count: int,
    generator: torch.Generator,
) -> Superpoints:
    """Into at most `count`, fitted on the `sampled` rows. A Gaussian that is not `known` joins one beside it."""
    positions = contracted(model.means)
    points = torch.cat([descriptors, position_weight * positions], dim=1)
    centers = fit_centers(points[sampled], count, generator)
    curves = curve_orders(positions, generator)
    return Superpoints(nearest(points, centers)[nearest_known(positions, known, curves)], len(centers), curves)
