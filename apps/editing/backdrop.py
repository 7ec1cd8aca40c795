"""The wall and floor that come with a selection, because masks in photos take in what shows through and around it.

A thing is drawn by crowded Gaussians, and a backdrop by sparse ones. So are a thing's own plain parts, which is why
a sparse Gaussian is let go only if it lies outside the crowded ones' hull and runs on into unselected ones like it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.editing.hull import RobustHull
from apps.editing.neighbourhood import Neighbourhood, thinned
from apps.editing.planes import LAYER
from apps.editing.silhouettes import inside_silhouettes
from gaussian_model.model import GaussianModel
from utils.nearest_neighbours import neighbours

# Lengths are in spacings.
SPARSE = 1.5  # a wider gap
OVERHANG = 1.0  # of a Gaussian's body beyond the hull
APART = 2.0  # of its centre, for what is let go to stay behind when the thing leaves
BODY = 1.5  # standard deviations
ALIKE = (2.0, 0.08, 1.0)  # equal steps in place, colour and the logarithm of width
LOOSE = 0.35  # a Gaussian with a lower bond runs on into the unselected
LEAKY = 0.16  # of the picture runs on into the unselected, where the backdrop shows through the thing
OPEN = (0.25, 0.45)  # and the thing's thickness is under this much of its length, or this much of the picture overhangs
STRAY = (0.28, 0.012)  # within this much of the diagonal of a stray lies under this much of the crowd
# Then what overhangs is let go, and what lies in the hull with a wider gap or width and a lower bond.
FLOATER = (1.15, 0.35, 0.8)
WIRE = (2.5, 0.22)  # but not what has a narrower gap and width
HALO = (0.55, 0.15, 0.1)  # the least lightness and width of a halo, and the most that it differs from the backdrop
WITHIN = 0.7  # of a Gaussian's picture lies on what is kept: it is the thing's after all
_OWN_VOTE_WEIGHT = 0.01
_ROUNDS = 60
_MOST_NODES = 60_000


class Backdrop(NamedTuple):
    """The selected Gaussians that are not the thing."""

    rows: Tensor  # bool [n]: they stay when it leaves
    floaters: Tensor  # bool [n]: in it or close beside it
    shows_through: bool  # the thing is open, as a bicycle is


def find_backdrop(model: GaussianModel, near: Neighbourhood) -> Backdrop:
    is_sunk, is_sparse = near.clearance(near.means) < 1, near.gaps > SPARSE * near.spacing
    kept, shown = near.selected & ~is_sunk, near.survey.shown
    if (kept & ~is_sparse).sum() < 16:
        return Backdrop(torch.zeros_like(kept), torch.zeros_like(kept), False)
    is_stray = _strays(near, kept & ~is_sparse)
    crowd, means = near.means[kept & ~is_sparse & ~is_stray], near.means[near.selected]
    hull = RobustHull.about(crowd)
    centers, bodies = torch.zeros(2, len(kept))
    centers[near.selected] = hull.beyond(means) / near.spacing
    bodies[near.selected] = hull.reach_beyond(means, BODY * near.axes(near.selected)) / near.spacing
    overhangs, is_apart = kept & (bodies > OVERHANG), (centers > APART) | (bodies > 3 * APART)
    bonds = _bonds(near, kept, overhangs | (kept & is_sparse))
    spreads, total = torch.linalg.eigvalsh(crowd.double().T.cov()), shown[kept].sum()
    is_open = spreads[0] < OPEN[0] ** 2 * spreads[2] or shown[overhangs].sum() > OPEN[1] * total
    is_leaky = is_open and (shown * (1 - bonds))[kept].sum() > LEAKY * total
    if is_leaky:
        gaps, widths = near.gaps / near.spacing, near.widths / near.spacing
        is_wire = (widths < WIRE[1]) & (gaps < WIRE[0]) & (centers < 0) & (near.clearance(near.means) > LAYER)
        kept &= ~overhangs | is_wire
        doubtful = kept & ~is_wire & ((gaps > FLOATER[0]) | (widths > FLOATER[1]))
        kept &= ~doubtful | (_bonds(near, kept, doubtful) >= FLOATER[2])
    else:
        kept &= ~is_apart | ((bonds >= LOOSE) & ~is_stray)
    dropped = near.selected & ~kept & (~is_sunk & (centers < 2 * APART) if is_leaky else True)
    kept |= inside_silhouettes(model, near, kept, dropped, solid=not is_leaky) > WITHIN
    return Backdrop(near.selected & ~kept & is_apart, near.selected & ~kept & ~is_apart, bool(is_leaky))


def find_halo(near: Neighbourhood, kept: Tensor) -> Tensor:
    """bool [n]: what training put beside a dark thing's edges to sharpen them, in the colour of a light backdrop."""
    found = kept & (near.colors.mean(dim=1) > HALO[0]) & (near.widths > HALO[1] * near.spacing)
    backdrop = ~kept & (near.widths > FLOATER[1] * near.spacing) & near.gaps.isfinite()
    if not backdrop.any() or not found.any():
        return torch.zeros_like(kept)
    behind = near.colors[backdrop][neighbours(near.means[backdrop], near.means[found], 12)[1]]
    is_alike = (behind - near.colors[found, None]).abs().amax(dim=2) < HALO[2]
    return found.masked_scatter(found, is_alike.float().mean(dim=1) > 0.3)


def _strays(near: Neighbourhood, crowded: Tensor) -> Tensor:
    """bool [n]: small crowds far from the rest, such as a few leaves of a plant that stands before the thing."""
    sample, found = thinned(near.means[crowded], 1000), torch.zeros_like(crowded)
    distances = neighbours(sample, near.means[crowded], [int(STRAY[1] * len(sample)) + 1])[0][:, 0]
    found[crowded] = distances > max(STRAY[0] * near.survey.diagonal, float(distances.median()))
    return found


def _bonds(near: Neighbourhood, kept: Tensor, doubtful: Tensor) -> Tensor:
    """[n] in 0..1: the chance that a walk from a doubtful Gaussian, among like ones, never meets one not kept."""
    traits = [near.means / near.spacing, near.colors, near.widths.log()[:, None]]
    places = torch.cat([trait / step for trait, step in zip(traits, ALIKE, strict=True)], dim=1)
    nodes = thinned((doubtful | (~kept & near.gaps.isfinite())).nonzero()[:, 0], 4 * _MOST_NODES)
    walkers, bonds = doubtful[nodes], torch.ones(len(kept))
    if not walkers.any():
        return bonds
    asked = thinned(doubtful.nonzero()[:, 0], _MOST_NODES) if walkers.sum() > _MOST_NODES else nodes[walkers]
    nodes = torch.cat([asked, nodes[~walkers][:: max(1, int(walkers.sum()) // len(asked))]])
    steps = neighbours(places[nodes], places[asked], 11)[1][:, 1:]
    chances = F.normalize((near.survey.shown[nodes] + 1e-12).sqrt()[steps], p=1, dim=1)
    values = doubtful[nodes].float()
    for _ in range(_ROUNDS):
        values[: len(asked)] = _OWN_VOTE_WEIGHT + (1 - _OWN_VOTE_WEIGHT) * (chances * values[steps]).sum(dim=1)
    bonds[doubtful] = values[neighbours(places[asked], places[doubtful], 1)[1][:, 0]]
    return bonds.masked_fill(doubtful & near.gaps.isinf(), 0)
