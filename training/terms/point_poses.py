"""Poses that put the capture's points on their own colours in each photo.

Gaussians follow whatever error neighbouring views share, after which no rendering shows it. The points stay put.
What is compared is the logarithm of brightness, which an exposure only shifts.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from scene.camera_moves import moved_poses, newton_moves
from training.terms.sightings import NEAR, Batch, Sightings, moved, projected, shrunk, weighted_mean, whole

COARSE_LEVELS = ((56, 3), (112, 7))  # the long side in pixels, and the sweeps over all views
FINE_LEVELS = ((0.5, (0.5,)), (1, (0.3, 0.15, 0.1)))  # the fraction of the size, and each stage's outlying error
COARSE_STEPS, FINE_STEPS = 3, 5  # in a sweep, and in a stage
COARSE_OUTLIER = 0.3
SURROUND_PX = MARGIN_PX = 2.5
RATE = 1.5  # noise in a photo's gradient shortens Newton's step
HOLD = 0.01  # of the curvature: the pull back to the given pose, for the moves that a small photo hardly shows
BLACK = 0.055  # with this added, a gain in linear light is a factor on sRGB values
FEWEST_SIDE_PX, FEWEST_POINTS = 192, 512  # of a view


class Samples(NamedTuple):
    values: Tensor  # [B, C, K]
    counts: Tensor  # bool [B, K]
    jacobian: Tensor  # [B, 6, K]: of the first channel in a move


def fit_moves(sightings: Sightings) -> np.ndarray | None:
    """[M, 6], or None if the photos are too small to show a point's own colour."""
    if max(sightings.size) < FEWEST_SIDE_PX:
        return None
    moves = np.zeros((len(sightings.views), 6))
    for side_px, sweeps in COARSE_LEVELS:
        if 2 * side_px < max(sightings.size):
            _follow_the_others(sightings, moves, side_px, sweeps)
    for batch in sightings.batches:
        _follow_the_colors(sightings, batch, moves[batch.rows])
        moves[batch.rows] *= batch.counts.sum(dim=1, keepdim=True).cpu().numpy() >= FEWEST_POINTS
    return moves * np.repeat([1, sightings.extent], 3) if moves.any() else None


def _follow_the_others(sightings: Sightings, moves: np.ndarray, side_px: int, sweeps: int) -> None:
    """A small photo does not show a point's own colour, so each view is fitted to the mean of the others.

    They are compared by detail, which is the brightness over its surround's.
    """
    levels = (_with_surround(shrunk(each, side_px)) for each in sightings.thumbnails)
    pictures = [level[..., 0] - level[..., 1] for level in levels]
    sums = torch.zeros(len(sightings.colors), 2, dtype=torch.int64, device=sightings.device)
    own_terms = [sums.new_zeros(*batch.points.shape, 2) for batch in sightings.batches]
    for sweep in range(sweeps + 1):
        for batch, own in zip(sightings.batches, own_terms, strict=True):
            details, own_moves = sightings.on_device(pictures[batch.rows]), moves[batch.rows]
            total, weight = (sums[batch.points] - own).unbind(dim=2)
            expected, trust = total / weight.clamp(min=1), weight / (weight + 2**21)
            seen = _sample(details, batch, own_moves)
            for _ in range(COARSE_STEPS if sweep else 0):
                errors = seen.values[:, 0] - expected
                own_moves += _step(seen, errors, trust * _inlier_weights(errors, COARSE_OUTLIER), own_moves, HOLD)
                seen = _sample(details, batch, own_moves)
            terms = whole(torch.stack([seen.values[:, 0], torch.ones_like(expected)], dim=2) * seen.counts[..., None])
            sums.index_add_(0, batch.points.flatten(), (terms - own).flatten(0, 1))
            own.copy_(terms)


def _follow_the_colors(sightings: Sightings, batch: Batch, moves: np.ndarray) -> None:
    """Points that stand out from their surround count most, and those that seem hidden hardly at all."""
    brightness, levels = (sightings.colors.mean(dim=1) + BLACK).log()[batch.points], sightings.read(batch.rows, _levels)
    for level, (_, stages) in enumerate(FINE_LEVELS):
        pictures = sightings.on_device([of_view[level] for of_view in levels])
        for outlier in stages:
            for _ in range(FINE_STEPS):
                seen = _sample(pictures, batch, moves)
                errors = seen.values[:, 0] - brightness
                errors -= weighted_mean(errors, seen.counts)  # which is the photo's gain
                errors -= weighted_mean(errors, seen.counts * _inlier_weights(errors, outlier))
                contrast = (seen.values[:, 0] - errors - seen.values[:, 1]).abs()
                moves += _step(seen, errors, contrast * _inlier_weights(errors, outlier).square(), moves, 0)


def _step(seen: Samples, errors: Tensor, weights: Tensor, moves: np.ndarray, hold: float) -> np.ndarray:
    weighted = seen.jacobian * (seen.counts * weights)[:, None]
    products = (weighted @ torch.cat([seen.jacobian, errors[:, None]], dim=1).mT).cpu().double().numpy()
    springs = hold * np.einsum("mii->mi", products[..., :6])
    return RATE * newton_moves(
        products[..., 6] + springs * moves, products[..., :6] + springs[..., None] * np.eye(6), 1
    )


def _sample(pictures: Tensor, batch: Batch, moves: np.ndarray) -> Samples:
    poses = moved_poses(np.tile(np.eye(4), (len(moves), 1, 1)), moves)
    places = moved(batch.places, torch.from_numpy(poses).to(pictures))
    pixel = pictures.new_tensor([2 / pictures.shape[3], 2 / pictures.shape[2]])
    taps = pictures.new_tensor([[0, 0], [0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]]) * pixel
    at = projected(places, batch.lenses).mT
    found = grid_sample(pictures, at[:, None] + taps[:, None], align_corners=False)
    counts = batch.counts & (at.abs() < 1 - MARGIN_PX * pixel).all(dim=2) & found[:, 0].sum(dim=1).isfinite()
    found = found.nan_to_num()
    _, right, left, below, above = found[:, 0].unbind(dim=1)
    across, down = (right - left) * batch.lenses[:, 0] / pixel[0], (below - above) * batch.lenses[:, 1] / pixel[1]
    nearness = 1 / places[:, 2].clamp(min=NEAR)
    x, y = places[:, 0] * nearness, places[:, 1] * nearness
    outward = across * x + down * y
    of_turn = [-down - y * outward, across + x * outward, down * x - across * y]
    of_shift = [across * nearness, down * nearness, -outward * nearness]
    return Samples(found[:, :, 0], counts, torch.stack(of_turn + of_shift, dim=1))


def _levels(photo: np.ndarray) -> list[np.ndarray]:
    return [_with_surround(shrunk(photo, round(fraction * max(photo.shape)))) for fraction, _ in FINE_LEVELS]


def _with_surround(picture: np.ndarray) -> np.ndarray:
    """[H, W, 2]: the logarithm of the brightness, and that blurred."""
    brightness = np.log(cv2.transform(picture, np.full((1, 3), 1 / 3)) + BLACK)
    surround = cv2.GaussianBlur(brightness, (0, 0), SURROUND_PX)
    return cv2.merge([brightness, surround])


def _inlier_weights(errors: Tensor, outlier: float) -> Tensor:
    return 1 / (1 + (errors / outlier).square())
