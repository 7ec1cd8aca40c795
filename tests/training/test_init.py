import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from gaussian_model.model import GaussianModel
from gaussian_model.transform import transformed
from rasterizer.geometry import rotation_matrices
from runs.open import open_run
from runs.ply import write_ply
from training.job import train
from utils.user_error import UserError

CPU = torch.device("cpu")
SCALE = 0.2


@pytest.fixture(scope="module")
def trained(settings_of, tmp_path_factory):
    """A model without render settings of its own, as another trainer's is; and its PSNR."""
    folder, metrics = train(settings_of("teacher=none iterations=120", tmp_path_factory.mktemp("colour")))
    return replace(open_run(folder, CPU).model, near=GaussianModel.near), metrics["psnr"]


@pytest.fixture
def motion():
    return torch.cat([rotation_matrices(torch.tensor([[0.8, 0.5, -0.2, 0.3]]))[0], torch.ones(3, 1)], dim=1)


@pytest.mark.parametrize("applied", [[[1.0, 0, 0], [0, 1, 0], [0, 0, 1]], [[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]])
def test_nerfstudios_frame_is_undone(run, trained, motion, metrics_of, tmp_path, capsys, applied):
    write_ply(tmp_path / "right.ply", trained[0])
    write_ply(tmp_path / "splat.ply", transformed(trained[0], SCALE * motion))
    motion[:, :3] = motion[:, :3] @ torch.tensor(applied)
    (tmp_path / "dataparser_transforms.json").write_text(json.dumps({"transform": motion.tolist(), "scale": SCALE}))
    for name in ("splat", "right"):
        folder = run(f"init={tmp_path / name}.ply iterations=2", name)
        assert metrics_of(folder)["psnr"] == pytest.approx(trained[1], abs=0.01)
        assert ("was moved into the capture's frame" in capsys.readouterr().out) == (name == "splat")


def test_a_model_in_an_unknown_frame_is_refused_before_any_target_is_read(run, trained, motion, tmp_path, capsys):
    write_ply(tmp_path / "splat.ply", transformed(trained[0], SCALE * motion))
    with pytest.raises(UserError, match=r"does not line up with the photos.*check_init=false"):
        run(f"init={tmp_path}/splat.ply")
    assert "Teacher" not in capsys.readouterr().out and not (tmp_path / "run").exists()
    assert run(f"init={tmp_path}/splat.ply check_init=false iterations=2").exists()


def test_the_render_settings_apply_and_near_follows_the_scenes_scale(run, trained, write_capture, tmp_path):
    small = transformed(trained[0], 0.01 * torch.eye(4))
    write_ply(tmp_path / "small.ply", replace(small, near=GaussianModel.near))
    keys = f"init={tmp_path}/small.ply iterations=2 antialiased=true scene.background=[0,0.1,0]"
    model = open_run(run(keys, path=write_capture(tmp_path / "small", scale=0.01)), CPU).model
    assert model.antialiased and model.background == (0, 0.1, 0) and 0.001 < model.near < 0.002


def test_a_real_splatfacto_frame_is_undone(run, metrics_of, test_data):
    case = test_data / "cases/init-frame"
    for name in ("splat", "right"):
        keys = f"init={case / name}.ply teacher=files teacher.path=maps iterations=2"
        assert metrics_of(run(keys, name, path=case, short=False))["psnr"] == pytest.approx(19.19, abs=0.05)


def test_views_without_the_model_or_without_a_mask_do_not_stop_the_run(run, trained, capture, tmp_path):
    root = shutil.copytree(capture, tmp_path / "capture")
    images = root / "sparse/0/images.txt"
    images.write_text(re.sub(r"\S+( 1 0003\.png)", r"-3\1", images.read_text()))  # the model lies behind this camera
    (root / "language_features").mkdir()
    for index in range(12):
        ids = np.full((4, 24, 32), -1 if index == 5 else 0)
        np.save(root / f"language_features/{index:04}_s.npy", ids)
        np.save(root / f"language_features/{index:04}_f.npy", np.ones((ids.max() + 1, 8)))
    write_ply(tmp_path / "model.ply", trained[0])
    folder = run(f"init={tmp_path}/model.ply teacher=langsplat iterations=12", path=root)
    members = open_run(folder, torch.device("cpu")).model.objects.members
    assert members[0].all()  # the one mask's object; things follow it
