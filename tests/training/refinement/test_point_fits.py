from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from rasterizer import Camera
from scene.camera_moves import moved_poses
from scene.capture import Capture, View
from scene.photo_recipe import PhotoRecipe
from training.distributed.ranks import Ranks
from training.refinement.exposure import STOP, ExposureFit
from training.refinement.observations import Observations
from training.refinement.point_gains import fit_log_gains
from training.settings import RefineSettings
from training.trainable import Update
from utils.expose import exposed

CPU = torch.device("cpu")
VIEWS, WIDTH, HEIGHT, FOCAL = 8, 256, 160, 200
FAR_OFF = np.array([3e6, -2e6, 1e5])


def paint(places):
    frequencies = np.random.default_rng(0).normal(size=(3, 12)) * np.geomspace(2, 12, 12)
    return 0.4 + 0.05 * np.sin((places @ frequencies).astype(np.float32)) @ np.random.default_rng(1).uniform(
        0, 1, (12, 3)
    )


def on_the_walls(start, rays):
    return start + rays * ((2 * np.sign(rays) - start) / rays).min(axis=-1, keepdims=True)


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """A painted room far from the origin, with wrong poses and exposures; its true poses; and the true gains."""
    root, chance, views = tmp_path_factory.mktemp("room"), np.random.default_rng(2), []
    true = moved_poses(np.tile(np.eye(4), (VIEWS, 1, 1)), chance.normal(size=(VIEWS, 6)) * np.repeat([0.1, 0.3], 3))
    log_gains = chance.uniform(-STOP, STOP, (VIEWS, 1)) + chance.normal(0, 0.05, (VIEWS, 3))
    x, y = np.meshgrid(np.arange(WIDTH) + 0.5 - WIDTH / 2, np.arange(HEIGHT) + 0.5 - HEIGHT / 2)
    for index, pose in enumerate(true):
        rays = np.dstack([x, y, np.full_like(x, FOCAL)]) @ pose[:3, :3]
        picture = torch.from_numpy(paint(on_the_walls(-pose[:3, 3] @ pose[:3, :3], rays))).permute(2, 0, 1)
        photo = (255 * exposed(picture, np.exp(log_gains[index]).tolist())).clamp(0, 255).round().byte()
        cv2.imwrite(str(root / f"{index}.png"), photo.flip(0).permute(1, 2, 0).numpy())
        pose[:3, 3] -= pose[:3, :3] @ FAR_OFF
        given = torch.from_numpy(moved_poses(pose[None], chance.normal(0, 0.01, (1, 6)))[0])
        camera = Camera(given, FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT)
        views.append(View(f"{index}.png", camera, False, root / f"{index}.png"))
    points = on_the_walls(np.zeros(3), chance.normal([0, 0, 1], [0.5, 0.5, 0.1], (4000, 3)))
    colors = torch.from_numpy((255 * paint(points)).round()).byte()
    return Capture(root, views, torch.from_numpy(points + FAR_OFF), colors, (0, 0, 0)), true, log_gains


def test_the_points_give_the_true_gains(room, device):
    capture, _, log_gains = room
    found = fit_log_gains(Observations.of(capture, View.load_photo, torch.device(device)))
    np.testing.assert_allclose(found, log_gains - log_gains.mean(axis=0), atol=0.02)


def test_a_look_that_finds_errors_starts_from_the_points_gains(room):
    capture, _, log_gains = room
    context = SimpleNamespace(views=capture.views, photo=View.load_photo, device=CPU)
    plan = SimpleNamespace(means_decay_steps=1000)
    fit = ExposureFit(context, capture, Ranks(CPU), plan, RefineSettings(start=0))
    photos, grey = {view: view.load_photo() for view in capture.views}, torch.full((3, HEIGHT, WIDTH), 0.4)
    for step, view in enumerate(capture.views * 12, 1):
        assert not fit.gains
        fit.look(grey, photos[view], view)
        fit.update(Update(range(step, step + 1), None, None))
    np.testing.assert_allclose(np.log(list(fit.gains.values())), log_gains - log_gains.mean(axis=0), atol=0.02)


def test_depth_maps_stand_in_for_points(room, monkeypatch):
    capture, _, log_gains = room

    def load_depth(view):
        camera, start = view.camera, view.camera.center.numpy() - FAR_OFF
        x, y = np.meshgrid(np.arange(camera.width) + 0.5 - camera.cx, np.arange(camera.height) + 0.5 - camera.cy)
        rotation = camera.world_to_camera[:3, :3].numpy()
        rays = np.dstack([x / camera.fx, y / camera.fy, np.ones_like(x)]) @ rotation
        return torch.from_numpy((on_the_walls(start, rays) - start) @ rotation[2]).float()

    monkeypatch.setattr(View, "has_depth", True)
    monkeypatch.setattr(View, "load_depth", load_depth)
    bare = replace(capture, points=capture.points[:0], point_colors=capture.point_colors[:0])
    np.testing.assert_allclose(
        fit_log_gains(Observations.of(bare, View.load_photo, CPU)), log_gains - log_gains.mean(axis=0), atol=0.03
    )


def test_masked_pixels_do_not_count(room, tmp_path):
    capture, _, log_gains = room
    views = list(capture.views)
    for index, columns in enumerate((WIDTH, WIDTH // 3)):
        photo, mask = cv2.imread(str(views[index].path)), np.full((HEIGHT, WIDTH), 255, np.uint8)
        photo[:, :columns], mask[:, :columns] = 200, 0
        for name, picture in ((f"{index}.png", photo), (f"mask{index}.png", mask)):
            cv2.imwrite(str(tmp_path / name), picture)
        recipe = PhotoRecipe(mask_path=tmp_path / f"mask{index}.png")
        views[index] = replace(views[index], path=tmp_path / f"{index}.png", recipe=recipe)
    observations = Observations.of(replace(capture, views=views), View.load_photo, CPU)
    misses = fit_log_gains(observations)[1:] - log_gains[1:]
    assert misses.std(axis=0).max() < 0.02


@pytest.mark.parametrize("kind", ["none", "few", "grey", "random colours", "random places"])
def test_points_that_do_not_show_the_photos_are_not_used(room, kind):
    points, colors = room[0].points, room[0].point_colors
    points, colors = {
        "none": (points[:0], colors[:0]),
        "few": (points[:80], colors[:80]),
        "grey": (points, torch.full_like(colors, 128)),
        "random colours": (points, colors.flip(0)),
        "random places": (points + torch.from_numpy(np.random.default_rng(0).normal(size=points.shape)), colors),
    }[kind]
    assert Observations.of(replace(room[0], points=points, point_colors=colors), View.load_photo, CPU) is None
