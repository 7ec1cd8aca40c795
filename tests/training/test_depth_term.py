import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from rasterizer import Rendering
from runs.open import open_run
from scoring.view_scores import depth_error
from tests.scene.small_capture import open_at, save
from tests.scene.small_log import write_rgbd_transforms
from training.terms.depth import inverse_depth

KEYS = "teacher=none coarse_steps=15 densify.strategy=none"
KEYS += " optimizer.means_rate=0.04 optimizer.means_final_rate=0.004"


@pytest.fixture
def log(tmp_path):
    """Grey photos, which say nothing about depth, and points 0.4 before the wall. One view has no depth map."""
    root = write_rgbd_transforms(tmp_path / "log")
    for path in root.glob("images/*"):
        save(path, np.full((32, 48, 3), 128, np.uint8))
    (root / "depths/3.png").unlink()
    rows = [f"{x} {y} {0.6 + 0.3 * x}\n" for x in np.linspace(-1.9, 1.1, 20) for y in np.linspace(-1, 1, 14)]
    columns = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n{columns}end_header\n"
    (root / "sparse_pc.ply").write_text(header + "".join(rows))
    return root


def test_depth_is_trained_on_by_default_and_scored(run, log, metrics_of):
    fitted, free = (metrics_of(run(f"{KEYS} {keys}", f"run {keys}", path=log)) for keys in ("", "loss.depth_weight=0"))
    assert fitted["depth_error"] < 0.15 and free["depth_error"] > 0.3


def test_the_paper_preset_and_a_capture_without_depth_have_no_depth_loss(run, log, metrics_of):
    paper, plain = run(f"{KEYS} preset=paper iterations=2", "paper", path=log), run("teacher=none iterations=2")
    assert [json.loads((each / "plan.json").read_text())["plan"]["depth_weight"] for each in (paper, plain)] == [0, 0]
    assert metrics_of(plain)["depth_error"] is None


@pytest.mark.parametrize("is_from_before_depth", [False, True])
def test_a_resumed_run_keeps_its_depth_loss_or_its_lack(
    run, log, after_step, model_bytes, tmp_path, is_from_before_depth
):
    keys = f"{KEYS} checkpoint_every=10"
    first_keys = keys + " loss.depth_weight=0" * is_from_before_depth
    after_step(35, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(first_keys, path=log)
    if is_from_before_depth:
        record = json.loads((tmp_path / "run/plan.json").read_text())
        del record["plan"]["depth_weight"], record["settings"]["loss"]["depth_weight"]
        (tmp_path / "run/plan.json").write_text(json.dumps(record))
    assert model_bytes(run(keys, resume=True, path=log)) == model_bytes(run(first_keys, "unbroken", path=log))


def test_edges_are_left_out_but_not_the_rims_of_holes(log):
    depth = np.full((32, 48), 2000, np.uint16)
    depth[:, 24:], depth[:, 10] = 3000, 0
    save(log / "stepped.png", depth)
    view = open_at(log).views[0]
    inverse = inverse_depth(replace(view, depth=replace(view.depth, path=log / "stepped.png")))
    assert (inverse[5] == 0).nonzero().flatten().tolist() == [10, 23, 24] and inverse[5, 9] == pytest.approx(0.5)


def test_the_error_is_of_the_surface_where_the_sensor_and_the_mask_allow():
    alpha = torch.tensor([[0.5, 0.5, 0.0, 1, 1, 1, 1]])
    rendering = Rendering(None, None, alpha * torch.tensor([2.1, 1.8, 2, 9, 9, 9, 9]), alpha, None)
    measured = torch.tensor([[2.0, 2, 2, 0, 0, 2, 2]])
    assert depth_error(rendering, measured, torch.arange(7)[None] < 5) == pytest.approx(0.2)
    assert depth_error(rendering, 0 * measured, None).isnan()


def test_with_depth_no_gaussian_is_large_beside_its_distance_from_a_camera(run, log, device):
    def largest_angle(keys):
        trained = open_run(
            run(f"{KEYS} iterations=40 device={device} {keys}", f"run {keys}", path=log), torch.device("cpu")
        )
        centers = torch.stack([named.camera.center for named in trained.cameras if not named.held_out]).float()
        return (
            trained.model.log_scales.exp().amax(dim=1) / torch.cdist(trained.model.means, centers).amin(dim=1)
        ).max()

    assert largest_angle("") < 0.1501 < largest_angle("densify.max_angle=0")
    assert largest_angle("densify.max_angle=0.02") == pytest.approx(0.02, rel=1e-3)
