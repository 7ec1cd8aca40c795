"""A small capture written in each format, with its true poses and points, for the tests of this folder."""

import json
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from scene.open_scene import open_scene
from scene.settings import SceneSettings
from utils.user_error import UserError

WIDTH, HEIGHT = 48, 32
INTRINSICS = (50.0, 52.0, 23.0, 17.0)
NAMES = tuple(f"{index:02d}.png" for index in range(4))
POINTS = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 3))
COLORS = np.random.default_rng(1).integers(0, 256, (20, 3), np.uint8)


def quaternion(index):
    return [float(np.cos(0.1 * index)), *(np.sin(0.1 * index) * np.array([2, 6, 3]) / 7).tolist()]


def pose(index):
    """World to camera, looking at the origin from about 3 units away."""
    skew = np.cross(np.eye(3), np.array([2, 6, 3]) / 7)
    result = np.eye(4)
    result[:3, :3] += np.sin(0.2 * index) * skew + (1 - np.cos(0.2 * index)) * skew @ skew
    result[:3, 3] = 0.1, -0.2, 3
    return result


def opengl_matrix(index):
    return np.linalg.inv(pose(index)) @ np.diag([1.0, -1, -1, 1])


def noise(seed=0, size=(WIDTH, HEIGHT), channels=3):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], channels), np.uint8)


def save(path, pixels, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    Image.fromarray(pixels).save(path, **options)


def write_photos(folder, names=NAMES, size=(WIDTH, HEIGHT)):
    for index, name in enumerate(names):
        save(folder / name, noise(index, size))


def write_text_model(folder, names=NAMES, camera="PINHOLE 48 32 50 52 23 17", points=POINTS):
    images = (
        f"{index + 1} {' '.join(map(repr, quaternion(index)))} 0.1 -0.2 3 1 {name}\n1.5 2.5 -1 3 4 7 5 6 -1 7 8 9\n"
        for index, name in enumerate(names)
    )
    rows = (
        f"{index + 1} {' '.join(map(str, point.tolist() + color.tolist()))} 0.5 1 0\n"
        for index, (point, color) in enumerate(zip(points, COLORS, strict=False))
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cameras.txt").write_text(f"# Number of cameras: 1\n1 {camera}\n")
    (folder / "images.txt").write_text(f"# Number of images: {len(names)}\n" + "".join(images), "utf-8")
    (folder / "points3D.txt").write_text(f"# Number of points: {len(points)}\n" + "".join(rows))


def write_binary_model(folder, names=NAMES, model_id=1, parameters=INTRINSICS):
    images = (
        struct.pack("<I7dI", index + 1, *quaternion(index), 0.1, -0.2, 3, 1)
        + name.encode()
        + struct.pack("<xQddq", 1, 1.5, 2.5, -1)
        for index, name in enumerate(names)
    )
    rows = (
        struct.pack("<Q3d3BdQ", index + 1, *POINTS[index], *COLORS[index], 0.5, index % 3) + bytes(8 * (index % 3))
        for index in range(len(POINTS))
    )
    folder.mkdir(parents=True, exist_ok=True)
    camera = struct.pack(f"<QIiQQ{len(parameters)}d", 1, 1, model_id, WIDTH, HEIGHT, *parameters)
    (folder / "cameras.bin").write_bytes(camera)
    (folder / "images.bin").write_bytes(struct.pack("<Q", len(names)) + b"".join(images))
    (folder / "points3D.bin").write_bytes(struct.pack("<Q", len(POINTS)) + b"".join(rows))


def write_colmap(root, names=NAMES, **model):
    write_text_model(root / "sparse/0", names, **model)
    write_photos(root / "images", names)
    return root


def transforms(names=NAMES, folder="images"):
    frames = [
        {"file_path": f"{folder}/{name}", "transform_matrix": opengl_matrix(index).tolist()}
        for index, name in enumerate(names)
    ]
    return dict(zip(("fl_x", "fl_y", "cx", "cy"), INTRINSICS, strict=True), w=WIDTH, h=HEIGHT, frames=frames)


def write_transforms(root, document=None, name="transforms.json"):
    write_photos(root / "images")
    (root / name).write_text(json.dumps(document or transforms(), indent=1))
    return root


def write_llff(root):
    rows = []
    for index in range(len(NAMES)):
        right, up, backward, center = opengl_matrix(index)[:3].T
        rows.append([*np.stack([-up, right, backward, center, [HEIGHT, WIDTH, 50]], 1).ravel(), 1, 5])
    write_photos(root / "images")
    np.save(root / "poses_bounds.npy", np.array(rows))
    return root


def write_ply(path, ascii_text=False):
    layout = "ascii" if ascii_text else "binary_little_endian"
    columns = [f"double {axis}" for axis in "xyz"] + [f"uchar {color}" for color in ("red", "green", "blue")]
    header = f"ply\nformat {layout} 1.0\nelement vertex {len(POINTS)}\n" + "".join(f"property {c}\n" for c in columns)
    rows = [point + color for point, color in zip(POINTS.tolist(), COLORS.tolist(), strict=True)]
    body = (f"{' '.join(map(str, row))}\n".encode() if ascii_text else struct.pack("<3d3B", *row) for row in rows)
    path.write_bytes(f"{header}end_header\n".encode() + b"".join(body))


def open_at(path, **settings):
    return open_scene(SceneSettings(path=str(path), **settings))


def refusal(path, **settings):
    """The one-line message with which the capture is refused."""
    with pytest.raises(UserError) as caught:
        open_at(path, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def intrinsics(view):
    camera = view.camera
    return camera.fx, camera.fy, camera.cx, camera.cy


def assert_is_small_capture(capture, names=NAMES, expected_intrinsics=INTRINSICS, points=True):
    views = {view.name: view for view in capture.views}
    assert sorted(views) == sorted(names)
    for index, name in enumerate(names):
        np.testing.assert_allclose(views[name].camera.world_to_camera, pose(index), atol=1e-9)
        assert intrinsics(views[name]) == pytest.approx(expected_intrinsics)
        assert torch.equal(views[name].load_photo().rgb, torch.from_numpy(noise(index)))
    assert np.array_equal(capture.points, POINTS[: None if points else 0])
    assert np.array_equal(capture.point_colors, COLORS[: None if points else 0])
