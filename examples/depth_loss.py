"""A loss on depth, from a sensor's maps.

python train.py scene.path=DIR 'terms=[{_target_:examples.depth_loss.DepthLoss,folder:DIR/depth}]'
"""

from pathlib import Path

import torch

import feature3dgs


class DepthLoss(feature3dgs.Term):
    """`folder` has `<photo's stem>.pt` for any of the views: camera z [H, W] in the capture's unit, 0 where unknown."""

    def __init__(self, folder: str, weight: float = 0.5) -> None:
        super().__init__()
        self.folder, self.weight = folder, weight

    def load(self, view: feature3dgs.View) -> torch.Tensor | None:
        path = Path(self.folder, view.name).with_suffix(".pt")
        return torch.load(path, weights_only=True).float() if path.exists() else None

    def forward(self, rendering: feature3dgs.StepRendering, view: feature3dgs.View, step: int) -> torch.Tensor | None:
        measured = self.loaded(view)
        if measured is None:
            return None
        size = rendering.depth.shape  # which rises during a run
        measured = torch.nn.functional.interpolate(measured[None, None], size, mode="nearest-exact")[0, 0]
        errors = (rendering.depth - measured * rendering.alpha).abs() * (measured > 0)
        return self.weight * errors.mean() / self.context.extent
