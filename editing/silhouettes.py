"""Judging Gaussians by where they show, against a thing's silhouettes in the photos' views."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from editing.close_ups import cropped
from editing.neighbourhood import Neighbourhood
from gaussian_model.model import GaussianModel
from semantics.blend import gather

VIEWS = 6
OPAQUE = 0.35
CRACK = 0.25  # spacings: the silhouette is closed over gaps of twice this, and then widened by half of it
_SIDE_PX = 400


def inside_silhouettes(model: GaussianModel, near: Neighbourhood, thing: Tensor, asked: Tensor) -> Tensor:
    """[n] in 0..1: how much of each `asked` Gaussian's picture lies on the `thing`'s. Both are bool [n]."""
    bare, rows = replace(model, features=None, columns={}, objects=None), near.survey.near
    own, others = (bare.select(rows[mask.to(rows.device)]) for mask in (thing, asked))
    others = replace(others, opacity_logits=torch.full_like(others.opacity_logits, -2))  # so that none hides another
    shares, sums = torch.zeros(len(thing)), others.means.new_zeros(len(others), 2)
    for whole in near.survey.cameras[:VIEWS] if len(others) else []:
        camera = cropped(whole, near.survey.corners, _SIDE_PX)
        crack_px = CRACK * near.spacing * camera.fx / float((camera.center - near.survey.center).norm())
        radius = min(max(round(crack_px), 1), 12)
        mask = (own.render(camera).alpha > OPAQUE).float()[None]
        mask = -_widened(-_widened(mask, radius), radius // 2)[0]
        sums += gather(others, torch.stack([mask, torch.ones_like(mask)], dim=-1), camera)
    shares[asked] = (sums[:, 0] / sums[:, 1].clamp_min(1e-6)).cpu()
    return shares


def _widened(mask: Tensor, radius: int) -> Tensor:
    return F.max_pool2d(mask, 2 * radius + 1, stride=1, padding=radius)
