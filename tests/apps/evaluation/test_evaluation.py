import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from apps.asking.views import index_of
from apps.evaluation.describe import describe
from apps.evaluation.label_scores import score_labels
from apps.evaluation.labels import read_labels
from apps.evaluation.mask_scores import boundary_iou, iou, is_localised
from apps.evaluation.report import evaluate
from apps.evaluation.settings import EvaluateSettings
from apps.evaluation.verdicts import Verdicts
from runs.open import open_run
from runs.run import RunCamera
from scene.settings import SceneSettings
from scene.tabletop.generate import write_capture
from scene.tabletop.still_life import LABELS
from semantics.field import FeatureField
from tests.apps.evaluation.drawn import disc, write_mask
from training.job import train
from training.settings import TrainSettings
from utils.user_error import UserError


@pytest.fixture(scope="module")
def tabletop_run(tmp_path_factory):
    """The built-in scene from half as many views, after a short training at half size."""
    folder = tmp_path_factory.mktemp("tabletop")
    write_capture(folder / "capture", views=24)
    scene = SceneSettings(path=str(folder / "capture"), downscale=2)
    return train(TrainSettings(scene=scene, output=str(folder / "run"), iterations=500, effort=0.15, sh_degree=0))[0]


def test_the_built_in_scene_scores_above_nine_tenths(tabletop_run, command):
    command("evaluate", f"run={tabletop_run}")
    result, metrics = (json.loads((tabletop_run / name).read_text()) for name in ("evaluation.json", "metrics.json"))
    assert result["miou"] >= 0.9 and result["miou"] == pytest.approx(np.mean([p["iou"] for p in result["pairs"]]))
    assert (result["label_format"], result["protocol"], result["labelled_views_trained_on"]) == (
        "LERF-Mask",
        "query",
        0,
    )
    for key in ("psnr", "ssim", "feature_cosine"):
        assert result[key] == pytest.approx(metrics[key], abs=1e-3)
    field = FeatureField.of(open_run(tabletop_run, torch.device("cpu")))
    assert not any(field.find(phrase).matched for phrase in ("giraffe", "fire hydrant", "bicycle"))


def test_agreement_with_a_teacher_needs_no_masks_that_only_made_objects(tabletop_run):
    run = open_run(tabletop_run, torch.device("cpu"))
    run = replace(run, config=run.config | {"teacher": run.config["teacher"] | {"masks": "moved away"}})
    assert evaluate(run, EvaluateSettings(labels="none"))["feature_cosine"] > 0.8


def test_lpips_is_scored_where_it_loads_and_explained_where_not(tabletop_run, monkeypatch):
    class Distance(torch.nn.Module):
        def __init__(self, net, verbose):
            super().__init__()

        def forward(self, image, photo, normalize):
            assert image.shape == (1, 3, 120, 160) and normalize
            return (image - photo).abs().mean().view(1, 1, 1, 1)

    run = open_run(tabletop_run, torch.device("cpu"))
    run = replace(run, teacher=None)
    monkeypatch.setitem(sys.modules, "lpips", SimpleNamespace(LPIPS=Distance))
    assert 0 < evaluate(run, EvaluateSettings())["lpips"] < 0.2
    monkeypatch.setitem(sys.modules, "lpips", None)
    result = evaluate(run, EvaluateSettings())
    assert result["lpips"] is None and "pip install lpips" in describe(result)


def test_the_originals_model_is_scored_on_its_own_split(test_data):
    folder = test_data / "feature3dgs_original"
    result = evaluate(
        open_run(folder / "model", torch.device("cpu")), EvaluateSettings(capture=str(folder / "capture"))
    )
    assert result["photos"] == 2 and result["psnr"] > 12 and result["feature_cosine"] > 0.3


def test_masks_are_scored_at_their_own_size_and_by_pair_and_by_phrase(saved_run, tmp_path, device):
    write_mask(tmp_path / "labels/front/apple.png", disc(18, 32, 8.5, scale=2))
    write_mask(tmp_path / "labels/cam/far/apple.png", disc(25.5, 32, 6.5))
    write_mask(tmp_path / "labels/front/giraffe.png", disc(48, 32, 8))
    (tmp_path / "labels/front/._apple.png").write_text("left by another system")
    result = evaluate(saved_run(device=device), EvaluateSettings(labels=str(tmp_path / "labels")))
    far, front, giraffe = result["pairs"]
    assert far["trained_on"] and not front["trained_on"] and min(far["iou"], front["iou"]) > 0.8
    assert giraffe["iou"] == 0 and not giraffe["matched"]
    assert result["miou"] * 3 == pytest.approx(result["miou_by_phrase"] * 4)
    assert result["psnr"] is None and "Give capture=DIR" in describe(result)


@pytest.mark.parametrize("protocol", ["query", "langsplat"])
def test_polygons_are_merged_by_category_and_peaks_are_localised(saved_run, tmp_path, protocol, device):
    def entry(category, left, right):
        corners = [[left, 128.7], [right, 128.7], [right, 192.2], [left, 192.2]]
        return {"category": category, "bbox": [right, 192.2, left, 128.7], "segmentation": corners, "area": 1}

    objects = [entry("teapot", 208, 240), entry("teapot", 240, 272), entry("apple", 358, 422)]
    frame = {"info": {"name": "far.jpg", "width": 480, "height": 320}, "objects": objects}
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/frame_00002.json").write_text(json.dumps(frame))
    run = saved_run(device=device, speedup=False)
    result = evaluate(run, EvaluateSettings(labels=str(tmp_path / "labels"), protocol=protocol))
    teapot, apple = result["pairs"]
    assert result["label_format"] == "LERF-OVS" and result["localisation"] == 0.5 and teapot["localised"]
    assert teapot["iou"] > 0.4 and apple["iou"] == 0 and "1 trained on" in describe(result)


def test_a_photos_masked_pixels_count_in_neither_label_nor_answer(saved_run, tmp_path):
    run, left = saved_run(), np.tile(np.arange(96) < 18, (64, 1))
    write_mask(tmp_path / "labels/front/apple.png", disc(18, 32, 8.5) & left | disc(60, 10, 9))
    labels, view = read_labels(tmp_path / "labels", run.cameras)[1], run.cameras[0]
    photo = SimpleNamespace(face=None, undistort_map=lambda ids: (ids, torch.from_numpy(left)))
    answers = Verdicts(index_of(run), EvaluateSettings.threshold, [])
    whole, masked = (score_labels(answers, labels, photos, "query")["miou"] for photos in ({}, {view.name: photo}))
    assert whole < 0.3 and masked > 0.8


def test_small_masks_are_also_scored_by_themselves(saved_run, tmp_path):
    write_mask(tmp_path / "labels/front/apple.png", disc(18, 32, 8.5))
    write_mask(tmp_path / "labels/front/teapot.png", disc(48, 32, 4))  # 52 of 6,144 pixels
    result = evaluate(saved_run(), EvaluateSettings(labels=tmp_path / "labels"))
    apple, teapot = result["pairs"]
    assert (result["small_pairs"], result["miou_small"]) == (1, teapot["iou"]) and teapot["iou"] < 0.25 < apple["iou"]
    assert result["accuracy_25"] == 0.5 and json.loads(json.dumps(result, allow_nan=False)) == result


def test_3d_selection_scores_the_silhouette_of_the_selected_gaussians_alone(
    saved_run, still_life, rows_of, front_camera, tmp_path, device
):
    model = still_life()
    model.means[rows_of("teapot")] += torch.tensor([0.6, 0, 0])  # away from the apple's place
    model.means[rows_of("books")] += torch.tensor([-1.667, 0, -1])  # in front of the apple
    silhouette = model.select(rows_of("apple")).render(front_camera()).alpha > 0.7
    write_mask(tmp_path / "labels/front/apple.png", silhouette.numpy())
    write_mask(tmp_path / "labels/front/giraffe.png", disc(48, 32, 8))
    run = saved_run(model=model, device=device)
    alone, hidden = (evaluate(run, EvaluateSettings(tmp_path / "labels", protocol=p)) for p in ("selection", "query"))
    assert alone["pairs"][0]["iou"] > 0.98 and hidden["pairs"][0]["iou"] < 0.2
    assert alone["pairs"][1]["iou"] == 0 and alone["accuracy_25"] == 0.5


def test_keys_that_do_not_go_together_are_refused(saved_run, tmp_path):
    write_mask(tmp_path / "labels/front/apple.png", disc(18, 32, 8.5))
    for keys, message in [
        ({"protocol": "best"}, "protocol is 'best'; choose query or"),
        ({"protocol": "argmax"}, "for these labels, choose query or selection or langsplat"),
        ({"protocol": "langsplat", "threshold": 0.5}, "takes none"),
        ({"labels": "none", "photos": False}, "nothing to score"),
        ({"labels": "teacher"}, "needs the classes' names"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluate(saved_run(), EvaluateSettings(**{"labels": str(tmp_path / "labels")} | keys))


def test_photos_or_labels_can_be_skipped(tabletop_run, monkeypatch):
    run = open_run(tabletop_run, torch.device("cpu"))
    photos = evaluate(run, EvaluateSettings(labels="none"))
    monkeypatch.setattr("scene.capture.View.load_photo", lambda view: pytest.fail("a photo was read"))
    labels = evaluate(run, EvaluateSettings(photos=False))
    assert photos["miou"] is None and photos["psnr"] > 20 and labels["miou"] > 0.9 and labels["psnr"] is None


def test_the_teachers_own_classes_can_be_the_reference(tabletop_run):
    run = open_run(tabletop_run, torch.device("cpu"))
    result = evaluate(run, EvaluateSettings(labels="teacher", classes=[*LABELS, "giraffe"], photos=False))
    assert result["accuracy"] > 0.9 and result["miou_top7_by_view"] > 0.7 and result["labelled_views"] == 3
    assert {"table", "teapot"} <= {row["name"] for row in result["classes"]} <= set(LABELS)


def test_mask_scores_on_known_shapes():
    mask, label = np.zeros((2, 60, 80), bool)  # the band is 2 pixels wide
    mask[10:30, 10:30], label[10:30, 10:31] = True, True
    assert iou(mask, label) == 20 / 21 and iou(mask & ~mask, mask & ~mask) == 1
    assert boundary_iou(mask, label) == (144 - 16) / (148 + 16)
    assert not is_localised(np.zeros((60, 80), np.float32), label)


def test_labels_that_cannot_be_used_are_named(tmp_path, front_camera, saved_run, capsys):
    cameras = [RunCamera("test_0.jpg", front_camera(), True)]
    labels = tmp_path / "labels"
    with pytest.raises(UserError, match="not a folder"):
        evaluate(saved_run(), EvaluateSettings(labels=str(labels)))
    write_mask(labels / "9/apple.png", disc(9, 9, 5))
    with pytest.raises(UserError, match="views such as '9', which the run lacks"):
        read_labels(labels, cameras)
    write_mask(labels / "0/apple.png", disc(9, 9, 5))
    assert len(read_labels(labels, cameras)[1]) == 1 and "left out: 9" in capsys.readouterr().err
    write_mask(labels / "front/apple.png", disc(9, 9, 5).T)
    with pytest.raises(UserError, match="rotated"):
        evaluate(saved_run(), EvaluateSettings(labels=str(labels)))
    (labels / "frame_00001.json").write_text('{"info": {"width": 5, "height": 5}}')
    with pytest.raises(UserError, match="it has no 'objects'"):
        read_labels(labels, cameras)
