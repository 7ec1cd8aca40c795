"""L1 and SSIM against the photo, as in 3D Gaussian Splatting (Kerbl et al., 2023)."""

import math

import torch
from torch import Tensor

from gaussian_model.step_rendering import StepRendering
from rasterizer.fused.losses import PhotoLoss
from scene.capture import View
from training.refinement.blur import BlurWeights
from training.refinement.exposure import ExposureFit
from training.settings import LossSettings
from training.terms.term import Term, TermContext


class PhotoTerm(Term):
    def __init__(
        self, context: TermContext, settings: LossSettings, exposure: ExposureFit | None, blur: BlurWeights | None
    ) -> None:
        super().__init__()
        self.context, self._loss = context, PhotoLoss(settings.ssim_weight)
        self._exposure = exposure
        self._weights = blur.weights if blur else {}

    def forward(self, rendering: StepRendering, view: View, step: int) -> Tensor:
        """[loss, L1, SSIM, mean squared error]. The kernel's gradient goes straight to the rendering."""
        rgb, photo, exposure = rendering.plain_rgb(), self.context.photo(view), None
        if self._exposure:
            self._exposure.look(rgb, photo, view)
            exposure = self._exposure.exposure_of(view)
        totals, d_rgb = self._loss(rgb, photo.rgb, photo.valid, exposure)
        weight = self._weights.get(view, 1)
        rendering.add_rgb_gradient(d_rgb if weight == 1 else d_rgb.mul_(weight))
        return totals


def photo_curves(totals: Tensor) -> dict[str, float]:
    """From the totals of some steps, [steps, 4]."""
    _, l1, similarity, squared_error = totals[torch.isfinite(totals[:, 0])].mean(dim=0).tolist()
    return {"loss/l1": l1, "train/ssim": similarity, "train/psnr": -10 * math.log10(max(squared_error, 1e-12))}
