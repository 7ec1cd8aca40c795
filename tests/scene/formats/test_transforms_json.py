import json
import math
import shutil

import numpy as np
import pytest

from tests.scene.small_capture import (
    HEIGHT,
    NAMES,
    WIDTH,
    assert_is_small_capture,
    intrinsics,
    noise,
    open_at,
    refusal,
    save,
    transforms,
    write_photos,
    write_ply,
    write_transforms,
)

INTRINSIC_KEYS = ("fl_x", "fl_y", "cx", "cy", "w", "h")
ANGLE_X, ANGLE_Y = 2 * math.atan(WIDTH / 100), 2 * math.atan(HEIGHT / 104)


def changed(**keys):
    """The clean document with other keys at the top; None removes one."""
    return {key: value for key, value in {**transforms(), **keys}.items() if value is not None}


def each_frame(key, change, **keys):
    return changed(frames=[{**frame, key: change(frame[key])} for frame in transforms()["frames"]], **keys)


TEXT_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n") + "\n").encode(),
    "comments": lambda text: text.replace('"w"', '// "size"\n/* in\npixels */ "url": "a://b", "w"').encode(),
    "trailing commas": lambda text: text.replace("}\n ]", "},\n ],").encode(),
}
DOCUMENT_VARIANTS = {
    "clean": changed(),
    "float sizes": changed(w=48.0, h=32.0),
    "numbers as text": changed(fl_x="50", w="48"),
    "no sizes": changed(w=None, h=None),
    "angles": changed(fl_x=None, fl_y=None, camera_angle_x=ANGLE_X, camera_angle_y=ANGLE_Y),
    "stale angle": changed(camera_angle_x=1.0),
    "zero distortion": changed(camera_model="OPENCV", k1=0, k2=0, k3=0, k4=0, p1=0, p2=0, is_fisheye=False),
    "unknown keys": changed(aabb_scale=16, scale=0.33, offset=[1, 2, 3], applied_transform=np.eye(4)[:3].tolist()),
    "larger camera": changed(**{key: 4 * transforms()[key] for key in INTRINSIC_KEYS}),
    "per frame": changed(
        fl_x=999, frames=[{**frame, **{k: transforms()[k] for k in INTRINSIC_KEYS}} for frame in transforms()["frames"]]
    ),
    "reversed": changed(frames=transforms()["frames"][::-1]),
    "dot slash": each_frame("file_path", lambda name: f"./{name}"),
    "backslashes": each_frame("file_path", lambda name: ".\\" + name.replace("/", "\\")),
    "no extension": each_frame("file_path", lambda name: name[:-4]),
    "letter case": each_frame("file_path", str.upper),
    "bare names": each_frame("file_path", lambda name: name.split("/")[1]),
    "another machine": each_frame("file_path", lambda name: f"/no such place/scan/{name}"),
    "three rows": each_frame("transform_matrix", lambda rows: rows[:3]),
    "flat matrix": each_frame("transform_matrix", lambda rows: np.ravel(rows).tolist()),
    "scaled rotation": each_frame("transform_matrix", lambda rows: (np.array(rows) * [0.2, 0.2, 0.2, 1]).tolist()),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_everyday_text_variants_give_the_clean_result(tmp_path, variant):
    path = write_transforms(tmp_path) / "transforms.json"
    clean = path.read_bytes()
    path.write_bytes(TEXT_VARIANTS[variant](path.read_text()))
    assert path.read_bytes() != clean
    assert_is_small_capture(open_at(tmp_path), points=False)


@pytest.mark.parametrize("variant", DOCUMENT_VARIANTS)
def test_everyday_document_variants_give_the_clean_result(tmp_path, variant):
    capture = open_at(write_transforms(tmp_path, DOCUMENT_VARIANTS[variant]))
    assert_is_small_capture(capture, points=False)
    assert [view.name for view in capture.test_views] == [NAMES[0]] and not capture.warnings


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (changed(frames=None), 'no list of "frames"'),
        (changed(frames=[]), "finite pose for 0"),
        (changed(fl_x=None, fl_y=None), "no focal length"),
        (changed(fl_x=None, camera_angle_x=60), "in radians"),
        (changed(fl_x=1.04, fl_y=1.6, cx=0.5, cy=0.5), "Give it in pixels"),
        (changed(fl_x="wide"), '"fl_x"'),
        (changed(w=None, h=None, cx=96, cy=64), 'Add "w" and "h"'),
        (changed(camera_model="ORTHOPHOTO"), "ORTHOPHOTO"),
        (changed(camera_model="EQUIRECTANGULAR"), "twice as wide"),
        (changed(test_filenames=["images/9.png"]), "which no frame has"),
        (each_frame("file_path", lambda name: "images/00.png"), "different poses"),
        (each_frame("transform_matrix", lambda rows: np.transpose(rows).tolist()), "transposed"),
        (each_frame("transform_matrix", lambda rows: (np.array(rows) * [-1, 1, 1, 1]).tolist()), "mirrored"),
        (each_frame("transform_matrix", lambda rows: (np.array(rows) * [2, 1, 1, 1]).tolist()), "not a rotation"),
    ],
)
def test_ambiguous_documents_are_refused_with_file_and_cause(tmp_path, document, cause):
    message = refusal(write_transforms(tmp_path, document))
    assert cause in message and "transforms.json" in message


@pytest.mark.parametrize(
    ("keys", "model", "coefficients"),
    [
        ({"k1": 0.1, "p2": 0.01, "k3": 0.02}, "FULL_OPENCV", (0.1, 0, 0, 0.01, 0.02, 0, 0, 0)),
        ({"distortion_params": [0.1, 0, 0.02, 0, 0, 0.01]}, "FULL_OPENCV", (0.1, 0, 0, 0.01, 0.02, 0, 0, 0)),
        ({"camera_model": "OPENCV_FISHEYE", "k1": 0.1, "k4": 0.01}, "OPENCV_FISHEYE", (0.1, 0, 0, 0.01)),
        ({"is_fisheye": True}, "OPENCV_FISHEYE", (0, 0, 0, 0)),
    ],
)
def test_distortion_keys_choose_the_lens(tmp_path, keys, model, coefficients):
    lens = open_at(write_transforms(tmp_path, changed(**keys))).views[0].recipe.lens
    assert (lens.model, lens.coefficients) == (model, coefficients)


@pytest.mark.parametrize(
    "keys", [{"camera_model": "OPENCV", "k1": -0.1, "k4": 0.3}, {"distortion_params": [-0.1, 0, 0, 0.3, 0, 0]}]
)
def test_k4_of_a_perspective_lens_multiplies_the_eighth_power(tmp_path, keys):
    lens = open_at(write_transforms(tmp_path, changed(**keys))).views[0].recipe.lens
    scale = 1 - 0.1 * 0.5**2 + 0.3 * 0.5**8
    np.testing.assert_allclose(lens.distort(np.array(0.3), np.array(0.4)), (0.3 * scale, 0.4 * scale))


def test_each_frame_may_have_its_own_size_and_focal_length(tmp_path):
    document = transforms()
    document["frames"][1].update(w=20, h=30, fl_x=25, fl_y=26, cx=10, cy=15)
    save(write_transforms(tmp_path, document) / "images/01.png", noise(size=(20, 30)))
    capture = open_at(tmp_path)
    assert intrinsics(capture.views[1]) == (25, 26, 10, 15) and intrinsics(capture.views[2]) == (50, 52, 23, 17)
    assert "48 x 32 and 1 more size" in capture.summary()


def test_a_pose_that_is_not_finite_is_skipped(tmp_path):
    document = transforms()
    document["frames"][3]["transform_matrix"][0][3] = math.nan
    capture = open_at(write_transforms(tmp_path, document))
    assert len(capture.views) == 3 and "1 poses are not finite" in capture.summary()


def test_few_registered_photos_are_reported(tmp_path):
    summary = open_at(write_transforms(tmp_path, transforms(NAMES[:1]))).summary()
    assert "warning: only 1 of the 4 photos in images/ are registered" in summary


def test_listed_split_is_kept(tmp_path):
    write_transforms(tmp_path, changed(train_filenames=["./images/00.png"], val_filenames=["images\\02.png"]))
    assert [(view.name, view.held_out) for view in open_at(tmp_path).views] == [("00.png", False), ("02.png", True)]


def write_blender(root):
    for part, names in (("train", NAMES[:2]), ("test", NAMES)):
        frames = transforms([name[:-4] for name in names], f"./{part}")["frames"]
        (root / f"transforms_{part}.json").write_text(json.dumps({"camera_angle_x": ANGLE_X, "frames": frames}))
        write_photos(root / part, names)
    return root


def test_blender_split_keeps_equal_names_apart(tmp_path):
    capture = open_at(write_blender(tmp_path))
    assert [view.name for view in capture.train_views] == ["train/00.png", "train/01.png"]
    assert [view.name for view in capture.test_views] == [f"test/{name}" for name in NAMES]
    assert intrinsics(capture.views[0]) == pytest.approx((50, 50, 24, 16))
    assert not open_at(tmp_path, holdout_every=0).test_views


def test_blender_test_poses_without_photos_leave_the_usual_split(tmp_path):
    shutil.rmtree(write_blender(tmp_path) / "test")
    capture = open_at(tmp_path)
    assert [view.held_out for view in capture.views] == [True, False]
    assert "none of the 4 photos that the capture holds out is there" in capture.summary()


@pytest.mark.parametrize("ascii_text", [False, True])
def test_points_come_from_the_named_ply(tmp_path, ascii_text):
    assert (
        "'a cloud.ply' is missing"
        in open_at(write_transforms(tmp_path, changed(ply_file_path="a cloud.ply"))).summary()
    )
    write_ply(tmp_path / "a cloud.ply", ascii_text)
    assert_is_small_capture(open_at(tmp_path))


def test_frames_name_their_masks(tmp_path):
    document = transforms()
    document["frames"][1]["mask_path"] = "cut/1.png"
    assert "'cut/1.png'" in refusal(write_transforms(tmp_path, document))
    keep = noise()[..., 0] > 100
    save(tmp_path / "cut/1.png", keep)
    views = open_at(tmp_path).views
    assert views[0].load_photo().valid is None and np.array_equal(views[1].load_photo().valid, keep)


def test_instant_ngp_masks_are_white_where_ignored(tmp_path):
    moving = noise()[..., 0] > 100
    save(write_transforms(tmp_path) / "images/dynamic_mask_01.png", moving)
    capture = open_at(tmp_path)
    assert np.array_equal(capture.views[1].load_photo().valid, ~moving) and "registered" not in capture.summary()


def test_fox_opens_and_warns_of_its_missing_photos(test_data):
    capture = open_at(test_data / "fox")
    assert (len(capture.train_views), len(capture.test_views), len(capture.points)) == (43, 7, 0)
    assert "warning: 17 of 67 listed photos are missing" in capture.summary()
    view = capture.views[0]
    assert view.recipe.lens.coefficients[:4] == (0.0578421, -0.0805099, -0.000980296, 0.00015575)
    assert view.camera.center.tolist() == pytest.approx([3.168359, -5.479490, -0.979166])
    assert view.load_photo().rgb.shape == (view.camera.height, view.camera.width, 3)


def test_brush_sample_prefers_focal_length_and_finds_its_points(test_data):
    capture = open_at(test_data / "samples/brush_test_dataset")
    assert intrinsics(capture.train_views[0]) == (50, 50, 25, 25) and capture.points.shape == (100, 3)


def test_lego_sample_holds_out_its_validation_view_and_composites(test_data):
    capture = open_at(test_data / "samples/nerfstudio_lego_test", background=[1, 1, 1])
    assert [(view.name, view.held_out) for view in capture.views] == [("train/r_0.png", False), ("val/r_0.png", True)]
    for view in capture.views:
        assert view.camera.fx == pytest.approx(25 / math.tan(0.6911112 / 2))
        assert view.camera.world_to_camera[:3, 3].tolist() == pytest.approx([0, 0, 4.0311], abs=1e-3)
        assert view.load_photo().rgb[0, 0].tolist() == [255, 255, 255]


def test_nerfstudio_sample_with_scaled_rotations_keeps_centres_and_axes(test_data, tmp_path):
    shutil.copyfile(test_data / "samples/nerfstudio_opencv/transforms.json", tmp_path / "transforms.json")
    frames = json.loads((tmp_path / "transforms.json").read_text())["frames"]
    write_photos(tmp_path, [frame["file_path"] for frame in frames], (10, 8))
    views = {f"images/{view.name}": view for view in open_at(tmp_path).views}
    assert len(views) == 360
    for frame in frames:
        matrix, camera = np.array(frame["transform_matrix"]), views[frame["file_path"]].camera
        np.testing.assert_allclose(camera.center, matrix[:3, 3], atol=1e-9)
        np.testing.assert_allclose(
            camera.world_to_camera[2, :3], -matrix[:3, 2] / np.linalg.norm(matrix[:3, 2]), atol=1e-5
        )
        assert camera.fx == pytest.approx(886.93223 / 64)


def test_scannetpp_holds_out_its_test_frames_and_finds_its_folders(tmp_path):
    frames = [{**frame, "mask_path": frame["file_path"]} for frame in transforms(folder=".")["frames"]]
    (tmp_path / "nerfstudio").mkdir()
    (tmp_path / "nerfstudio/transforms.json").write_text(json.dumps(changed(frames=frames[:2], test_frames=frames[2:])))
    write_photos(tmp_path / "resized_images")
    write_photos(tmp_path / "resized_anon_masks")
    for folders in ({}, {"images": "../resized_images", "masks": "../resized_anon_masks"}):
        capture = open_at(tmp_path / "nerfstudio/transforms.json", **folders)
        assert_is_small_capture(capture, points=False)
        assert [view.name for view in capture.test_views] == ["02.png", "03.png"]
        assert {view.recipe.mask_path.parent.name for view in capture.views} == {"resized_anon_masks"}
