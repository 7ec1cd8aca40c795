"""The wall and floor that come with a selection, because masks in photos take in what shows through and around it.

A thing is drawn by crowded Gaussians, and a backdrop by sparse ones. So are a thing's own plain parts, which is why
a sparse Gaussian is let go only if it lies outside the crowded ones' hull and runs on into unselected ones like it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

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


def find_backdrop(model: GaussianModel, near: Neighbourhood) -> tuple[Tensor, Tensor]:
    """Two bool [n] of the selected that are not the thing: the backdrop, and smoke in or beside the thing."""
    is_sunk, is_sparse = near.clearance(near.means) < 1, near.gaps > SPARSE * near.spacing
    kept, shown = near.selected & ~is_sunk, near.survey.shown
    if (kept & ~is_sparse).sum() < 16:
        return torch.zeros_like(kept), torch.zeros_like(kept)
    centers, bodies = _overhangs(near, kept & ~is_sparse)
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
    return near.selected & ~kept & is_apart, near.selected & ~kept & ~is_apart


def _overhangs(near: Neighbourhood, crowded: Tensor) -> Tensor:
    """[2, n]: how far each selected Gaussian's centre and its body reach beyond the crowded ones' convex hull."""
    core = thinned(near.means[crowded], 8000)
    variances, axes = torch.linalg.eigh(core.double().T.cov())
    drawn = torch.cat([torch.eye(3), torch.randn(100, 3, generator=torch.Generator().manual_seed(0))])
    stretched = drawn / variances.clamp_min(1e-5 * near.survey.diagonal**2).sqrt()  # to hug a flat thing
    normals = F.normalize(torch.cat([stretched, -stretched]) @ axes.T, dim=1).float()
    limits = (normals @ core.T).topk(len(core) // 500 + 1, dim=1).values[:, -1]
    squares, found = (normals[:, :, None] * normals[:, None]).flatten(1), torch.zeros(2, len(crowded))
    for some in near.selected.nonzero()[:, 0].split(2048):
        beyond, spans = near.means[some] @ normals.T - limits, near.axes(some)
        reaches = ((spans @ spans.mT).flatten(1) @ squares.T).clamp_min(0).sqrt()
        found[0, some], found[1, some] = beyond.amax(dim=1), beyond.add(reaches, alpha=BODY).amax(dim=1)
    return found / near.spacing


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
