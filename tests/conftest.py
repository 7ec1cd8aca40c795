import gc
import math
import os
from pathlib import Path

import pytest
import torch

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from tests.still_life import command, front_camera, rows_of, saved_run, still_life  # noqa: F401 (fixtures)


def pytest_collection_finish():
    gc.freeze()  # so that no later collection walks through all that was imported


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    torch.manual_seed(0)  # so that a test and its fixtures draw the same numbers whatever ran before them


@pytest.fixture(scope="session")
def test_data():
    """The folder of real captures and other tools' files, which is not part of the repository."""
    folder = os.environ.get("FEATURE3DGS_TEST_DATA")
    if not folder:
        pytest.skip("FEATURE3DGS_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def random_model():
    """Makes a blob of Gaussians about the origin, with `stored` feature channels decoded to `decoded`."""

    def make(count=40, sh_degree=3, stored=5, decoded=9, **render_settings):
        generator = torch.Generator().manual_seed(count)

        def normal(*shape):
            return torch.randn(shape, generator=generator)

        return GaussianModel(
            means=0.4 * normal(count, 3),
            quats=normal(count, 4),
            log_scales=0.3 * normal(count, 3) - 2,
            opacity_logits=normal(count) + 1,
            sh=0.3 * normal(count, (sh_degree + 1) ** 2, 3),
            features=normal(count, stored) if stored else None,
            decoder=Decoder(normal(decoded, stored), normal(decoded)) if stored and decoded else None,
            **render_settings,
        )

    return make


@pytest.fixture
def ring_cameras():
    """Makes upright cameras on an arc above the plane z = 0, all looking at the origin. +z is up."""

    def make(count=8, degrees=360.0, width=33, height=25, radius=3.0, elevation=1.0):
        cameras = []
        for index in range(count):
            angle = math.radians(degrees) * index / count
            center = torch.tensor([radius * math.cos(angle), radius * math.sin(angle), elevation], dtype=torch.float64)
            right = center.new_tensor([-math.sin(angle), math.cos(angle), 0])
            forward = -center / center.norm()
            pose = torch.eye(4, dtype=torch.float64)
            pose[:3, :3] = torch.stack([right, torch.linalg.cross(forward, right), forward])
            pose[:3, 3] = -pose[:3, :3] @ center
            cameras.append(Camera(pose, 1.1 * width, 1.2 * width, 0.45 * width, 0.5 * height, width, height))
        return cameras

    return make


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each backend in turn. `-m gpu` selects the CUDA half."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param
