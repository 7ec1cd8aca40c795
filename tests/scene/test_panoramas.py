import json
import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import feature3dgs
from apps.evaluation.label_scores import as_rendered
from apps.evaluation.labels import read_labels
from apps.rendering.settings import RenderSettings
from apps.rendering.shots import plan_shots
from runs.open import open_run
from runs.run import RunCamera
from scene import photo_recipe, shared_photo
from scene.open_scene import open_scene
from scene.panorama import FACES, wraps_around
from scene.poses.adjust import _as_panoramas
from scene.poses.cameras import ALL_TERMS, POSE_TERMS
from scene.poses.given import cameras_of
from scene.seed_points import seed_points
from scene.settings import SceneSettings
from scene.upright import up_of
from teachers.cache import target_files
from tests.scene.small_capture import NAMES, POINTS, opengl_matrix, pose, save, write_binary_model, write_text_model
from utils.thread_map import thread_map
from utils.user_error import UserError

WIDTH, HEIGHT = 128, 64
RADIUS = 5  # of a ball about the origin, whose colour is its position


def sphere_hits(center, rays):
    """How far along unit rays [..., 3] the ball lies, and its colour there."""
    along = rays @ center
    distances = np.sqrt(along**2 + RADIUS**2 - center @ center) - along
    return distances, 127.5 + 25 * (center + distances[..., None] * rays)


def panorama(index):
    longitude, latitude = np.meshgrid(*((np.arange(n) + 0.5 - n / 2) * np.pi / HEIGHT for n in (WIDTH, HEIGHT)))
    rays = np.stack([np.sin(longitude), np.tan(latitude), np.cos(longitude)], axis=2) * np.cos(latitude)[..., None]
    to_world = np.linalg.inv(pose(index))
    return sphere_hits(to_world[:3, 3], rays @ to_world[:3, :3].T)


def truth(camera):
    """Camera z and colours."""
    rows, columns = torch.meshgrid(*(torch.arange(camera.width).double() + 0.5,) * 2, indexing="ij")
    rays = (camera.unproject(columns, rows, torch.ones_like(rows)) - camera.center).numpy()
    lengths = np.linalg.norm(rays, axis=2)
    distances, colors = sphere_hits(camera.center.numpy(), rays / lengths[..., None])
    return distances / lengths, colors


def write_transforms(folder):
    frames = [
        {"file_path": f"images/{name}", "transform_matrix": opengl_matrix(i).tolist(), "depth_file_path": f"{i}.npy"}
        for i, name in enumerate(NAMES)
    ]
    keys = {"camera_model": "EQUIRECTANGULAR", "w": 5888, "h": 2944, "fl_x": 2944}
    (folder / "transforms.json").write_text(json.dumps(keys | {"frames": frames}))


def write_metashape(folder):
    cameras = "".join(
        f'<camera sensor_id="0" label="{name}"><transform>{" ".join(map(str, np.linalg.inv(pose(i)).flat))}'
        "</transform></camera>"
        for i, name in enumerate(NAMES)
    )
    sensors = '<sensors><sensor id="0" type="spherical"/></sensors>'
    (folder / "cameras.xml").write_text(f"<document><chunk>{sensors}<cameras>{cameras}</cameras></chunk></document>")


def write_colmap_binary(folder):
    write_binary_model(folder / "sparse/0")
    (folder / "sparse/0/cameras.bin").write_bytes(struct.pack("<QIiQQ2d", 1, 1, 17, WIDTH, HEIGHT, WIDTH, HEIGHT))


def write_colmap(folder):
    points = RADIUS * POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    write_text_model(folder / "sparse/0", camera="EQUIRECTANGULAR 128 64 128 64", points=points)


@pytest.fixture
def folder(tmp_path):
    for index, name in enumerate(NAMES):
        distances, colors = panorama(index)
        save(tmp_path / "capture/images" / name, colors.round().astype(np.uint8))
        np.save(tmp_path / f"capture/{index}.npy", distances.astype(np.float32))
    return tmp_path / "capture"


def opened(folder, **keys):
    return open_scene(SceneSettings(path=str(folder), **keys))


@pytest.mark.parametrize("write", [write_transforms, write_metashape, write_colmap, write_colmap_binary])
def test_each_face_shows_what_its_camera_sees_and_panoramas_are_held_out_whole(folder, write):
    write(folder)
    capture = opened(folder, holdout_every=3)
    assert [view.name for view in capture.views] == [f"{face}/{name}" for face in FACES for name in NAMES]
    assert Counter(view.photo_name for view in capture.test_views) == {NAMES[0]: 6, NAMES[3]: 6}
    assert not capture.warnings and up_of(capture) @ -pose(1)[1, :3] > 0.95
    for view in capture.views:
        assert np.abs(view.load_photo().rgb.numpy() - truth(view.camera)[1]).mean() < 0.5


def test_distances_become_each_faces_z(folder):
    write_transforms(folder)
    for view in opened(folder).views:
        assert np.abs(view.load_depth().numpy() / truth(view.camera)[0] - 1).mean() < 0.015


def test_masks_and_labels_of_a_panorama_reach_the_faces_that_they_lie_on(folder):
    write_transforms(folder)
    mask = np.full((HEIGHT, WIDTH), 255, np.uint8)
    mask[-8:] = 0
    save(folder / "masks/01.png", mask)
    save(folder / "labels/01/tripod.png", 255 - mask)
    views = {view.name: view for view in opened(folder).views}
    assert [name for name, view in views.items() if view.load_photo().valid is not None] == ["down/01.png"]
    (label,) = read_labels(folder / "labels", [RunCamera(name, view.camera, False) for name, view in views.items()])[1]
    label, valid = as_rendered(label, views[label.view.name])
    assert label.mask[16, 16] and not label.mask[0, 0] and not (label.mask & valid).any()


@pytest.mark.parametrize(("fraction", "decodes"), [(shared_photo.MEMORY_FRACTION, 1), (0, 12)])
def test_a_panorama_is_decoded_once_if_there_is_room(folder, monkeypatch, fraction, decodes):
    write_transforms(folder)
    paths, read = [], photo_recipe.read_pixels
    monkeypatch.setattr(photo_recipe, "read_pixels", lambda path, *rest: paths.append(path) or read(path, *rest))
    monkeypatch.setattr(shared_photo, "MEMORY_FRACTION", fraction)
    views = opened(folder).views
    views = [view.shrunk_to(16) for view in views] + views
    for view, photo in zip(views, thread_map(lambda view: view.load_photo(), views), strict=True):
        assert np.abs(photo.rgb.numpy() - truth(view.camera)[1]).mean() < 1
    assert list(Counter(paths).values()) == [decodes] * 4


def test_each_face_has_its_own_cached_target(folder):
    write_transforms(folder)
    assert len(set(target_files(folder, dict.fromkeys(opened(folder).views, 0), {}).values())) == 24


def test_adjusted_faces_stay_one_panorama_and_follow_those_with_matches(folder):
    write_transforms(folder)
    views = opened(folder).views
    given, steps = cameras_of(views, torch.device("cpu")), torch.zeros(24, ALL_TERMS, dtype=torch.float64)
    steps[:, :POSE_TERMS] = 0.02 * torch.randn(24, POSE_TERMS)
    moved = given.moved(steps)
    poses = _as_panoramas(moved, given, views, 500 * (torch.arange(24) < 4)).world_to_camera.view(6, 4, 4, 4)
    assert torch.allclose(poses[0], moved.world_to_camera[:4], atol=1e-4)
    assert torch.allclose(poses[..., :3, :], poses.new_tensor([*FACES.values()])[:, None] @ poses[0, :, :3])


def test_panoramas_train_with_their_own_feature_files_and_exposure_and_have_a_tour(folder, tmp_path):
    write_colmap(folder)
    (folder / "features").mkdir()
    for index, name in enumerate(NAMES):
        colors = panorama(index)[1]
        np.save(folder / f"features/{index:02d}.npy", colors.transpose(2, 0, 1).astype(np.float32))
        save(folder / "images" / name, (colors * (1 - 0.15 * index)).astype(np.uint8))
    keys = {"teacher": "files", "teacher.path": "features", "iterations": 400, "device": "cpu"}
    feature3dgs.train(folder, output=tmp_path / "run", **keys)
    run = open_run(tmp_path / "run", torch.device("cpu"))
    assert run.model.features is not None and len(run.cameras) == 24
    assert len({named.exposure for named in run.layout_cameras()}) == 3
    tour = plan_shots(run, RenderSettings(frames=9))[1]
    assert all(shot.camera.world_to_camera[2, :3].numpy() @ pose(2)[2, :3] > 0.9 for shot in tour)


def test_panoramas_without_poses_are_refused_but_not_photos_of_their_shape(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UserError, match=r"360-degree panoramas.*EQUIRECTANGULAR"):
        opened(folder / "images")
    photo = panorama(0)[1][16:48, 20:84]
    assert not wraps_around(photo) and not wraps_around(np.pad(photo, ((0, 0), (1, 1), (0, 0))))


def test_points_without_keypoints_surround_the_panoramas(folder):
    write_transforms(folder)
    capture = opened(folder, depth=False)
    capture = replace(capture, views=[view for view in capture.views if view.face != "back"])
    points = seed_points(capture, 200, torch.Generator(), torch.device("cpu"))[0]
    assert (points - capture.views[1].camera.center).norm(dim=1).median() > 2 * capture.extent
