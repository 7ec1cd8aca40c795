from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData

import feature3dgs
from benchmark.edits import score_edits, trace_truth
from editing.edit_steps import edit_run
from editing.operations import delete
from gaussian_model.model import SH_DC, GaussianModel
from rasterizer import Camera
from runs.run import Run, RunCamera
from scene.tabletop.generate import Z_UP_TO_Y_DOWN
from scene.tabletop.lighting import Lighting
from scene.tabletop.photograph import photograph, walk_around
from scene.tabletop.still_life import PROPS
from tests.editing.conftest import APPLE, TABLE

COLUMNS = ("means", "quats", "log_scales", "opacity_logits", "sh", "features")


def psnr(model, truth, camera):
    errors = model.render(camera, with_features=False).rgb - truth.render(camera, with_features=False).rgb
    return float(-10 * errors[:, 24:48, 30:66].square().mean().log10())


def test_a_deleted_thing_leaves_its_surface_whole_and_unshaded_the_same_each_time(laid_table, device):
    run, whole = (
        laid_table(device, origin=(4e6, 5e5, 0.0)),
        laid_table(device, whole_table=True, origin=(4e6, 5e5, 0.0)),
    )
    before, truth = run.model.select(torch.arange(len(run.model), device=device)), whole.model
    truth, rows = truth.select(truth.columns["kind"] == TABLE), before.columns["kind"] == APPLE
    edited, again, plain = (delete(run, rows, fill=fill) for fill in (True, True, False))
    model, camera = edited.run.model, run.cameras[3].camera
    assert psnr(model, truth, camera) > psnr(plain.run.model, truth, camera) + 8
    assert all(torch.equal(getattr(model, name), getattr(again.run.model, name)) for name in COLUMNS)
    assert all(torch.equal(getattr(run.model, name), getattr(before, name)) for name in COLUMNS)

    made_up = model.means[model.invented]
    assert len(made_up) > 50 and made_up.norm(dim=1).max() < 0.35 and made_up[:, 2].abs().max() < 0.02
    assert torch.equal(model.features, before.features[edited.sources]) and (model.columns["kind"] == TABLE).all()
    assert not plain.run.model.invented.any() and "invented" in edited.notes[0]


def test_a_move_leaves_invented_gaussians_that_are_saved_and_can_be_left_out(laid_table, tmp_path):
    saved = feature3dgs.TrainedScene(laid_table()).move("apple", [0.7, 0.7, 0]).save(tmp_path / "edited")
    scene = feature3dgs.load(saved, device="cpu")
    table, apple = scene.objects
    assert table.rows[scene.invented].all() and apple.center[0] > 0.65
    assert len(scene.delete("invented").positions) == (~scene.invented).sum() < len(scene.positions)
    in_gap = []
    for invented in (True, False):
        points = PlyData.read(scene.export(f"{invented}.ply", format="points", invented=invented))["vertex"]
        in_gap.append((np.hypot(points["x"], points["y"]) < 0.1).sum())
    assert in_gap[0] > 10 and in_gap[1] == 0


def test_with_no_surface_nothing_is_invented_and_a_note_says_so(saved_run, capsys):
    assert len(edit_run(replace(saved_run(), cameras=[]), ["delete apple"]).model) == 120
    assert "no flat surface to continue beside it" in capsys.readouterr().out


def test_edits_of_the_built_in_scene_come_near_the_ray_traced_truth():
    """A Gaussian for each patch that some view sees stands in for training."""
    props, viewpoints = PROPS[:1], walk_around(8, 112, 84)
    lighting, turn = Lighting(props), torch.tensor(Z_UP_TO_Y_DOWN).float()
    pictures = [photograph(each, lighting) for each in viewpoints]
    points, colors, labels = (
        np.concatenate([getattr(each, name).reshape(112 * 84, -1) for each in pictures])
        for name in ("points", "rgb", "labels")
    )
    kept = np.unique((points / 0.025).round(), axis=0, return_index=True)[1]
    kept = kept[np.linalg.norm(points[kept], axis=1) < 1.4]
    model = GaussianModel(
        means=torch.tensor(points[kept]) @ turn.T,
        quats=torch.tensor([[1.0, 0, 0, 0]]).repeat(len(kept), 1),
        log_scales=torch.where(torch.tensor(labels[kept]) == 0, 0.008, 0.018).log().repeat(1, 3),
        opacity_logits=torch.full((len(kept),), 1.0),
        sh=(torch.tensor(colors[kept, None]) / 255 - 0.5) / SH_DC,
    )
    cameras = []
    for number, each in enumerate(viewpoints):
        pose = torch.eye(4)
        pose[:3] = torch.tensor(np.hstack([each.axes @ Z_UP_TO_Y_DOWN.T, -each.axes @ each.position]))
        cameras.append(RunCamera(f"{number}", Camera(pose, each.focal_px, each.focal_px, 56, 42, 112, 84), number == 2))
    run = Run(Path("run"), 1, model, cameras, {}, None, None)
    scores = score_edits(run, torch.tensor(labels[kept, 0] == 0), trace_truth(run, "teapot", props))
    assert scores["inside"] > scores["plain inside"] + 5 and scores["elsewhere"] > scores["plain elsewhere"] - 0.2
    assert scores["IoU"] > scores["plain IoU"] - 0.01
