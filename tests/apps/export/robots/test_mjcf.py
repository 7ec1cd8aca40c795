import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run, RunCamera
from scene.tabletop.photograph import walk_around
from scene.tabletop.still_life import FLOOR_HEIGHT, LABELS, PROPS
from scene.tabletop.trace import trace
from teachers.phrases import embed_phrases
from tests.made_objects import with_objects
from tests.still_life import TEACHER

mujoco = pytest.importorskip("mujoco")
RADIUS = 0.02


def dropped(folder, to_capture, places):
    """The simulation two seconds after a ball was let go over each place, and each one's offset from resting there."""
    spec = mujoco.MjSpec.from_file(str(folder / "scene.xml"))
    to_map = np.reshape(spec.numerics[0].data, (4, 4)) @ to_capture
    wanted = np.array(places) @ to_map[:3, :3].T + to_map[:3, 3] + [0, 0, RADIUS]
    for number, place in enumerate(wanted):
        ball = spec.worldbody.add_body(name=f"ball {number}", pos=np.add(place, [0, 0, 0.1]))
        ball.add_freejoint()
        ball.add_geom(size=[RADIUS, 0, 0])
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_step(model, data, 1000)
    return model, data, data.xpos[-len(places) :] - wanted


def assert_free_and_at_rest(model, data, name):
    assert model.body(name).jntnum[0] == 1
    assert data.body(name).xmat[8] > math.cos(math.radians(3))
    assert np.linalg.norm(data.body(name).xpos - model.body(name).pos) < 0.01


@pytest.fixture
def built_in_run(tmp_path):
    """The built-in scene, with a Gaussian wherever a ray met it."""
    views, pixels = walk_around(11, 128, 96), np.indices((96, 128), np.float32).reshape(2, -1)[::-1] + 0.5
    surfaces = [trace(view.position, view.directions(*pixels), PROPS) for view in views]
    points = np.concatenate([each.points.T for each in surfaces])
    rows = np.unique(np.round(points / 0.02), axis=0, return_index=True)[1]
    kinds, means = (
        torch.tensor(np.concatenate([each.labels for each in surfaces])[rows]).long(),
        torch.tensor(points[rows]),
    )
    scales = torch.where(kinds < LABELS.index("floor"), 0.012, 0.04)[:, None].repeat(1, 3)
    scales[kinds == LABELS.index("floor"), 2] = 0.002
    model = GaussianModel(
        means.float(),
        torch.eye(4)[0].repeat(len(rows), 1),
        scales.log(),
        torch.full((len(rows),), 3.0),
        torch.zeros(len(rows), 1, 3),
        embed_phrases(TEACHER, LABELS)[kinds],
    )
    cameras = []
    for number, view in enumerate(views):
        pose = torch.eye(4, dtype=torch.float64)
        pose[:3] = torch.tensor(np.hstack([view.axes, -view.axes @ view.position]))
        cameras.append(RunCamera(f"{number}.png", Camera(pose, view.focal_px, view.focal_px, 64, 48, 128, 96), False))
    model = with_objects(model, kinds, [(name, [kind], 0.9) for kind, name in enumerate(LABELS)])
    return Run(tmp_path / "run", 1, model, cameras, {}, None, TEACHER)


def test_balls_rest_on_the_built_in_table_and_floor_and_its_things_stay_standing(built_in_run):
    folder = export_run(built_in_run, ExportSettings(format="mjcf", scale=0.4))
    model, data, offsets = dropped(folder, np.eye(4), [(0.6, -1.0, 0), (-1.1, -0.55, 0), (3, 0, FLOOR_HEIGHT)])
    assert np.abs(offsets).max() < 0.015 and not model.body(f"table_{LABELS.index('table')}").jntnum[0]
    for name in "teapot", "cactus", "coffee mug", "apple", "puzzle cube":
        assert_free_and_at_rest(model, data, f"{name.replace(' ', '_')}_{LABELS.index(name)}")


def test_a_tilted_far_room_becomes_coloured_bodies_in_metres_that_can_be_pushed(room_run, device, tmp_path):
    run, to_capture = room_run(device, is_metric=False)
    run = replace(run, model=replace(run.model, objects=replace(run.model.objects, names={3: 'Zoë\'s <b> & "c"/d'})))
    folder = export_run(run, ExportSettings(format="mjcf", scale=1 / 8, output=str(tmp_path / "my model")))
    model, data, offsets = dropped(folder, to_capture, [(-0.35, -0.15, 0.7), (0.5, -0.6, 0), (-0.3, -0.2, 0)])
    assert np.abs(offsets).max() < 0.03
    assert_free_and_at_rest(model, data, "puzzle_cube_2")
    assert_free_and_at_rest(model, data, next(file.stem for file in folder.glob("meshes/zoe*.obj")))

    mesh, palette = model.mesh("puzzle_cube_2").id, model.tex_data.reshape(512, 512, 3)
    u, v = model.mesh_texcoord[model.mesh_texcoordadr[mesh] :][: model.mesh_texcoordnum[mesh]].T
    red, green, _ = np.median(palette[(512 * v).astype(int), (512 * u).astype(int)], axis=0)
    assert red > 180 and green < 70
    cube = model.body("puzzle_cube_2")
    data.xfrc_applied[cube.id, 2] = 15 * cube.mass[0]
    mujoco.mj_step(model, data, 200)
    assert data.xpos[cube.id, 2] > cube.pos[2] + 0.3


def test_a_run_without_things_is_fixed_and_the_same_each_time(room_run, device, tmp_path):
    run, to_capture = room_run(device, objects=False)
    first, second = (export_run(run, ExportSettings(format="mjcf", output=str(tmp_path / name))) for name in "ab")
    model, _, offsets = dropped(first, to_capture, [(-0.35, -0.15, 0.7), (0.8, 0.5, 0.4)])
    assert np.abs(offsets).max() < 0.03 and model.njnt == 2
    assert (first / "scene.xml").read_bytes() == (second / "scene.xml").read_bytes()
