"""Floaters: Gaussians that no photo shows, and those that hang in space which the photos crossed.

The model's own renders stand in for the photos. Those also see through thin things, and through the haze that paints
a glare, and a wall may be close beside a camera. So what many photos show stays.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from rasterizer.geometry import rotation_matrices
from semantics.blend import depth_and_weights
from semantics.image_lookup import look_up

BEFORE = 0.8  # of the nearest depth about its pixel: a Gaussian nearer than this was seen through
BEHIND = 1.25  # and one further than this was hidden
CLEARANCE = 0.15  # of a photo's median depth: the free space about its camera
EXTENT, HALO = 2.0, 5.0  # standard deviations. With a camera in its halo, a Gaussian veils views a step away
FEW_VIEWS = 4.0  # effective ones, by the squares of the blend weights
_SIDE_PX, _WINDOW_PX = 256, 7


@torch.no_grad()
def find_floaters(model: GaussianModel, cameras: Sequence[Camera]) -> Tensor:
    """bool [N]. Nothing that a fill made up is one."""
    own = replace(model, origin=(0.0, 0.0, 0.0), antialiased=False)  # which would fade fine detail from small views
    axes, scales = rotation_matrices(own.quats), own.log_scales.exp()
    centers = (own.means[:, :, None] * axes).sum(dim=1)  # along each one's own axes
    weights, squares, through, on = own.means.new_zeros(4, len(own))
    is_by_camera, holds_camera = torch.zeros(2, len(own), dtype=torch.bool, device=own.means.device)
    for whole in tqdm(cameras, "Looking for floaters", unit="view", leave=False, disable=None):
        camera = whole.seen_from(model.origin).shrunk_to(_SIDE_PX)
        depth, shown = depth_and_weights(own, camera)
        weights += shown
        squares.addcmul_(shown, shown)
        nearest = -F.max_pool2d(-depth[None], _WINDOW_PX, 1, _WINDOW_PX // 2)[0]
        (least, surface), z = look_up(torch.stack([nearest, depth]), camera, own.means)
        is_before = (z > 0) & (z < BEFORE * least)
        through += is_before
        on += (z > 0) & (z < BEHIND * surface) & ~is_before
        offsets = centers - (camera.center.to(axes)[:, None] * axes).sum(dim=1)
        is_by_camera |= (offsets / (EXTENT * scales + CLEARANCE * depth.median())).norm(dim=1) < 1
        holds_camera |= (offsets / scales).norm(dim=1) < HALO
    is_rare = weights**2 <= FEW_VIEWS * squares
    is_in_free_space = (through > on) | holds_camera | (is_by_camera & (on <= through + 1))
    return ((weights == 0) | (is_rare & is_in_free_space)) & ~model.invented
