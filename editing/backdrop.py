"""The wall and floor that come with a selection, because masks in photos take in what shows through and around it.

A thing is drawn by crowded Gaussians, and a backdrop by sparse ones. So are a thing's own plain parts, which is why
a sparse Gaussian is let go only if it lies outside the crowded ones' hull and runs on into unselected ones like it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from editing.hull import Hull
from editing.neighbourhood import Neighbourhood, neighbours, thinned
from editing.planes import LAYER
from editing.silhouettes import inside_silhouettes
from gaussian_model.model import GaussianModel

# Lengths are in spacings.
SPARSE = 1.5  # a wider gap
OVERHANG = 1.0  # of a Gaussian's body beyond the hull
APART = 2.0  # of its centre, for what is let go to stay behind when the thing leaves
BODY = 1.5  # standard deviations
ALIKE = (2.0, 0.08, 1.0)  # equal steps in place, colour and the logarithm of width
LOOSE = 0.35  # a Gaussian with a lower bond runs on into the unselected
LEAKY = (0.25, 0.7)  # all that overhangs is backdrop if it is this much of the picture, with a lower mean bond
SMOKE = (1.15, 0.35, 0.8)  # then so is what lies in the hull, with a wider gap or width and a lower bond
WIRE = (2.5, 0.22)  # but not what has a narrower gap and width
WITHIN = 0.7  # of a Gaussian's picture lies on what is kept: it is the thing's after all
_OWN_SAY = 0.01
_ROUNDS = 60
_MOST_NODES = 60_000


class Backdrop(NamedTuple):
    """The selected Gaussians that are not the thing."""

    rows: Tensor  # bool [n]: they stay when it leaves
    smoke: Tensor  # bool [n]: in it or close beside it
    shows_through: bool  # the thing is open, as a bicycle is


def find_backdrop(model: GaussianModel, near: Neighbourhood) -> Backdrop:
    is_sunk, is_sparse = near.clearance(near.means) < 1, near.gaps > SPARSE * near.spacing
    kept, shown = near.selected & ~is_sunk, near.survey.shown
    if (kept & ~is_sparse).sum() < 16:
        return Backdrop(torch.zeros_like(kept), torch.zeros_like(kept), False)
    hull, means = Hull.about(near.means[kept & ~is_sparse]), near.means[near.selected]
    centers, bodies = torch.zeros(2, len(kept))
    centers[near.selected] = hull.beyond(means) / near.spacing
    bodies[near.selected] = hull.reach_beyond(means, BODY * near.axes(near.selected)) / near.spacing
    overhangs, is_apart = kept & (bodies > OVERHANG), (centers > APART) | (bodies > 3 * APART)
    bonds = _bonds(near, kept, overhangs | (kept & is_sparse))
    outside = shown[overhangs].sum()
    is_leaky = outside > LEAKY[0] * shown[kept].sum() and (shown * bonds)[overhangs].sum() < LEAKY[1] * outside
    if is_leaky:
        gaps, widths = near.gaps / near.spacing, near.widths / near.spacing
        is_wire = (widths < WIRE[1]) & (gaps < WIRE[0]) & (centers < 0) & (near.clearance(near.means) > LAYER)
        kept &= ~overhangs | is_wire
        doubtful = kept & ~is_wire & ((gaps > SMOKE[0]) | (widths > SMOKE[1]))
        kept &= ~doubtful | (_bonds(near, kept, doubtful) >= SMOKE[2])
    else:
        kept &= ~is_apart | (bonds >= LOOSE)
    dropped = near.selected & ~kept & (~is_sunk & (centers < 2 * APART) if is_leaky else True)
    kept |= inside_silhouettes(model, near, kept, dropped, solid=not is_leaky) > WITHIN
    return Backdrop(near.selected & ~kept & is_apart, near.selected & ~kept & ~is_apart, bool(is_leaky))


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
        values[: len(asked)] = _OWN_SAY + (1 - _OWN_SAY) * (chances * values[steps]).sum(dim=1)
    bonds[doubtful] = values[neighbours(places[asked], places[doubtful], 1)[1][:, 0]]
    return bonds.masked_fill(doubtful & near.gaps.isinf(), 0)
