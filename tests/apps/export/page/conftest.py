import pytest
import torch

from runs.run import Run, RunCamera
from tests.made_objects import with_objects
from tests.still_life import EACH, TEACHER


@pytest.fixture
def run(tmp_path, still_life, front_camera):
    """From the left: a teapot, another, and books. The last two make up a table."""
    objects = [("teapot", [0], 0.9), ("teapot", [1], 0.8), ("books", [2], 0.9), ("table", [1, 2], 0.5)]
    model = with_objects(still_life(), torch.arange(3 * EACH) // EACH, objects, up=(0.0, -1.0, 0.0), things=[0, 3])
    cameras = [RunCamera("front.jpg", front_camera(), False), RunCamera("far.jpg", front_camera(distance=4), True)]
    return Run(tmp_path, 7, model, cameras, {}, None, TEACHER)
