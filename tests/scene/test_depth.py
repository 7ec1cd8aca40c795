import re
import sys

import cv2
import numpy as np
import pytest
import torch

from scene.seed_points import seed_points
from tests.scene.small_capture import noise, open_at, refusal, save
from tests.scene.small_log import FRAMES, assert_has_true_depth, camera_to_world, traced_rays, write_rgbd_transforms


@pytest.fixture
def root(tmp_path):
    return write_rgbd_transforms(tmp_path)


@pytest.mark.parametrize("size", [None, [24, 16], [240, 160], [40, 40]])
def test_depth_is_in_metres_at_any_size_of_view(root, size):
    capture = open_at(root, size=size)
    assert capture.has_depth and not capture.warnings
    for view in capture.views:
        assert_has_true_depth(view, coverage=1)


def test_depth_is_undistorted_with_its_photo(tmp_path):
    write_rgbd_transforms(tmp_path, k1=0.4)
    pixels = np.stack(np.meshgrid(np.arange(96) + 0.5, np.arange(64) + 0.5), -1).reshape(-1, 1, 2)
    rays = cv2.undistortPoints(pixels, np.array([[100.0, 0, 46], [0, 104, 34], [0, 0, 1]]), np.array([0.4, 0, 0, 0]))
    for index in FRAMES:
        depth = traced_rays(camera_to_world(index), *rays.reshape(64, 96, 2).transpose(2, 0, 1))
        save(tmp_path / f"depths/{index}.png", np.uint16(1000 * depth))
    assert_has_true_depth(open_at(tmp_path).views[2])


@pytest.mark.parametrize("steps", [1, 1000])
def test_float_maps_hold_metres_or_millimetres_and_invalid_values_are_zero(root, steps):
    for path in root.glob("depths/*.png"):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.float32) * steps / 1000
        depth[0, :4] = np.nan, np.inf, -1, 0
        np.save(path.with_suffix(".npy"), depth[..., None])
    (root / "transforms.json").write_text(re.sub(r"(depths/\d).png", r"\1.npy", (root / "transforms.json").read_text()))
    view = open_at(root, size=[96, 64]).views[1]
    assert_has_true_depth(view)
    assert view.load_depth()[0, :5].bool().tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: save(path, np.zeros((64, 96), np.uint16)), "empty"),
        (lambda path: save(path, np.full((64, 96), 65535, np.uint16)), "empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "damaged"),
        (lambda path: save(path, noise(size=(96, 64))), "not one channel of 16 bits"),
        (lambda path: save(path, np.ones((96, 64), np.uint16)), "64 x 96, not 96 x 64 like the others"),
        (lambda path: save(path, np.ones((32, 48), np.uint16)), "48 x 32, not 96 x 64 like the others"),
    ],
)
def test_an_unusable_map_is_named_and_its_view_has_no_depth(root, damage, problem):
    damage(root / "depths/2.png")
    capture = open_at(root)
    (warning,) = capture.warnings
    assert f"1 of 4 depth maps are {problem}" in warning and "'depths/2.png'" in warning
    assert [view.has_depth for view in capture.views] == [True, True, False, True]
    assert not capture.views[2].load_depth().any()


def test_depth_in_another_unit_than_the_poses_has_its_unit_fitted_unless_one_is_given(tmp_path):
    capture = open_at(write_rgbd_transforms(tmp_path, steps=4000))
    assert capture.views[0].depth.unit == pytest.approx(1 / 4000, rel=0.02) and not capture.warnings
    given = open_at(tmp_path, depth_unit=0.001)
    assert not capture.is_metric and not given.is_metric
    assert given.views[0].depth.unit == 0.001
    assert float(re.search(r"depth_unit=(\S+),", given.warnings[0])[1]) == capture.views[0].depth.unit
    assert_has_true_depth(open_at(tmp_path, depth_unit=1 / 4000).views[0])
    assert_has_true_depth(open_at(write_rgbd_transforms(tmp_path, 4000, integer_depth_scale=1 / 4000)).views[0])


def test_a_key_turns_depth_off(root):
    capture = open_at(root, depth=False)
    assert not capture.has_depth and "scene.depth is false" in capture.summary()


@pytest.mark.parametrize("setting", [{"depth_unit": 0}, {"depth_unit": float("nan")}, {"max_views": -1}])
def test_bad_settings_are_refused_by_key(root, setting):
    assert refusal(root, **setting).startswith(f"scene.{next(iter(setting))} is")


def test_seeds_lie_on_the_surfaces_with_the_photos_colours_and_repeat(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "scene.photo_points", None)  # depth needs no keypoints
    for path in root.glob("images/*"):
        save(path, np.full((32, 48, 3), 0 if path.stem == "00" else 200, np.uint8))
    points, colors = seed_points(open_at(root), 1000, torch.Generator().manual_seed(0), torch.device("cpu"))
    assert points.shape == (1000, 3) and points.dtype == torch.float64 and (colors == 200).all()
    to_ball, to_wall = (points.norm(dim=1) - 0.4).abs(), (points[:, 2] - 1 - 0.3 * points[:, 0]).abs()
    assert torch.minimum(to_ball, to_wall).max() < 0.03 and (to_ball < 0.03).sum() > 20
    assert torch.equal(
        points, seed_points(open_at(root), 1000, torch.Generator().manual_seed(0), torch.device("cpu"))[0]
    )


def test_a_long_log_keeps_the_sharp_frame_of_each_stretch(tmp_path, monkeypatch):
    monkeypatch.setattr("scene.thin_out.LOG_VIEWS", 3)
    sharp = noise(size=(64, 48))
    for index in range(12):
        save(tmp_path / f"frame-{index:06d}.color.png", sharp if index in (1, 7, 8) else cv2.blur(sharp, (5, 5)))
        np.savetxt(tmp_path / f"frame-{index:06d}.pose.txt", camera_to_world(index))
    capture = open_at(tmp_path)
    assert [int(view.name[6:12]) for view in capture.views] == [1, 7, 8] and "max_views=0" in capture.summary()
    assert len(open_at(tmp_path, max_views=0).views) == 12


def test_other_captures_are_thinned_only_when_asked(root, monkeypatch):
    monkeypatch.setattr("scene.thin_out.LOG_VIEWS", 3)
    assert len(open_at(root).views) == 4 and len(open_at(root, max_views=2).views) == 2
