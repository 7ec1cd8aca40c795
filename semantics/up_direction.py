"""Which way is up in a run."""

import torch
from torch import Tensor

from runs.run import Run
from scene.camera_paths import CameraLayout


def up_of(run: Run) -> Tensor:
    """Float64 [3] on the CPU: the objects' own, or else the cameras'."""
    if run.model.objects is not None:
        return torch.nn.functional.normalize(run.model.objects.up.cpu().double(), dim=0)
    means = run.model.means[:: len(run.model) // 10_000 + 1].cpu().double()
    points = means[means.isfinite().all(dim=1)].numpy() + run.model.origin
    return torch.tensor(CameraLayout.of([named.camera for named in run.cameras], points).up, dtype=torch.float64)
