"""One view's masks, and how much of each Gaussian or superpoint shows inside them."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from semantics.blend import gather_visible
from teachers.models.pretrained import fitted_size
from teachers.targets import Masks
from utils.sum_by import sum_by

MOST_SIDE_PX = 512
PICTURE_WEIGHT = 1000  # of a whole view, whatever its size
LEAST_WEIGHT = 0.01  # of a superpoint in a view
_ALIGNMENT = 8  # channels; rows of such a length move fastest


@dataclass(frozen=True)
class Observation:
    """Its masks stay on the CPU, so that a thousand views take no room on a GPU."""

    camera: Camera  # at the size of `masks.ids`
    masks: Masks  # a last, empty row of members is for the cells outside every mask, and -1 for those that do not count

    @staticmethod
    def of(camera: Camera, masks: Masks) -> Observation:
        ids = masks.ids.masked_fill(masks.ids < 0, len(masks.members))
        ids = ids if masks.valid is None else ids.masked_fill(~masks.valid, -1)
        if max(ids.shape) > MOST_SIDE_PX:
            size = fitted_size(ids.shape[0], ids.shape[1], MOST_SIDE_PX)
            ids = F.interpolate(ids[None, None].float(), size, mode="nearest-exact")[0, 0].int()
        fitted = Masks(ids, F.pad(masks.members, (0, 0, 0, 1)), masks.embeddings, masks.crops, names=masks.names)
        return Observation(camera.resized(ids.shape[1], ids.shape[0]), fitted)

    @property
    def mask_count(self) -> int:
        return self.masks.members.shape[1]

    def lift(self, model: GaussianModel, values: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Each region's values [M, E], by default its masks, summed with the blend weights of the Gaussians.

        Returns the rows of those that show [V], their sums [V, E] and their weights [V].
        """
        device = model.means.device
        values = self.masks.members.to(device).float() if values is None else values
        count, ids = values.shape[1], self.masks.ids.to(device)
        table = F.pad(F.pad(values, (0, 1), value=1), (0, -(count + 1) % _ALIGNMENT, 0, 1))  # -1 picks the zeros
        rows, sums = gather_visible(model, table, ids, self.camera)
        sums *= PICTURE_WEIGHT / ids.numel()
        return rows, sums[:, :count], sums[:, count]


@dataclass(frozen=True)
class Evidence:
    """The superpoints that one view shows, and their blend weights."""

    superpoints: Tensor  # int64 [Q]
    weights: Tensor  # [Q]
    inside: Tensor  # [Q, K]: the part of each weight that lies in each mask

    @staticmethod
    def of(model: GaussianModel, observation: Observation, superpoint_of_gaussian: Tensor, count: int) -> Evidence:
        rows, inside, weights = observation.lift(model)
        sums = sum_by(superpoint_of_gaussian[rows], torch.cat([inside, weights[:, None]], dim=1), count)
        superpoints = (sums[:, -1] > LEAST_WEIGHT).nonzero()[:, 0]
        return Evidence(superpoints, sums[superpoints, -1], sums[superpoints, :-1])
