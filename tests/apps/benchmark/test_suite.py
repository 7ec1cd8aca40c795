import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from apps.benchmark import suite, workload
from apps.benchmark.passes import render_ours
from apps.benchmark.peer import PeerRenderer, peer_step
from apps.benchmark.settings import ROWS, SuiteSettings
from apps.benchmark.whole_command import time_command, training_keys
from rasterizer import Camera, rasterize
from scene.open_scene import open_scene
from scene.settings import SceneSettings
from scene.tabletop.generate import write_capture
from scoring.metrics import ssim
from training.settings import LossSettings
from utils.user_error import UserError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmark") / "my capture"
    write_capture(folder, views=3, width=32, height=24)
    return folder


@pytest.fixture
def tiny(random_model, folder, device, monkeypatch):
    for name, value in {"VIEWS": 2, "WARM_UP_CALLS": 1, "SHORTEST_SECONDS": 1e-9, "TARGET_SHAPE": (6, 8, 16)}.items():
        monkeypatch.setattr(workload, name, value)
    monkeypatch.setattr("gc.collect", lambda: 0)
    for module in "our_step", "peer":
        monkeypatch.setattr(f"apps.benchmark.{module}.TARGET_SHAPE", workload.TARGET_SHAPE)
    capture = open_scene(SceneSettings(path=str(folder)))
    model = random_model(200, stored=0)
    model = replace(model, means=model.means + capture.points.mean(dim=0).float())
    return workload.Workload(model, capture, capture.views[:2], torch.device(device))


@pytest.fixture
def gsplat(monkeypatch):
    """Its documented calls, on our rasterizer. `steps` has each sparse step's visibility and gradients."""
    steps = []

    def rasterization(*arguments, near_plane, packed, channel_chunk, sh_degree=None):
        *geometry, colors, viewmats, intrinsics, width, height = arguments
        (fx, _, cx), (_, fy, cy), _ = intrinsics[0].tolist()
        camera = Camera(viewmats[0], fx, fy, cx, cy, width, height)
        colors, features = (geometry[0], colors) if sh_degree is None else (colors, None)
        out = rasterize(*geometry, colors, camera, features=features, near=near_plane)
        image = (out.rgb if features is None else out.features).permute(1, 2, 0)[None].contiguous()
        return image, out.alpha[None, ..., None], {"radii": out.radii[None, :, None].expand(1, -1, 2)}

    class SelectiveAdam(torch.optim.Adam):
        def __init__(self, params, eps, betas):
            super().__init__(params, eps=eps, betas=betas)

        def step(self, visibility):
            steps.append((visibility, [group["params"][0].grad.clone() for group in self.param_groups]))

    stand_in = SimpleNamespace(rasterization=rasterization, SelectiveAdam=SelectiveAdam, steps=steps)
    monkeypatch.setitem(sys.modules, "gsplat", stand_in)
    monkeypatch.setattr(suite, "peer_version", lambda device: "stand-in")
    return stand_in


def test_each_row_is_set_against_the_peers_like_work(tiny, gsplat):
    results = suite.run_suite(tiny, SuiteSettings(list(ROWS[:6]), channels=[0, 4]))
    passes = "forward", "forward + backward", "forward + backward, fp32"
    kinds = *passes, "step", "step, exact frames only", "step, fp32", "step, dense Adam", "step, one more term"
    assert [(row["work"], row["channels"]) for row in results["rows"]] == [(kind, d) for d in (0, 4) for kind in kinds]
    assert results["counts"]["touched"] > 50 and all(row["ours"]["ms"] > 0 for row in results["rows"])
    peer = {row["work"]: row.get("gsplat") for row in results["rows"]}
    assert peer["step"] == peer["step, fp32"] != peer["step, dense Adam"] and peer["step, one more term"] is None
    assert all(row["speedup"] == row["gsplat"]["ms"] / row["ours"]["ms"] for row in results["rows"][:6])


@pytest.mark.parametrize(("row", "is_selective"), [("step", True), ("dense", False)])
def test_only_the_sparse_row_gives_the_peer_its_selective_adam(tiny, gsplat, row, is_selective):
    results = suite.run_suite(tiny, SuiteSettings([row], channels=[0]))
    assert len(results["rows"]) == 1 + is_selective and bool(gsplat.steps) == is_selective


def test_the_peers_step_has_the_gradient_of_l1_and_ssim_and_updates_what_is_visible(tiny, gsplat):
    tiny.model.means[:20] = torch.nan
    peer_step(tiny, PeerRenderer(32), 4, sparse=True)(0)
    ((visible, gradients),) = gsplat.steps
    leaves, photo = tiny.leaves(0), tiny.views[0].load_photo().rgb.to(tiny.device).permute(2, 0, 1) / 255
    (rgb,) = render_ours(leaves, tiny.cameras[0], tiny.model.near)
    weight = LossSettings().ssim_weight
    ((1 - weight) * (rgb - photo).abs().mean() + weight * (1 - ssim(rgb, photo))).backward()
    assert (gradients[0] - leaves["means"].grad).norm() < 0.01 * leaves["means"].grad.norm()
    assert gradients[-1].shape == (200, 4) and gradients[-1].any()
    assert visible.shape == (200,) and not visible[:20].any() and not gradients[0][~visible].any()


def test_the_whole_command_trains_the_runs_capture_in_a_process_of_its_own(folder):
    scene = SceneSettings(path=str(folder), background=[1.0, 1.0, 1.0], depth=False)
    keys = training_keys(scene, {"name": "none", "model": None, "every": 4})
    assert keys == [
        f"scene.path={scene.path}",
        "scene.background=[1.0, 1.0, 1.0]",
        "scene.depth=false",
        "teacher.name=none",
    ]
    assert training_keys(SceneSettings(), {"name": "auto", "_target_": "os.system"}) == []
    timed = time_command([*keys, "iterations=2"], torch.device("cpu"))
    assert timed["metrics"]["iterations"] == 2 and timed["seconds"] > timed["metrics"]["train_seconds"]
    assert "no key 'wrong'" in time_command(["wrong=1"], torch.device("cpu"))["error"]


@pytest.mark.parametrize("bad", [{"rows": []}, {"rows": ["steps"]}, {"channels": [-1]}, {"channel_chunks": [7]}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(UserError, match=f"^{next(iter(bad))} is"):
        SuiteSettings(**bad)


def test_a_peer_whose_gradients_differ_by_two_percent_is_not_timed(tiny):
    def peer(leaves, camera, near):
        return [1.02 * image - 0.02 * image.detach() for image in render_ours(leaves, camera, near)]

    assert max(suite._check_agreement(tiny, render_ours).values()) == 0
    with pytest.raises(UserError, match=r"d_means differs from gsplat's by 0\.02"):
        suite._check_agreement(tiny, peer)
