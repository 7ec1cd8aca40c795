"""Runs, checkpoints, caches and exports that the release wrote."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import feature3dgs
from tests.release.test_stored_files import assert_close, metrics

SMALL = "densify.max_gaussians=600 sh_degree=0 device=cpu"
REGIONS = (
    "teacher=regions teacher.model=google/siglip2-base-patch16-224 teacher.mask_model=facebook/sam-vit-base "
    "teacher.long_side=384 teacher.mask_points=8 teacher.extra_points=8 teacher.tiles=2 teacher.scales=2 "
    "teacher.crops=6 teacher.views=0 teacher.upright=true teacher.every=2 teacher.overlap=9 teacher.skip_prompts=false"
)
REFINED = f"train.py {SMALL} scene.path=shaky teacher=none iterations=500 resume=true"
VIDEO = f"train.py {SMALL} scene.path=clip.mp4 teacher=none scene.downscale=2 iterations=100 resume=true"


def load(run):
    return feature3dgs.load(run, device="cpu")


def expected_rows(run, kind):
    stored = np.load(f"{run}.npz")
    return {key.partition("/")[2]: stored[key] for key in stored if key.startswith(f"{kind}/")}


def of_cameras(run, key):
    cameras = json.loads(Path(run, "cameras.json").read_text())
    return np.array([camera[key] for camera in sorted(cameras, key=lambda each: each["img_name"]) if key in camera])


@pytest.mark.parametrize("run", ["objects", "filled", "balls", "refined", "video"])
def test_a_stored_run_renders_as_it_did(run):
    scene, expected = load(run), np.load(f"{run}.npz")
    view = scene.render(scene.cameras[min(scene.cameras)].resized(32, 24))
    for name in ("rgb", "alpha", "depth"):
        assert_close(getattr(view, name), expected[name])
    assert_close(scene.positions[::10], expected["positions"], 1e-6)
    assert np.array_equal(scene.invented, expected["invented"])
    if "features" in expected:
        assert_close(scene.features()[::10, :4], expected["features"])


@pytest.mark.parametrize("run", ["objects", "filled", "balls"])
def test_stored_objects_keep_their_ids_and_gaussians(run):
    found, expected = {str(thing.id): thing.rows for thing in load(run).objects}, expected_rows(run, "object")
    assert expected and found.keys() >= expected.keys()
    assert all(np.array_equal(found[number], rows) for number, rows in expected.items())


@pytest.mark.parametrize("run", ["objects", "filled", "balls"])
def test_phrases_find_the_same_things_without_a_text_encoder(run):
    scene = load(run)
    for phrase, rows in expected_rows(run, "phrase").items():
        match = scene.query(phrase)
        assert match.matched == rows.any()
        assert (match.rows.numpy() & rows).sum() >= 0.7 * (match.rows.numpy() | rows).sum()


def test_a_stored_fill_can_be_taken_out_again():
    scene = load("filled")
    emptied = load(scene.edit("delete invented", fill=False, clean=False).save("emptied"))
    assert scene.invented.any() and torch.equal(emptied.positions, scene.positions[~scene.invented])


def test_cached_masks_give_objects_without_a_model(python):
    Path("capture").rename("moved")
    python(f"train.py scene.path=moved {SMALL} {REGIONS} init=balls iterations=12 features.dim=8 output=new")
    assert load("new").features().shape[1] == 768 and load("new").objects


def test_a_checkpoint_keeps_its_refined_cameras_and_exposures(python):
    """Only the checkpoint holds them: the stopped run's cameras.json has the capture's own."""
    given = of_cameras("refined_stopped", "rotation")
    python(f"{REFINED} output=refined_stopped")
    resumed, unbroken = (of_cameras(run, "rotation") for run in ("refined_stopped", "refined"))
    assert np.abs(resumed - unbroken).mean() < 0.2 * np.abs(given - unbroken).mean()
    assert len(of_cameras("refined_stopped", "given")) >= 10
    gains = json.loads(Path("refined/cameras.json").read_text())
    found = {each["img_name"]: each for each in json.loads(Path("refined_stopped/cameras.json").read_text())}
    for camera in (camera for camera in gains if "exposure" in camera):
        assert found[camera["img_name"]]["exposure"] == pytest.approx(camera["exposure"], rel=0.05)
    assert metrics("refined_stopped")["iterations"] == 500
    assert metrics("refined_stopped")["psnr"] > metrics("refined")["psnr"] - 0.5


def test_a_run_from_a_video_resumes_on_the_frames_and_poses_in_the_cache(python):
    python(f"{VIDEO} output=video_stopped")
    assert metrics("video_stopped")["iterations"] == 100
    assert metrics("video_stopped")["psnr"] > metrics("video")["psnr"] - 0.5
    assert np.array_equal(of_cameras("video_stopped", "img_name"), of_cameras("video", "img_name"))
    assert_close(of_cameras("video_stopped", "position"), of_cameras("video", "position"))
    shutil.rmtree("cache/captures")  # the run has taken its poses along
    assert load("video_stopped").evaluate()["psnr"] == pytest.approx(metrics("video_stopped")["psnr"], abs=0.1)


@pytest.mark.parametrize(("run", "capture"), [("video", "clip.mp4"), ("refined", "shaky")])
def test_a_stored_run_scores_as_it_did_even_if_its_capture_has_moved(run, capture):
    assert load(run).evaluate()["psnr"] == pytest.approx(metrics(run)["psnr"], abs=0.1)
    moved = Path(capture).rename(f"moved_{capture}")
    assert load(run).evaluate(capture=str(moved))["psnr"] == pytest.approx(metrics(run)["psnr"], abs=0.1)


def test_a_stored_spz_opens_the_same_way_up():
    assert torch.allclose(load("balls.spz").positions, load("balls").positions, atol=1e-3)
