from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from rasterizer import Camera
from scene.camera_paths import CameraLayout
from scene.capture import Capture, View
from scene.upright import quarter_turns, up_of
from tests.scene.small_capture import noise, save

RANDOM = np.random.default_rng(0)
WORLD = cv2.Rodrigues(np.array([0.4, -1.1, 0.7]))[0]  # so that no axis of the frame gives the answer away
GROUND = RANDOM.uniform([-20, -20, 0], [20, 40, 0.05], (1500, 3))
HILLS = GROUND + np.sin(GROUND[:, :1] / 3) * np.cos(GROUND[:, 1:2] / 4) * [0, 0, 3]
WALL = RANDOM.uniform([-15, 14, 0], [15, 14.05, 20], (1500, 3))
BUSH = RANDOM.normal([0, 14, 10], 3, (1500, 3))
GRID = [(x, y, 10) for x in (-6, 0, 6) for y in range(-9, 10, 3)]
STRIP = [(0, y, 10) for y in range(-10, 11)]
SIDEWAYS = [(x, 0, 10 + x % 2) for x in range(-5, 6)]
UP_AND_DOWN = [(x, 0, z) for x in (-4, 0, 4) for z in range(4, 17, 2)]


def cameras_at(centers, headings, pitch, wobble):
    """Angles in degrees: the headings in turn, and the pitch downwards."""
    random, cameras = np.random.default_rng(1), []
    for center, heading in zip(centers, np.resize(headings, len(centers)), strict=True):
        turns = random.normal(0, wobble, 3), (90 + pitch, 0, 0), (0, 0, heading)
        axes = np.linalg.multi_dot([cv2.Rodrigues(np.radians(turn))[0] for turn in turns])
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = axes @ WORLD.T, -axes @ center
        cameras.append(Camera(torch.from_numpy(pose), 40, 40, 24, 16, 48, 32))
    return cameras


@pytest.mark.parametrize(
    ("centers", "headings", "pitch", "wobble", "points"),
    [
        pytest.param(GRID, [0], 90, 1, HILLS, id="from above, at one heading"),
        pytest.param(STRIP, [0], 70, 1, HILLS, id="one steep strip"),
        pytest.param(GRID, [0, 0, 180], 90, 4, HILLS, id="from above, to and fro, in wind"),
        pytest.param(GRID, [0, 0, 180], 45, 1, GROUND[:0], id="oblique, to and fro, without points"),
        pytest.param(GRID, [0, 90], 90, 2, GROUND[:0], id="from above, crosswise, without points"),
        pytest.param(SIDEWAYS, [0], 40, 4, GROUND, id="looking down at a floor"),
        pytest.param(SIDEWAYS, [0], 20, 4, np.concatenate([WALL, GROUND]), id="a wall and its floor"),
        pytest.param(GRID, range(0, 360, 40), 30, 2, HILLS + HILLS[:, :1] * [0, 0, 0.4], id="turning, on a slope"),
    ],
)
def test_up_is_the_vertical(centers, headings, pitch, wobble, points):
    up = CameraLayout.of(cameras_at(centers, headings, pitch, wobble), points @ WORLD.T).up
    assert np.degrees(np.arccos(up @ WORLD[:, 2])) < 3


@pytest.mark.parametrize(
    ("centers", "pitch", "wobble", "points"),
    [
        pytest.param(SIDEWAYS, 0, 0.5, WALL, id="along a wall, on a rail"),
        pytest.param(UP_AND_DOWN, 0, 4, WALL, id="all over a wall, by hand"),
        pytest.param(SIDEWAYS, -20, 2, WALL, id="a wall from below"),
        pytest.param(SIDEWAYS, 0, 2, BUSH, id="nothing flat"),
    ],
)
def test_what_is_no_ground_leaves_up_to_the_cameras(centers, pitch, wobble, points):
    cameras = cameras_at(centers, [0], pitch, wobble)
    up = CameraLayout.of(cameras, points @ WORLD.T).up
    assert np.array_equal(up, CameraLayout.of(cameras, points[:0]).up) and up @ WORLD[:, 2] > 0.85


def test_a_survey_has_its_up_from_its_own_points_or_a_models_and_no_photo_is_turned(tmp_path):
    save(tmp_path / "a.png", noise())
    views = [View("a.png", camera, False, tmp_path / "a.png") for camera in cameras_at(GRID, [0], 90, 1)]
    points = HILLS @ WORLD.T
    capture, bare = (Capture(Path(), views, torch.from_numpy(own), None, (0, 0, 0)) for own in (points, points[:0]))
    assert up_of(capture) @ WORLD[:, 2] > 0.999 and np.array_equal(up_of(bare, points), up_of(capture))
    assert set(quarter_turns(capture, views).values()) == {0}
