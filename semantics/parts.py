"""Grouping the Gaussians into a few thousand parts, on which phrases and clicks are scored.

A part's Gaussians are close in place and in feature. Their mean cancels what single views got wrong, and parts that
touch and resemble each other then draw together, so that an object is taken or left whole.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from semantics.kmeans import draw, fit_centers, nearest, sum_by
from semantics.neighbours import contracted, curve_orders, nearest_known, neighbour_pairs
from utils.principal_axes import principal_axes
from utils.user_error import UserError

VERSION = 1  # raise it with any change to the grouping, since runs keep their parts
PARTS = 2048
SAMPLES_PER_PART = 30
GROUPING_CHANNELS = 45  # principal components; a place adds three more
PLACE_WEIGHT = 1.0  # of a contracted position, against features of unit variance
LEAST_CONTACT = 0.002  # two parts touch above this share of their Gaussians' neighbours
LIKENESS = 0.05  # the squared distance, in units of the variance, at which touching parts stop drawing together
SMOOTHING_ROUNDS = 4
SOLID_SHARE = 0.15  # of the median part's opacity; a fainter part cannot set a phrase's peak
_ROWS_PER_CHUNK = 32_768


@dataclass(frozen=True)
class Parts:
    of_gaussian: Tensor  # int64 [N]
    features: Tensor  # [K, C], in the teacher's channels, of unit length
    places: Tensor  # [K, 3], contracted
    is_solid: Tensor  # bool [K]


def group(model: GaussianModel, features: Tensor) -> Parts:
    """Gaussians that no view gave a feature join a part beside them."""
    generator = torch.Generator().manual_seed(0)
    known = torch.cat([rows.isfinite().all(dim=1) & rows.any(dim=1) for rows in features.split(_ROWS_PER_CHUNK)])
    if not known.any():
        raise UserError("this model's features are all zero, so nothing can be found in it; train it for longer.")
    weights = model.opacity_logits.sigmoid().nan_to_num().clamp_min(1e-3) * known
    places = contracted(model.means)
    shorten, lengthen = _isometry(model.decoder)

    def unit_features(rows: Tensor) -> Tensor:
        return F.normalize(shorten(features[rows]) if shorten else features[rows], dim=1)

    sampled = draw(weights, PARTS * SAMPLES_PER_PART, generator)
    samples = unit_features(sampled)
    axes, spread = _leading_axes(samples - samples.mean(dim=0))
    middle = samples.mean(dim=0) @ axes

    def points(units: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([(units @ axes - middle) / spread, PLACE_WEIGHT * places[rows]], dim=1)

    centers = fit_centers(points(samples, sampled), PARTS, generator)
    of_gaussian = torch.zeros_like(known, dtype=torch.int64)
    sums = samples.new_zeros(len(centers), samples.shape[1] + 4)
    for rows in known.nonzero()[:, 0].split(_ROWS_PER_CHUNK):
        units = unit_features(rows)
        of_gaussian[rows] = found = nearest(points(units, rows), centers)
        values = F.pad(torch.cat([units, places[rows]], dim=1), (0, 1), value=1)
        sums += sum_by(found, values * weights[rows, None], len(centers))

    orders = curve_orders(places, generator)
    of_gaussian = of_gaussian[nearest_known(places, known, orders)]
    masses = sums[:, -1]
    means = sums[:, :-1] / masses[:, None].clamp_min(1e-12)
    smooth = _draw_together(means[:, :-3] / spread, masses, _touching(of_gaussian, len(centers), orders))
    smooth = F.normalize(smooth if lengthen is None else smooth @ lengthen.T, dim=1)
    return Parts(of_gaussian, smooth, means[:, -3:], masses > SOLID_SHARE * masses.median())


def _isometry(decoder: Decoder | None) -> tuple[Decoder | None, Tensor | None]:
    """The decoder in two steps: to D + 1 channels that already have the decoded lengths and angles, then to all C."""
    if decoder is None:
        return None, None
    q, r = torch.linalg.qr(torch.cat([decoder.weight, decoder.bias[:, None]], dim=1).cpu())
    return Decoder(r[:, :-1].contiguous(), r[:, -1].contiguous()).to(decoder.bias.device), q.to(decoder.bias.device)


def _leading_axes(centered: Tensor) -> tuple[Tensor, float]:
    """The leading axes as columns, and the root of the total variance."""
    covariance = (centered.T @ centered / len(centered)).cpu().double()
    axes = principal_axes(covariance)[:, :GROUPING_CHANNELS].flip(1)
    return axes.to(centered), max(float(covariance.trace()) ** 0.5, 1e-3)


def _touching(of_gaussian: Tensor, count: int, orders: list[Tensor]) -> Tensor:
    """bool [K, K]. Every part touches itself."""
    contacts = of_gaussian.new_zeros(count * count)
    for ones, others in neighbour_pairs(orders):
        contacts.index_add_(0, of_gaussian[ones] * count + of_gaussian[others], torch.ones_like(ones))
    contacts = contacts.view(count, count)
    contacts = (contacts + contacts.T).float()
    totals = contacts.sum(dim=1).sqrt()
    return (contacts > LEAST_CONTACT * totals[:, None] * totals).fill_diagonal_(True)


def _draw_together(features: Tensor, masses: Tensor, touching: Tensor) -> Tensor:
    """A bilateral filter over touching parts, repeated."""
    for _ in range(SMOOTHING_ROUNDS):
        centered = features - features.mean(dim=0)
        likeness = (-torch.cdist(centered, centered).square() / LIKENESS).clamp_min(-30).exp()
        features = F.normalize(likeness * touching * masses.sqrt(), p=1, dim=1) @ features
    return features
