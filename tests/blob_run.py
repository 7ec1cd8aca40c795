"""A small run whose objects answer to phrases."""

import numpy as np
import torch

from gaussian_model.model import SH_DC, GaussianModel
from runs.open import open_run
from runs.run import RunCamera
from runs.save import save_description, save_model
from scene.tabletop.features import phrase_table

PLACES = {"teapot": (0, -0.6, 0), "cactus": (0, 0.6, 0), "books": (0, 0, -0.6), "plate": (0, 0, 0.6)}
COLORS = {"teapot": (0.9, 0.1, 0.1), "cactus": (0.1, 0.9, 0.1), "books": (0.5, 0.5, 0.5), "plate": (0.9, 0.9, 0.9)}


def blob_run(folder, ring_cameras):
    """Four blobs of 150 Gaussians. From the first camera, the red teapot is left and the green cactus right."""
    generator, table, count = torch.Generator().manual_seed(0), phrase_table(), 150 * len(PLACES)

    def each(rows):
        return torch.tensor(np.array(list(rows)), dtype=torch.float32).repeat_interleave(150, dim=0)

    features = each(table[name] for name in PLACES) + 0.01 * torch.randn(count, 64, generator=generator)
    model = GaussianModel(
        means=each(PLACES.values()) + 0.07 * torch.randn(count, 3, generator=generator),
        quats=torch.ones(count, 4),
        log_scales=torch.full((count, 3), -3.2),
        opacity_logits=torch.full((count,), 2.0),
        sh=(each(COLORS.values())[:, None] - 0.5) / SH_DC,
        features=features,
    )
    cameras = [RunCamera(f"{n}.png", camera, False) for n, camera in enumerate(ring_cameras(elevation=0.3))]
    save_description(folder, {"seed": 0}, cameras)
    save_model(folder, 1, model, None, {"name": "synthetic"})
    return open_run(folder, torch.device("cpu"))
