"""Runs, checkpoints and caches that the release wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import feature3dgs

SMALL = "densify.max_gaussians=400 features.dim=8 sh_degree=1 device=cpu"
REGIONS = (
    "teacher=regions teacher.model=google/siglip2-base-patch16-224 teacher.mask_model=facebook/sam-vit-base "
    "teacher.long_side=768 teacher.mask_points=16 teacher.tiles=3 teacher.every=3"
)
DENSE = "teacher=dinov2 teacher.model=facebook/dinov2-small teacher.long_side=112 teacher.every=3"
OF_THE_CACHE = "teacher.scales=1 teacher.extra_points=0 teacher.crops=0 teacher.views=0 teacher.upright=false"
OF_THE_CACHE += " teacher.overlap=9 teacher.skip_prompts=false"
FINISHED = f"scene.path=capture {SMALL} {REGIONS} iterations=150 features.start=120 checkpoint_every=10"


def assert_close(found, expected, tolerance=1e-3):
    """On average, since another CPU may put a splat on the other side of a threshold in a pixel or two."""
    assert found.shape == expected.shape
    expected = expected.astype(float)
    assert np.abs(np.asarray(found) - expected).mean() <= tolerance * np.abs(expected).mean() + 1e-6


def metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


@pytest.mark.parametrize("run", ["finished", "edited", "paper", "built_in"])
def test_a_stored_run_renders_and_answers_as_it_did(run):
    scene, expected = feature3dgs.load(run, device="cpu"), dict(np.load(f"{run}.npz"))
    camera = scene.cameras["view_000.png" if run == "built_in" else "0.png"].resized(32, 24)
    view = scene.render(camera, features=True)
    for name in ("rgb", "alpha", "depth"):
        assert_close(getattr(view, name), expected[name])
    assert_close(view.features[:4], expected["features"])
    assert_close(scene.positions, expected["positions"], 1e-6)
    assert_close(scene.features()[:, :4], expected["gaussian_features"])

    for question in (key.removesuffix("/scores") for key in expected if key.endswith("/scores")):
        match = scene.click(camera, 16, 14) if question == "click" else scene.query(question)
        assert match.matched == (f"{question}/center" in expected)
        assert (match.rows.numpy() != (expected[f"{question}/scores"] > 0.5)).sum() <= 2
        assert_close(match.scores, expected[f"{question}/scores"], 0.03)
        assert_close(scene.heat_map(match, camera), expected[f"{question}/heat"], 0.03)
        if match.matched:
            assert_close(match.center, expected[f"{question}/center"], 0.05)
            assert_close(match.box, expected[f"{question}/box"], 0.05)


def test_stored_phrases_need_no_text_encoder():
    (file,) = Path("finished").glob("phrases-*.json")
    stored = json.loads(file.read_text())
    embeddings = feature3dgs.load("finished", device="cpu").embed(list(stored))
    assert_close(embeddings, np.array(list(stored.values())))


@pytest.mark.parametrize("run", ["stopped_before_features", "stopped_with_features"])
def test_a_stopped_run_resumes_to_its_end(python, run):
    python(f"train.py {FINISHED} output={run} resume=true")
    assert metrics(run)["iterations"] == 150
    assert metrics(run)["psnr"] > metrics("finished")["psnr"] - 1
    resumed, unbroken = (
        feature3dgs.load(each, device="cpu").render("1.png", features=True) for each in (run, "finished")
    )
    assert torch.cosine_similarity(resumed.features, unbroken.features, dim=0)[unbroken.alpha > 0.5].mean() > 0.9


def test_resuming_goes_on_from_the_checkpoint(python):
    python(f"train.py {FINISHED} output=stopped_with_features resume=true save_at=[139,141]")
    saved = {path.name for path in Path("stopped_with_features/point_cloud").iterdir()}
    assert saved == {"iteration_141", "iteration_150"}


def test_resuming_a_finished_run_leaves_its_model_alone(python):
    model = Path("finished/point_cloud/iteration_150/point_cloud.ply")
    before = model.read_bytes()
    python(f"train.py {FINISHED} output=finished resume=true")
    assert model.read_bytes() == before


def test_a_finished_paper_run_can_be_made_longer(python):
    before = metrics("paper")["psnr"]
    python(f"train.py scene.path=capture {SMALL} {DENSE} preset=paper iterations=45 output=paper resume=true")
    assert metrics("paper")["iterations"] == 45
    assert metrics("paper")["psnr"] > before - 1


@pytest.mark.parametrize(
    ("teacher", "channels"), [(f"{REGIONS} {OF_THE_CACHE}", 768), (DENSE, 384)], ids=["regions", "dense"]
)
def test_cached_targets_are_trained_on_without_a_model(python, teacher, channels):
    """Photo 4 has a mask, so its targets hold their valid cells too."""
    shutil.move("capture", "moved")
    python(f"scripts/extract.py scene.path=moved {teacher} device=cpu")
    python(f"train.py {SMALL} scene.path=moved {teacher} iterations=21 output=new")
    features = feature3dgs.load("new", device="cpu").features()
    assert features.shape[1] == channels
    assert features.isfinite().all() and features.std(0).max() > 0
