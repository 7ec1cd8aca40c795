"""Judging Gaussians against a thing's silhouettes in the photos' views: its visual hull (Laurentini, 1994)."""

from dataclasses import replace

import torch
from torch import Tensor

from apps.editing.crops import cropped
from apps.editing.maps import dilate, without_holes
from apps.editing.neighbourhood import Neighbourhood
from gaussian_model.model import GaussianModel
from semantics.blend import gather

VIEWS = 6
OPAQUE = 0.35
CRACK = 0.25  # spacings: the silhouette is closed over gaps of twice this, and then widened by half of it
_SIDE_PX = 400


def inside_silhouettes(
    model: GaussianModel, near: Neighbourhood, thing: Tensor, asked: Tensor, *, solid: bool = False
) -> Tensor:
    """[n] in 0..1: how much of each `asked` Gaussian's picture lies on the `thing`'s. Both are bool [n].

    A `solid` silhouette has its holes filled.
    """
    bare, rows = model.bare(), near.survey.near
    own, others = (bare.select(rows[mask.to(rows.device)]) for mask in (thing, asked))
    others = replace(others, opacity_logits=torch.full_like(others.opacity_logits, -2))  # so that none hides another
    fractions, sums = torch.zeros(len(thing)), others.means.new_zeros(len(others), 2)
    for whole in near.survey.cameras[:VIEWS] if len(others) else []:
        camera = cropped(whole, near.survey.corners, _SIDE_PX)
        crack_px = CRACK * near.spacing * camera.fx / float((camera.center - near.survey.center).norm())
        radius = min(max(crack_px, 1.5), 12)
        mask = dilate(dilate((own.render(camera).alpha > OPAQUE).cpu(), radius), -radius / 2)
        mask = without_holes(mask) if solid else mask
        sums += gather(others, torch.stack([mask, torch.ones_like(mask)], dim=-1).to(sums), camera)
    fractions[asked] = (sums[:, 0] / sums[:, 1].clamp_min(1e-6)).cpu()
    return fractions
