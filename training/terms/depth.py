"""The rendered depth against the sensor's."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from gaussian_model.step_rendering import StepRendering
from rasterizer.fused.losses import depth_loss
from scene.capture import View
from training.terms.term import Term, TermContext
from training.view_loader import ViewLoader

SENSOR_NOISE = 0.01  # as a fraction of the depth; smaller errors pull less
OPAQUE_WEIGHT = 0.5
EDGE_RATIO = 1.08  # between the depths around a pixel, where it is unsure which surface the photo shows


class DepthTerm(Term):
    """Huber's loss on the relative error, which needs no unit and trusts far depths less.

    A measured surface is also made opaque, since a faint one at the right depth would do as well.
    """

    def __init__(self, context: TermContext, weight: float, loader: ViewLoader) -> None:
        super().__init__()
        self.context, self._weight, self.loaded = context, weight, loader.tensors(inverse_depth)

    def forward(self, rendering: StepRendering, view: View, step: int) -> Tensor | None:
        """The loss in parts that add up. The kernel's gradients go straight to the rendering."""
        if (inverse := self.loaded(view)) is None:
            return None
        _, depth, alpha = rendering.table_pass.images
        valid = self.context.photo(view).valid
        parts, d_depth, d_alpha = depth_loss(depth, alpha, inverse, valid, self._weight, SENSOR_NOISE, OPAQUE_WEIGHT)
        rendering.set_depth_gradients(d_depth, d_alpha)
        return parts


def inverse_depth(view: View) -> Tensor | None:
    """[H, W]: one over the sensor's depth, and 0 where there is none or an edge."""
    if not view.has_depth:
        return None
    depth = view.load_depth()[None]
    inverse = torch.where(depth > 0, 1 / depth, 0)
    is_edge = max_pool2d(depth, 3, 1, 1) * max_pool2d(inverse, 3, 1, 1) > EDGE_RATIO
    return inverse.masked_fill_(is_edge, 0)[0].contiguous()
