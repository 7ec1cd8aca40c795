import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from gaussian_model.model import SH_DC, GaussianModel
from gaussian_model.transform import transformed
from runs.run import Run, RunCamera
from teachers.phrases import embed_phrases
from tests.made_objects import with_objects
from tests.still_life import TEACHER

STEP = 0.025
# The corners of blocks in metres: a floor, a table's top, and a box and a pile of books, of which one is on the table.
BLOCKS = {
    "floor": [((-2, -2, 0), (2, 2, 0))],
    "table": [((-1.1, -0.4, 0.65), (-0.1, 0.4, 0.7)), ((-0.7, -0.1, 0), (-0.5, 0.1, 0.65))],
    "puzzle cube": [((0.6, 0.3, 0), (1.0, 0.7, 0.4))],
    "books": [((-1.0, 0.0, 0.7), (-0.75, 0.3, 0.9))],
}


def shell(low, high):
    """Points on a block's faces."""
    axes = [torch.linspace(a, b, round((b - a) / STEP) + 1) for a, b in zip(low, high, strict=True)]
    points = torch.cartesian_prod(*axes)
    return points[((points == points[0]) | (points == points[-1])).any(dim=1)]


@pytest.fixture
def room_run(tmp_path, ring_cameras):
    """Makes a furnished floor, and the [4, 4] from its metres to the capture: as it is, or tilted, scaled and far."""

    def make(device="cpu", is_metric=True, objects=True):
        parts = [torch.cat([shell(*block) for block in blocks]) for blocks in BLOCKS.values()]
        kinds = torch.cat([torch.full((len(part),), kind) for kind, part in enumerate(parts)])
        colors = torch.tensor([[0.5, 0.5, 0.5], [0.6, 0.4, 0.1], [0.9, 0.1, 0.1], [0.1, 0.1, 0.9]])[kinds]
        model = GaussianModel(
            means=torch.cat(parts),
            quats=torch.eye(4)[0].repeat(len(kinds), 1),
            log_scales=torch.full((len(kinds), 3), math.log(0.5 * STEP)),
            opacity_logits=torch.full((len(kinds),), 3.0),
            sh=(colors[:, None] - 0.5) / SH_DC,
        )
        matrix = np.eye(4)
        if not is_metric:
            matrix[:3, :3] = 8 * Rotation.from_rotvec([1.0, 0.3, 0.2]).as_matrix()
            matrix[:3, 3] = 4e5, 5e6, 100
        if objects:
            up = matrix[:3, :3] @ [0.03, 0.02, 1]  # as cameras give it: a little off
            things = [(name, [kind], 0.9) for kind, name in enumerate(BLOCKS)]
            model = replace(model, features=embed_phrases(TEACHER, list(BLOCKS))[kinds])
            model = with_objects(model, kinds, things, (up / np.linalg.norm(up)).tolist())
        cameras = ring_cameras(9, width=112, height=84, radius=2.6, elevation=2.4)
        cameras += ring_cameras(7, width=112, height=112, radius=3.0, elevation=1.2)
        back = torch.from_numpy(np.linalg.inv(matrix))
        scale = torch.tensor([1.0 if is_metric else 8.0] * 3 + [1.0]).double()[:, None]
        poses = [replace(each, world_to_camera=scale * (each.world_to_camera @ back)) for each in cameras]
        named = [RunCamera(f"{number}.png", camera, False) for number, camera in enumerate(poses)]
        model = transformed(model, torch.from_numpy(matrix)).to(torch.device(device))
        return Run(tmp_path / "run", 1, model, named, {"metric": is_metric}, None, TEACHER if objects else None), matrix

    return make
