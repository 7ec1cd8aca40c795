import re
import shutil

import numpy as np
import pytest

from scene.formats.colmap import read_colmap
from tests.scene.small_capture import (
    NAMES,
    POINTS,
    assert_is_small_capture,
    intrinsics,
    open_at,
    refusal,
    write_binary_model,
    write_colmap,
    write_photos,
    write_ply,
    write_text_model,
)

KEYPOINTS = "1.5 2.5 -1 3 4 7 5 6 -1 7 8 9\n"
TEXT_VARIANTS = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n \n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "padding": lambda text: text.replace(" ", "  ").replace("\n", " \n  ").encode(),
    "comments": lambda text: text.replace("\n", "\n# café\n").encode("latin-1"),
    "no header": lambda text: re.sub("#.*\n", "", text).encode(),
    "blank keypoints": lambda text: text.replace(KEYPOINTS, "\n").encode(),
    "no keypoint lines": lambda text: text.replace(KEYPOINTS, "").encode(),
    "one keypoint": lambda text: text.replace(KEYPOINTS, "1 2 -1\n").encode(),
    "no tracks": lambda text: text.replace(" 0.5 1 0\n", " 0.5\n").encode(),
    "float sizes": lambda text: text.replace("48 32 50", "48.0 32.0 5e1").encode(),
    "another extension": lambda text: text.replace(".png", ".JPG").encode(),
    "folder in names": lambda text: re.sub(r"(\d+\.png)", r"images/\1", text).encode(),
    "windows paths": lambda text: re.sub(r"(\d+\.png)", r"C:\\My Scans\\\1", text).encode(),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_everyday_text_variants_give_the_clean_result(tmp_path, variant):
    for path in (write_colmap(tmp_path) / "sparse/0").iterdir():
        path.write_bytes(TEXT_VARIANTS[variant](path.read_text()))
    capture = open_at(tmp_path)
    assert_is_small_capture(capture)
    assert not capture.warnings


@pytest.mark.parametrize("write", [write_text_model, write_binary_model])
@pytest.mark.parametrize("place", ["sparse", "sparse/0", "Sparse/3", "colmap/sparse/0", "."])
def test_model_is_found_in_each_usual_place(tmp_path, write, place):
    write(tmp_path / place)
    write_photos(tmp_path / "images")
    assert_is_small_capture(open_at(tmp_path))
    assert_is_small_capture(open_at(tmp_path / place))


@pytest.mark.parametrize("write", [write_text_model, write_binary_model])
def test_names_are_kept_whole(tmp_path, write):
    names = ["IMG (2).png", "f.001.png", "f.002.png", "写真 1.png", "cam0/1.png", "cam1/1.png", "a #1 2 3.png"]
    write(tmp_path / "sparse/0", names)
    write_photos(tmp_path / "images", names)
    assert_is_small_capture(open_at(tmp_path), names)


def test_largest_model_is_chosen_and_named(tmp_path):
    write_text_model(write_colmap(tmp_path) / "sparse/0", NAMES[:1])
    write_binary_model(tmp_path / "sparse/1")
    capture = open_at(tmp_path)
    assert_is_small_capture(capture)
    assert "largest of 2 COLMAP models, 1 (photos in 0: 1, 1: 4)" in capture.summary()
    assert "warning: only 1 of the 4 photos in images/ are registered" in open_at(tmp_path / "sparse/0").summary()


def test_points_are_optional_and_may_be_a_ply(tmp_path):
    (write_colmap(tmp_path) / "sparse/0/points3D.txt").unlink()
    assert_is_small_capture(open_at(tmp_path), points=False)
    write_ply(tmp_path / "sparse/0/points3D.ply")
    assert_is_small_capture(open_at(tmp_path))


def test_points_that_are_not_finite_are_skipped(tmp_path):
    capture = open_at(write_colmap(tmp_path, points=np.vstack([POINTS[:5], [np.nan, 0, 0], [0, np.inf, 0]])))
    assert np.array_equal(capture.points, POINTS[:5]) and len(capture.point_colors) == 5
    assert "2 points are not finite" in capture.summary()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("cameras.txt", "PINHOLE", "CYLINDRICAL", "camera model CYLINDRICAL"),
        ("cameras.txt", " 17", "", "has 3 parameters, but PINHOLE takes 4"),
        ("cameras.txt", " 50 ", " 50,5 ", "decimal points"),
        ("cameras.txt", " 50 ", " -50 ", "focal length above 0"),
        ("cameras.txt", "1 PINHOLE", "2 PINHOLE", "uses camera 1"),
        ("cameras.txt", "17\n", "17\n1 PINHOLE 48 32 9 9 9 9\n", "listed twice"),
        ("images.txt", "images: 4", "images: 400", "header says 400"),
        ("images.txt", "\n1 1.0 ", "\n1 3.0 ", "not a unit quaternion"),
        ("points3D.txt", "\n2 ", "\n2 x", "line 3"),
    ],
)
def test_faulty_text_is_refused_with_its_place_and_cause(tmp_path, file, old, new, cause):
    path = write_colmap(tmp_path) / "sparse/0" / file
    path.write_text(path.read_text().replace(old, new))
    message = refusal(tmp_path)
    assert cause in message and str(path.parent) in message


@pytest.fixture
def pycolmap():
    return pytest.importorskip("pycolmap")


def assert_matches_pycolmap(pycolmap, folder):
    ours, theirs = read_colmap([folder]), pycolmap.Reconstruction(folder)
    shots = {shot.name: shot for shot in ours.shots}
    assert len(shots) == theirs.num_reg_images()
    rays = np.array([[0.0, 0, 1], [0.2, -0.1, 1], [-0.3, 0.25, 1]])
    for image in theirs.images.values():
        shot, lens = shots[image.name], shots[image.name].lens
        np.testing.assert_allclose(shot.world_to_camera[:3], image.cam_from_world().matrix(), atol=1e-5)
        assert (lens.width, lens.height) == (image.camera.width, image.camera.height)
        pixels = np.stack(lens.distort(rays[:, 0], rays[:, 1]), 1) * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        np.testing.assert_allclose(pixels, image.camera.img_from_cam(rays), atol=1e-6)
    rows = np.array([[*point.xyz, *point.color] for point in theirs.points3D.values()])
    assert sorted(np.hstack([ours.points, ours.point_colors]).tolist()) == sorted(rows.tolist())


@pytest.mark.parametrize("method", ["write_binary", "write_text"])
def test_rigs_with_many_cameras_match_pycolmap(pycolmap, tmp_path, method):
    pycolmap.set_random_seed(0)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=2, num_cameras_per_rig=3, num_frames_per_rig=2, num_points3D=30)
    getattr(pycolmap.synthesize_dataset(options), method)(tmp_path)
    assert list(tmp_path.glob("rigs.*"))
    assert_matches_pycolmap(pycolmap, tmp_path)


@pytest.mark.parametrize("name", ["samples/colmap_new_rigs_bin", "samples/colmap_txt_subfolders"])
def test_sample_models_match_pycolmap_and_open(pycolmap, test_data, tmp_path, name):
    assert_matches_pycolmap(pycolmap, test_data / name)
    assert "are not in" in refusal(test_data / name)  # the samples come without photos

    shutil.copytree(test_data / name, tmp_path / "sparse/0", copy_function=shutil.copyfile)
    shots = read_colmap([test_data / name]).shots
    for shot in shots:
        write_photos(tmp_path / "images", [shot.name], (shot.lens.width // 16, shot.lens.height // 16))
    capture = open_at(tmp_path)
    assert {view.name for view in capture.views} == {shot.name for shot in shots}
    assert not capture.warnings


def test_bonsai_matches_pycolmap_and_holds_out_every_eighth_photo(pycolmap, test_data):
    capture, theirs = open_at(test_data / "bonsai"), pycolmap.Reconstruction(test_data / "bonsai/sparse/0")
    images = {image.name: image for image in theirs.images.values()}
    assert [view.name for view in capture.test_views] == sorted(images)[::8]
    assert len(capture.views) == 292 and len(capture.points) == theirs.num_points3D() and not capture.warnings
    for view in capture.views:
        image = images[view.name]
        np.testing.assert_allclose(view.camera.world_to_camera[:3], image.cam_from_world().matrix(), atol=1e-9)
        assert intrinsics(view) == tuple(image.camera.params)


def test_a_users_own_ply_replaces_the_points_of_the_model(tmp_path):
    write_ply(write_colmap(tmp_path, points=POINTS[:5]) / "sparse/0/points3D.ply")
    assert_is_small_capture(open_at(tmp_path))
    assert "points are from points3D.ply, not the COLMAP model's 5" in open_at(tmp_path).notes
    (tmp_path / "sparse/0/points3D.ply").write_bytes(b"ply")
    assert len(open_at(tmp_path).points) == 5 and "points3D.ply" in open_at(tmp_path).warnings[0]


def test_a_rounded_copy_of_the_points_changes_nothing(tmp_path):
    write_ply(write_colmap(tmp_path, points=POINTS * (1 + 3e-8)) / "sparse/0/points3D.ply")
    assert np.array_equal(open_at(tmp_path).points, POINTS * (1 + 3e-8)) and not open_at(tmp_path).notes


def test_photos_that_images_train_lacks_are_held_out(tmp_path):
    (write_colmap(tmp_path) / "images_train").mkdir()
    assert "images_train/ has none of the photos" in open_at(tmp_path).warnings[0]
    write_photos(tmp_path / "images_train", ["00.png", "02.JPG"])
    assert [view.name for view in open_at(tmp_path).test_views] == ["01.png", "03.png"]
    assert not open_at(tmp_path, holdout_every=0).test_views
