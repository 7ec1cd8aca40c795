import json

import cv2
import numpy as np
import pytest
import torch

from scene.open_scene import open_scene
from scene.settings import SceneSettings
from scene.tabletop import ensure_tabletop, generate
from scene.tabletop.features import CHANNELS, NEGATIVES
from scene.tabletop.still_life import LABELS, PROPS
from scene.tabletop.trace import trace
from teachers.settings import TeacherSettings
from teachers.target_set import prepare_targets
from utils.user_error import UserError


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabletop") / "capture"
    generate.write_capture(folder, views=9)
    return open_scene(SceneSettings(path=str(folder)))


def true_masks(capture, view):
    files = (capture.root / "test_mask" / view.path.stem).glob("*.png")
    return {file.stem: cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 128 for file in files}


def test_it_opens_as_an_ordinary_capture(capture):
    assert (len(capture.train_views), len(capture.test_views), capture.warnings) == (7, 2, ())
    assert capture.views[0].load_photo().rgb.shape == (240, 320, 3)


def test_only_held_out_views_have_masks_and_they_do_not_overlap(capture):
    assert {folder.name for folder in (capture.root / "test_mask").iterdir()} == {"view_000", "view_008"}
    masks = true_masks(capture, capture.test_views[0])
    assert set(masks) == {prop.phrase for prop in PROPS} | {"table"}
    assert sum(masks.values()).max() == 1


def test_points_land_on_their_own_colours_through_the_written_poses(capture):
    count = generate.POINTS_PER_VIEW
    groups = zip(capture.points.split(count), capture.point_colors.split(count), strict=True)
    for view, (points, colors) in zip(capture.views, groups, strict=True):
        camera = view.camera
        x, y, z = (points @ camera.world_to_camera[:3, :3].T + camera.world_to_camera[:3, 3]).T
        columns, rows = (camera.fx * x / z + camera.cx).long(), (camera.fy * y / z + camera.cy).long()
        seen = view.load_photo().rgb[rows.clamp(0, 239), columns.clamp(0, 319)]
        assert (seen == colors).all(1).float().mean() > 0.55


def test_the_default_teacher_is_synthetic_and_its_phrases_find_their_objects(capture):
    targets = prepare_targets(capture, TeacherSettings(), torch.device("cpu"))
    assert (targets.identity["name"], targets.channels) == ("synthetic", CHANNELS)
    table = {key: np.array(row) for key, row in json.loads((capture.root / "phrases.json").read_text()).items()}
    view = capture.test_views[0]
    features = cv2.resize(targets.load(view).values.float().numpy(), (320, 240))
    background = np.max([features @ table[phrase] for phrase in NEGATIVES], axis=0)
    for phrase, mask in true_masks(capture, view).items():
        found = features @ table[phrase] > background
        assert (found & mask).sum() / (found | mask).sum() > 0.8, phrase
    assert not (features @ table["giraffe"] > background).any()


def test_an_object_looks_a_little_different_from_each_view(capture):
    targets = prepare_targets(capture, TeacherSettings(), torch.device("cpu"))
    first, second = (
        targets.load(view).values[torch.from_numpy(true_masks(capture, view)["teapot"][2::4, 2::4])].float().mean(0)
        for view in capture.test_views
    )
    assert 0.8 < torch.cosine_similarity(first, second, dim=0) < 0.98


def test_it_is_generated_once_and_an_interruption_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path))
    calls = []

    def write_capture(folder):
        folder.mkdir(parents=True)
        calls.append(folder)
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(generate, "write_capture", write_capture)
    with pytest.raises(KeyboardInterrupt):
        ensure_tabletop()
    assert not list((tmp_path / "scenes").iterdir())
    assert ensure_tabletop() == ensure_tabletop()
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_names_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / "file"))
    with pytest.raises(UserError, match="FEATURE3DGS_CACHE"):
        ensure_tabletop()


def test_a_ray_that_points_away_from_a_prop_does_not_meet_it():
    origin, rays = np.float32([[0], [-2], [1]]), np.float32([[0, 0], [2, -2], [-0.9, 0.9]]) / np.float32(4.81**0.5)
    towards, away = trace(origin, rays, PROPS).instances
    assert away < len(LABELS) <= towards
