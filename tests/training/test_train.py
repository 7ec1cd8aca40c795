import math
import re
import runpy
import shutil
import socket
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from rasterizer.frame import Frame
from rasterizer.native.backend import Backend
from runs.open import open_run
from training.job import train

CPU = torch.device("cpu")
BRIEF = "iterations=5", "device=cpu"


@pytest.fixture
def train_py(monkeypatch, capsys, tmp_path):
    """Runs train.py in this process, and returns its status and its two streams."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments])
        try:
            runpy.run_path(str(Path(__file__).parents[2] / "train.py"), run_name="__main__")
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def start(settings_of, tmp_path_factory):
    """The metrics before anything is learnt."""
    return train(settings_of("iterations=1 preset=paper", tmp_path_factory.mktemp("start")))[1]


@pytest.mark.parametrize(
    "recipe",
    [
        "preset=fast",
        "preset=quality speedup=false",
        "preset=paper features.rate=0.02 features.decoder_rate=0.01",
        "preset=paper features.rate=0.02 speedup=false",
        "densify.strategy=mcmc antialiased=true features.dim=7",
        "densify.strategy=classic features.start=20 features.move_geometry=true",
        "densify.strategy=none sh_degree=0 coarse_steps=30",
    ],
)
def test_every_recipe_learns_colour_and_features(run, metrics_of, start, device, recipe):
    folder = run(f"{recipe} device={device} iterations=120")
    metrics, opened = metrics_of(folder), open_run(folder, CPU)
    assert metrics["psnr"] > start["psnr"] + 3 and metrics["ssim"] > start["ssim"]
    assert metrics["feature_cosine"] > max(start["feature_cosine"], 0) + 0.15
    assert len(opened.model) == metrics["gaussians"] and (len(opened.model) == 100) == ("=none" in recipe)
    assert opened.model.features.shape[1] == opened.config["features"]["dim"]
    assert opened.model.decode(opened.model.features).shape[1] == 12
    assert (opened.model.decoder is None) == ("speedup=false" in recipe)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_colour_alone_trains_past_densification_and_runs_no_feature_stage(run, metrics_of, monkeypatch, device, preset):
    stages, usual = set(), Frame._run
    monkeypatch.setattr(Frame, "_run", lambda frame, stage: stages.add(stage) or usual(frame, stage))
    folder = run(f"teacher=none preset={preset} device={device}")
    assert metrics_of(folder)["gaussians"] > 100 and metrics_of(folder)["feature_cosine"] is None
    assert "blend_backward" in stages and not any("feature" in stage for stage in stages)
    assert open_run(folder, CPU).model.features is None


def test_features_are_saved_compactly_unless_half_is_given(run):
    folders = [
        run(f"iterations=6 {keys}", str(n)) for n, keys in enumerate(["", "features.half=true", "features.half=false"])
    ]
    compact, half, exact = (open_run(folder, CPU).model.features for folder in folders)
    sizes = [next(folder.rglob("features.safetensors")).stat().st_size for folder in folders]
    assert sizes[0] < sizes[1] < sizes[2] and torch.equal(half, exact.half().float()) and not torch.equal(half, exact)
    assert (compact - exact).norm() < 0.02 * exact.norm()


def test_init_fits_features_and_leaves_the_gaussians_alone(run, metrics_of):
    plain = run("teacher=none", "plain")
    (ply,) = plain.rglob("*.ply")
    folder = run(f"init={ply}", short=False)
    assert next(folder.rglob("*.ply")).read_bytes() == ply.read_bytes()
    assert metrics_of(folder)["feature_cosine"] > 0.25 and metrics_of(folder)["psnr"] == metrics_of(plain)["psnr"]


@pytest.mark.parametrize("place", [{"scale": 0.01}, {"scale": 1000}, {"translation": (4e6, -5e5, 300)}])
def test_a_scenes_scale_and_origin_do_not_matter(run, write_capture, metrics_of, start, tmp_path, place):
    usual, moved = run("teacher=none", "usual"), run("teacher=none", path=write_capture(tmp_path / "moved", **place))
    assert metrics_of(moved)["psnr"] == pytest.approx(metrics_of(usual)["psnr"], abs=0.5)
    assert metrics_of(moved)["psnr"] > start["psnr"] + 1.5


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("kind", [{"point_count": 1}, {"degrees": 1e-4}, {"views": 2}])
def test_a_meagre_capture_trains_to_the_end(run, write_capture, metrics_of, tmp_path, capsys, kind, preset):
    metrics = metrics_of(run(f"preset={preset} densify.reset_every=10", path=write_capture(tmp_path / "few", **kind)))
    assert metrics["gaussians"] >= 1 and math.isfinite(metrics["psnr"])
    assert ("extent is degenerate" in capsys.readouterr().out) == ("point_count" not in kind)


def test_what_lies_under_a_mask_changes_nothing(run, capture, model_bytes, tmp_path):
    folders = []
    for shade in (0, 255):
        root = shutil.copytree(capture, tmp_path / f"capture{shade}")
        (root / "masks").mkdir()
        for path in (root / "images").iterdir():
            photo, mask = cv2.imread(str(path)), np.full((24, 32), 255, np.uint8)
            features = np.load(root / f"synthetic_features/{path.stem}.npy")
            photo[8:16, 8:20], mask[8:16, 8:20], features[:, 4:8, 4:10] = shade, 0, shade
            cv2.imwrite(str(path), photo)
            cv2.imwrite(str(root / "masks" / path.name), mask)
            np.save(root / f"synthetic_features/{path.stem}.npy", features)
        folders.append(run(name=f"run{shade}", path=root))
    assert model_bytes(folders[0]) == model_bytes(folders[1])


def test_the_run_folder_holds_models_metrics_and_curves_and_no_socket_opens(run, curves_of, metrics_of, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("training opened a socket"))
    folder = run("save_at=[7,50] checkpoint_every=10")
    assert {path.name for path in (folder / "point_cloud").iterdir()} == {f"iteration_{n}" for n in (7, 50, 60)}
    names = {path.name.partition(".")[0] for path in folder.iterdir()}
    assert names == {"cameras", "config", "events", "metrics", "plan", "point_cloud"}
    assert min(metrics_of(folder)[name] for name in ("train_seconds", "peak_memory_bytes", "held_out_views")) > 0
    assert open_run(folder, CPU).config["densify"]["max_gaussians"] > 0

    curves = curves_of(folder)
    scalars = "loss/total loss/l1 loss/features train/psnr held_out/psnr held_out/ssim held_out/feature_cosine "
    scalars += "model/gaussians speed/step_ms speed/peak_memory_gb"
    assert set(curves.Tags()["scalars"]) >= set(scalars.split())
    assert set(curves.Tags()["images"]) == {f"view/{n}" for n in ("photo", "render", "depth", "teacher", "features")}
    assert curves.Scalars("held_out/psnr")[-1].value == pytest.approx(metrics_of(folder)["psnr"])


def test_odd_paths_work_and_the_last_lines_give_the_metrics_and_the_next_command(train_py, capture, tmp_path):
    path = shutil.copytree(capture, tmp_path / "Léa's scan (2), 東京")
    status, out, err = train_py(f"scene.path={path}", "output=2024_01_05 [b]", *BRIEF)
    assert status == 0 and len(open_run(tmp_path / "2024_01_05 [b]", CPU).cameras) == 12
    assert "PSNR" in out.splitlines()[-2] and out.splitlines()[-1].endswith("render.py run='2024_01_05 [b]'")
    assert re.search(r"5/5 \[[\d:]+<[\d:]+, .*step.*loss .*PSNR .*N 100", err)


def test_terms_and_a_strategy_come_from_the_command_line_and_the_current_folder(
    train_py, capture, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "my_rule.py").write_text("import feature3dgs\nclass Rule(feature3dgs.Strategy): pass")
    keys = f"scene.path={capture}", "terms=[{_target_:examples.redness.Redness}]", *BRIEF
    assert train_py(*keys, "strategy={_target_:my_rule.Rule}", "output=run")[0] == 0
    run = open_run(tmp_path / "run", CPU)
    assert run.model.columns["redness"].any() and run.config["strategy"] == {"_target_": "my_rule.Rule"}
    status, _, err = train_py(*keys, "strategy={_target_:my_rule.Other}")
    assert status == 1 and "my_rule.Other" in err and err.count("\n") == 1


def test_a_sweep_gives_each_job_a_folder(train_py, capture, tmp_path):
    assert train_py("-m", f"scene.path={capture}", "output=sweep", "features.dim=2,5", *BRIEF)[0] == 0
    assert [open_run(job, CPU).model.features.shape[1] for job in sorted(tmp_path.glob("sweep/*dim=*"))] == [2, 5]


def test_resume_without_an_output_takes_the_scenes_newest_run(train_py, capture, tmp_path):
    for iterations in (3, 6):
        assert train_py(f"scene.path={capture}", "preset=paper", f"iterations={iterations}", "resume=true")[0] == 0
    (folder,) = (tmp_path / "outputs/blobs").iterdir()
    assert open_run(folder, CPU).iteration == 6


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("iteratons=5", "Did you mean 'iterations'"),
        ("scene.size=large", "scene.size is 'large'; give a list of numbers, in brackets"),
        ("iterations=0", "iterations is 0"),
        ("densify.strategy=best", "choose one of"),
        ("features.dim=13", "only 12 channels"),
        ("init=absent.ply", "does not exist"),
    ],
)
def test_a_bad_key_fails_in_one_line_and_leaves_no_run(train_py, capture, tmp_path, key, message):
    status, _, err = train_py(f"scene.path={capture}", "output=run", key)
    assert status == 1 and message in err and err.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_missing_compiler_is_reported_before_any_target_is_read(train_py, capture, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr("rasterizer.native.backend._load", Backend)
    status, out, err = train_py(f"scene.path={capture}", *BRIEF)
    assert status == 1 and "CXX is 'no-such-compiler'" in err and err.count("\n") == 1 and "Teacher" not in out


def test_a_step_sorts_once_and_makes_no_debug_copies(run, after_step, monkeypatch):
    calls, usual = [], Frame._run

    def watch_a_step(trainer):
        with monkeypatch.context() as patch:
            patch.setattr(Frame, "_run", lambda frame, stage: calls.append((type(frame), stage)) or usual(frame, stage))
            trainer.train_step()

    after_step(3, watch_a_step)
    run("preset=paper iterations=6")
    kinds, stages = zip(*calls, strict=True)
    assert set(kinds) == {Frame} and stages.count("bin") == 1 and {"blend", "blend_features"} <= set(stages)
