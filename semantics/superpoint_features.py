"""Each superpoint's feature, on which clicks are scored, and phrases too in a model without objects.

The mean over its Gaussians cancels what single views got wrong. A bilateral filter (Tomasi and Manduchi, 1998) then
draws together superpoints that touch and resemble each other, so that an object is taken or left whole.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from semantics.kmeans import draw
from semantics.neighbours import contracted, curve_orders, neighbour_pairs
from semantics.settings import SuperpointSettings
from semantics.superpoints import Superpoints, row_chunks, superpoints_by_features
from utils.sum_by import sum_by
from utils.user_error import UserError

VERSION = 2  # raise it with any change here or to the over-segmentation by features, since runs keep the result


@dataclass(frozen=True)
class SuperpointFeatures:
    """Of the P superpoints that have any Gaussian."""

    of_gaussian: Tensor  # int64 [N]
    features: Tensor  # [P, C], in the teacher's channels, of unit length
    positions: Tensor  # [P, 3], contracted
    is_solid: Tensor  # bool [P]


def describe_superpoints(model: GaussianModel, stored: Tensor, settings: SuperpointSettings) -> SuperpointFeatures:
    """Those that its objects are made of or, without any, those that its features [N, D] give."""
    generator = torch.Generator().manual_seed(0)
    shorten, lengthen = _isometry(model.decoder)
    known = torch.cat([stored[rows].isfinite().all(dim=1) & stored[rows].any(dim=1) for rows in row_chunks(model)])
    if not known.any():
        raise UserError("this model's features are all zero, so nothing can be found in it; train it for longer.")
    weights = model.opacity_logits.sigmoid().nan_to_num().clamp_min(1e-3) * known

    def unit_features(rows: Tensor) -> Tensor:
        return F.normalize(shorten(stored[rows]) if shorten else stored[rows], dim=1).where(known[rows, None], 0)

    positions = contracted(model.means)
    sampled = draw(weights, settings.by_features * settings.feature_samples, generator)
    variance = unit_features(sampled).var(dim=0, correction=0).sum().clamp_min(1e-6)
    if (table := model.objects) is None:
        superpoints = superpoints_by_features(model, unit_features, known, sampled, settings, generator)
    else:
        superpoints = Superpoints(table.superpoints, table.members.shape[1], curve_orders(positions, generator))
    used, of_gaussian = superpoints.of_gaussian.unique(return_inverse=True)

    sums = stored.new_zeros(())
    for rows in row_chunks(model):
        values = F.pad(torch.cat([unit_features(rows), positions[rows]], dim=1), (0, 1), value=1)
        sums = sums + sum_by(of_gaussian[rows], values * weights[rows, None], len(used))
    masses = sums[:, -1]
    means = sums[:, :-1] / masses[:, None].clamp_min(1e-12)
    pairs = _touching(of_gaussian, len(used), superpoints.curves, settings.least_contact)
    smooth = means[:, :-3]
    for _ in range(settings.smoothing_rounds):
        smooth = _bilateral(smooth, masses / masses.mean(), pairs, variance * settings.bandwidth)
    smooth = F.normalize(smooth if lengthen is None else smooth @ lengthen.T, dim=1)
    return SuperpointFeatures(of_gaussian, smooth, means[:, -3:], masses > settings.least_opacity * masses.median())


def _isometry(decoder: Decoder | None) -> tuple[Decoder | None, Tensor | None]:
    """The decoder in two steps: to D + 1 channels that already have the decoded lengths and angles, then to all C."""
    if decoder is None:
        return None, None
    q, r = torch.linalg.qr(torch.cat([decoder.weight, decoder.bias[:, None]], dim=1).cpu())
    return Decoder(r[:, :-1].contiguous(), r[:, -1].contiguous()).to(decoder.bias.device), q.to(decoder.bias.device)


def _touching(of_gaussian: Tensor, count: int, orders: list[Tensor], least_contact: float) -> tuple[Tensor, Tensor]:
    """The pairs of superpoints that touch, in both orders. Each touches itself."""
    ones, others = (of_gaussian[torch.cat(rows)] for rows in zip(*neighbour_pairs(orders), strict=True))
    totals = (ones.bincount(minlength=count) + others.bincount(minlength=count)).sqrt()
    ones, others = ones[is_apart := ones != others], others[is_apart]
    codes, contacts = (ones.minimum(others) * count + ones.maximum(others)).unique(return_counts=True)
    codes = codes[contacts > least_contact * totals[codes // count] * totals[codes % count]]
    own = torch.arange(count, device=codes.device)
    return torch.cat([own, codes // count, codes % count]), torch.cat([own, codes % count, codes // count])


def _bilateral(features: Tensor, masses: Tensor, pairs: tuple[Tensor, Tensor], bandwidth: Tensor) -> Tensor:
    ones, others = pairs
    distances = (features[ones] - features[others]).square().sum(dim=1)
    weights = (-distances / bandwidth).exp() * masses[others].sqrt()
    sums = sum_by(ones, F.pad(features[others], (0, 1), value=1) * weights[:, None], len(features))
    return sums[:, :-1] / sums[:, -1:].clamp_min(1e-12)
