from dataclasses import replace

import numpy as np
import pytest
import torch

from scene.camera_paths import CameraLayout, interpolate, orbit, spiral, through_keyframes

POINTS = 0.3 * np.random.default_rng(0).normal(size=(200, 3))
PATHS = [orbit, spiral, interpolate]


def poses(cameras):
    return torch.stack([camera.world_to_camera for camera in cameras]).numpy()


def centers(cameras):
    return torch.stack([camera.center for camera in cameras]).numpy()


def turned(cameras, rows):
    """Each camera where it stood, with its axes mixed by `rows`."""
    turn = torch.block_diag(torch.tensor(rows).double(), torch.ones(1, 1).double())
    return [replace(camera, world_to_camera=turn @ camera.world_to_camera) for camera in cameras]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("count", "degrees"), [(12, 360), (6, 90), (2, 360), (1, 360), (3, 0), (0, 0)])
@pytest.mark.parametrize("points", [POINTS, POINTS[:0]])
def test_paths_are_smooth_with_proper_rotations(ring_cameras, path, count, degrees, points):
    rotations = poses(path(CameraLayout.of(ring_cameras(count, degrees), points), 90))[:, :3, :3]
    assert len(rotations) == 90
    assert np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max() < 1e-9
    assert np.allclose(np.linalg.det(rotations), 1)
    assert np.abs(np.diff(rotations, axis=0)).max() < 0.15


@pytest.mark.parametrize("path", PATHS)
def test_paths_are_upright_and_face_the_subject(ring_cameras, path):
    pose = poses(path(CameraLayout.of(ring_cameras(12, 200, elevation=2.5), POINTS), 30))
    assert np.abs(pose[:, 0, 2]).max() < 0.02
    assert (pose[:, 1, 2] < 0).all()
    assert np.abs(pose[:, :2, 3] / pose[:, 2:3, 3]).max() < 0.03


def test_up_is_found_for_photos_stored_sideways(ring_cameras):
    for sign in (1, -1):
        sideways = turned(ring_cameras(12), [[0, sign, 0], [-sign, 0, 0], [0, 0, 1]])
        assert CameraLayout.of(sideways, POINTS).up == pytest.approx([0, 0, 1], abs=1e-6)


def test_an_orbit_keeps_to_the_arc_that_was_photographed(ring_cameras):
    x, y, _ = centers(orbit(CameraLayout.of(ring_cameras(10, 100), POINTS))).T
    azimuths = np.degrees(np.arctan2(y, x))
    assert 0 < azimuths.min() < 10 and 80 < azimuths.max() < 90


def test_the_automatic_path_suits_the_capture(ring_cameras):
    outward = turned(ring_cameras(12, elevation=0), [[-1, 0, 0], [0, 1, 0], [0, 0, -1]])
    captures = [ring_cameras(12), ring_cameras(12, 20), outward]
    assert [CameraLayout.of(cameras, POINTS).best_path() for cameras in captures] == ["orbit", "spiral", "interpolate"]


def test_a_keyframed_path_meets_every_keyframe(ring_cameras):
    keys = ring_cameras(4, 300)
    keys = [keys[0], keys[0], *keys[1:3], replace(keys[3], fx=2 * keys[3].fx, fy=2 * keys[3].fy)]
    path = through_keyframes(CameraLayout.of(keys, POINTS), 600)
    assert np.abs(poses(keys)[:, None] - poses(path)).max(axis=(2, 3)).min(axis=1).max() < 0.01
    assert (path[0].fx, path[-1].fx) == pytest.approx((keys[0].fx, keys[-1].fx))


@pytest.mark.parametrize("path", PATHS)
def test_the_unit_and_origin_do_not_change_a_path(ring_cameras, path):
    scale, origin = 1e-3, np.array([5e5, -4e6, 30.0])
    cameras, moved = ring_cameras(7, 120), []
    for camera in cameras:
        pose = camera.world_to_camera.clone()
        pose[:3, 3] = scale * pose[:3, 3] - pose[:3, :3] @ torch.from_numpy(origin)
        moved.append(replace(camera, world_to_camera=pose))
    far = centers(path(CameraLayout.of(moved, scale * POINTS + origin), 9))
    assert (far - origin) / scale == pytest.approx(centers(path(CameraLayout.of(cameras, POINTS), 9)), abs=1e-3)
