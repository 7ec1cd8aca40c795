"""How a thing is moved, rotated and scaled."""

import math
from dataclasses import dataclass

import cv2
import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from semantics.objects.boxes import Box, surface_points, upright_box
from utils.user_error import UserError

Vector = tuple[float, float, float]
MOST_SCALE = 1000


@dataclass(frozen=True)
class Motion:
    """Scaled about the middle of its base, rotated about its centre, then translated. All in the capture's frame."""

    translation: Vector = (0.0, 0.0, 0.0)
    degrees: float = 0.0  # anticlockwise, seen from the axis's tip
    axis: Vector | None = None  # by default up
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not all(abs(value) < 1e12 for value in (*self.translation, self.degrees)):
            raise UserError(
                f"the move is {list(self.translation)} and the angle {self.degrees:g}; give finite numbers."
            )
        if self.axis is not None and not 0 < math.hypot(*self.axis) < math.inf:
            raise UserError(f"the axis is {list(self.axis)}; give a direction, such as [0,0,1].")
        if not 1 / MOST_SCALE <= self.scale <= MOST_SCALE:
            raise UserError(f"the scale is {self.scale:g}; give a factor from {1 / MOST_SCALE:g} to {MOST_SCALE}.")

    def matrix(self, box: Box) -> Tensor:
        """Float64 [4, 4] on the CPU, for the thing in `box`."""
        up = box.rotation[:, 2]
        axis = up if self.axis is None else up.new_tensor(self.axis) / math.hypot(*self.axis)
        rotation = torch.from_numpy(cv2.Rodrigues(math.radians(self.degrees % 360) * axis.numpy())[0])
        center = box.center + (self.scale - 1) * box.size[2] / 2 * up
        matrix = torch.eye(4, dtype=torch.float64)
        matrix[:3, :3] = self.scale * rotation
        matrix[:3, 3] = center + up.new_tensor(self.translation) - matrix[:3, :3] @ box.center
        return matrix


def box_of(model: GaussianModel, rows: Tensor, up: Tensor) -> Box:
    """The upright box about the Gaussians in `rows`, bool [N], on the CPU and in the capture's frame."""
    weights = model.opacity_logits.sigmoid() if model.objects is None else model.objects.weights
    points = surface_points(model.means[rows].nan_to_num(0, 0, 0), weights[rows].nan_to_num(0))
    return upright_box(points + torch.tensor(model.origin, dtype=torch.float64), up)
