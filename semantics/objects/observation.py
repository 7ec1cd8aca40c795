"""One view's masks, and how much of each Gaussian or superpoint shows inside them."""

from __future__ import annotations

from collections.abc import Sequence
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
VIEWS_AT_ONCE = {"cuda": 16, "cpu": 1}  # a GPU is bound by its launches; one view shows the fewest superpoints
ALIGNMENT = 8  # rows of a multiple of this move and multiply fastest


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

    def lift(self, model: GaussianModel, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each region's values [M, E], by default its masks, summed with the blend weights of the Gaussians.

        Returns the rows of those that show [V], and [V, E + 1]: their sums, and then their weights.
        """
        device = model.means.device
        values = self.masks.members.to(device).float() if values is None else values
        count, ids = values.shape[1], self.masks.ids.to(device)
        table = F.pad(F.pad(values, (0, 1), value=1), (0, -(count + 1) % ALIGNMENT, 0, 1))  # -1 picks the zeros
        rows, sums = gather_visible(model, table, ids, self.camera)
        sums *= PICTURE_WEIGHT / ids.numel()
        return rows, sums[:, : count + 1]


@dataclass(frozen=True)
class Evidence:
    """The superpoints that a batch of views shows, and their blend weights. A GPU holds those in float16."""

    superpoints: Tensor  # int64 [Q]
    weights: Tensor  # [Q, V]
    inside: Tensor  # [Q, V, K]: the part of each weight that lies in each mask; a view's last masks may be empty

    @staticmethod
    def of(model: GaussianModel, observations: Sequence[Observation], superpoints: Tensor, count: int) -> Evidence:
        """`superpoints` [N] are the Gaussians', below `count`."""
        masks = max(each.mask_count for each in observations)
        weights = model.means.new_zeros(count, len(observations))
        inside = weights.new_zeros(*weights.shape, masks + -masks % ALIGNMENT)
        for number, observation in enumerate(observations):
            rows, sums = observation.lift(model)
            sums = sum_by(superpoints[rows], sums, count)
            inside[:, number, : observation.mask_count], weights[:, number] = sums[:, :-1], sums[:, -1]
        shows, dtype = weights > LEAST_WEIGHT, torch.float16 if weights.is_cuda else torch.float32
        shown = shows.any(dim=1).nonzero()[:, 0]
        return Evidence(shown, (weights * shows)[shown].to(dtype), inside.mul_(shows[..., None])[shown].to(dtype))
