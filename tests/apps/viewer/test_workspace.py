import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch

from apps.editing.edit_steps import edit_run
from apps.editing.motion import Motion
from apps.viewer.history import History
from apps.viewer.motions import beside
from apps.viewer.pictures import paint
from apps.viewer.questions import TAKE_AWAY, box_question, click_question, object_question
from apps.viewer.words import report
from apps.viewer.workspace import Workspace
from gaussian_model.model import INVENTED
from runs.open import open_run
from runs.ply import write_ply
from semantics.objects.boxes import Box
from utils.user_error import UserError

CPU = torch.device("cpu")
ABOUT_THE_TEAPOT = Box(torch.tensor([0, -0.6, 0]).double(), torch.full((3,), 0.7).double(), torch.eye(3).double())


def same(one, other):
    return all(getattr(one, name).equal(getattr(other, name)) for name in ("means", "quats", "sh", "features"))


def middle(workspace):
    return workspace.run.model.means[workspace.selected.rows].mean(dim=0).tolist()


def test_an_edit_is_the_commands_edit_and_spares_what_was_taken_away(blobs):
    workspace, box = Workspace(blobs), "box [-1,-1,0.1] to [1,1,1]"
    workspace.find("teapot")
    taken = int(workspace.selected.rows.sum())
    workspace.find(box, TAKE_AWAY)
    assert workspace.edit("delete").count == workspace.history.last.given.rows.sum() < taken
    expected = edit_run(blobs, [f"delete teapot - {box}"])
    assert same(workspace.run.model, expected.model) and workspace.run.config == expected.config


@pytest.mark.parametrize("most_bytes", [0, 200_000])
def test_undo_and_redo_give_each_model_back_whether_it_was_kept_or_not(blobs, device, most_bytes):
    workspace = Workspace(run := replace(blobs, model=blobs.model.to(torch.device(device))))
    workspace.history, models = History(run, most_bytes), [run.model]
    for phrase, edit in (
        ("teapot", lambda: workspace.edit("recolor", color=(0, 0, 1))),
        ("books", lambda: workspace.edit("delete")),
        ("plate", lambda: workspace.move(Motion((0.5, 0, 0)))),
        (None, lambda: workspace.move(Motion(degrees=30))),
        ("teapot", lambda: workspace.edit("extract")),
    ):
        if phrase:
            workspace.find(phrase)
        models.append(edit().run.model)
    for model in models[-2::-1]:
        workspace.undo()
        assert same(workspace.run.model, model)
    assert workspace.run is run and workspace.history.unsaved == 0
    for model in models[1:]:
        workspace.redo()
        assert same(workspace.run.model, model) and len(workspace.run.config["edits"]) <= 4
    workspace.undo()
    workspace.edit("delete")
    with pytest.raises(UserError, match="nothing to redo"):
        workspace.redo()


def test_earlier_models_are_not_kept_past_the_limit(nested_blobs):
    workspace, colors = Workspace(nested_blobs), []
    workspace.history = History(nested_blobs, most_bytes=400_000)  # two of them
    workspace.clean = False
    for step in range(4):
        workspace.find("teapot")
        colors.append(weakref.ref(workspace.edit("recolor", color=(step / 6, 0, 1)).run.model.sh))
    workspace.undo()
    assert [color() is not None for color in colors] == [False, False, True, True]


def test_undo_selects_the_same_gaussians_whatever_the_threshold_is_now(blobs):
    workspace = Workspace(blobs)
    workspace.find("teapot")
    rows = workspace.selected.rows
    workspace.edit("delete")
    workspace.selector.set_threshold(0.001)
    workspace.undo()
    assert workspace.selected.name == "teapot" and workspace.selected.rows.equal(rows)


def test_a_hidden_thing_is_told_from_an_absent_one_and_neither_dims_the_picture(nested_blobs):
    workspace = Workspace(nested_blobs)
    workspace.find("plate")
    workspace.edit("delete")
    assert not workspace.find("plate") and workspace.find("apple")
    workspace.show()
    assert workspace.shown.rows is None and report(workspace.selector).startswith("apple: nothing matched")
    with pytest.raises(UserError, match="nothing is selected"):
        workspace.edit("extract")


def test_the_download_of_what_was_invented_is_what_isolating_it_leaves(blobs):
    is_invented, log_scales = torch.arange(len(blobs.model)) < 300, blobs.model.log_scales.clone()
    log_scales[:5, 0] = 0  # spikes, which following an outline would shorten
    means = torch.cat([blobs.model.means[:150], blobs.model.means[:150] + 0.01, blobs.model.means[300:]])  # one thing
    model = replace(blobs.model, means=means, log_scales=log_scales, columns={INVENTED: is_invented})
    workspace = Workspace(replace(blobs, model=model))
    workspace.find("invented")
    download = workspace.selected_model()
    assert download.log_scales.equal(workspace.edit("extract").run.model.log_scales)
    assert download.log_scales.equal(log_scales[is_invented])


def test_what_is_isolated_stays_selected_without_an_outline(blobs):
    workspace = Workspace(blobs)
    workspace.find("teapot")
    download = workspace.selected_model()
    workspace.edit("extract")
    workspace.show()
    assert same(download, workspace.run.model) and same(download, workspace.selected_model())
    assert workspace.shown.rows is None


def test_a_click_and_a_pick_reach_what_a_hidden_thing_covered(nested_blobs, ring_cameras):
    workspace, camera = Workspace(nested_blobs), ring_cameras(4, elevation=0.0)[1]
    workspace.selector.pick(camera, 14, 12)
    assert workspace.selector.thing.id == 1
    workspace.edit("delete")
    workspace.selector.pick(camera, 14, 12)
    assert workspace.selector.thing.id == 0
    workspace.selector.select(click_question(camera, 14, 12))
    assert middle(workspace) == pytest.approx([0, -0.6, 0], abs=0.03)


def test_the_other_instances_stay_listed_after_an_edit_of_one(nested_blobs):
    workspace = Workspace(nested_blobs)
    workspace.find("teapot")
    first, second = workspace.selector.instances
    workspace.selector.select(object_question(first))
    workspace.edit("delete")
    assert [thing.id for thing in workspace.selector.instances] == [second.id]
    workspace.find("teapot nearest to the plate")
    workspace.find("#3")
    workspace.edit("delete")
    assert workspace.selector.instances == ()


def test_what_is_shown_is_drawn_by_another_thread_during_an_edit(nested_blobs, device):
    workspace = Workspace(replace(nested_blobs, model=nested_blobs.model.to(torch.device(device))))
    workspace.find("plate")
    workspace.show(Motion((0.3, 0, 0), 20))
    draw = partial(paint, workspace.shown, "RGB", nested_blobs.cameras[0].camera)
    with ThreadPoolExecutor(1) as painter:
        pictures = [painter.submit(draw) for _ in range(20)]
        workspace.move(Motion((0.3, 0, 0), 20))
    expected = draw()
    assert all((picture.result() == expected).all() for picture in pictures)


def test_a_preview_changes_only_the_picture_and_moves_in_a_row_end_where_it_showed(blobs):
    workspace = Workspace(blobs)
    workspace.find("teapot")
    for motion in (Motion((0.4, 0, 0), 40), Motion(scale=1.5), Motion((0, 0, 0.3), 25, (1, 0, 0))):
        before = workspace.run
        workspace.show(motion)
        previewed = workspace.shown.model.means[workspace.selected.rows].mean(dim=0).tolist()
        assert workspace.run is before
        workspace.move(motion)
        assert middle(workspace) == pytest.approx(previewed, abs=0.01)
    assert workspace.run.config["edits"] == ["move teapot"] and workspace.history.unsaved == 3


def test_a_copy_lies_beside_the_thing_in_view_and_moves_alone(blobs):
    workspace, camera = Workspace(blobs), blobs.cameras[0].camera
    workspace.find("teapot")
    workspace.duplicate(beside(workspace.box, camera))
    x, y, z = middle(workspace)
    assert (x, z) == pytest.approx((0, 0), abs=0.05) and -0.4 < y < 0
    workspace.move(Motion((1, 0, 0)))
    assert middle(workspace) == pytest.approx([x + 1, y, z], abs=1e-4)
    assert workspace.run.model.means[:600].equal(blobs.model.means)


def test_a_saved_run_has_cameras_phrases_and_objects_and_replaces_nothing(nested_blobs, tmp_path):
    files = {path: path.read_bytes() for path in nested_blobs.folder.rglob("*") if path.is_file()}
    workspace = Workspace(nested_blobs)
    workspace.find("plate")
    workspace.move(Motion((0.5, 0, 0)))
    assert workspace.save(nested_blobs.folder) == tmp_path / "run_2" and workspace.history.unsaved == 0
    assert all(path.read_bytes() == content for path, content in files.items())

    again = Workspace(open_run(tmp_path / "run_2", CPU))
    again.find("plate")
    assert middle(again) == pytest.approx([0.5, 0, 0.6], abs=0.03) and again.selector.instances[0].id == 3
    assert [named.name for named in again.run.cameras] == [named.name for named in nested_blobs.cameras]
    workspace.edit("delete")
    assert workspace.history.unsaved == 1
    workspace.undo()
    assert workspace.history.unsaved == 0


def test_a_bare_model_file_is_edited_and_saved(blobs, tmp_path):
    write_ply(tmp_path / "scene.ply", blobs.model)
    workspace = Workspace(open_run(tmp_path / "scene.ply", CPU))
    workspace.selector.select(box_question(ABOUT_THE_TEAPOT))
    assert workspace.edit("delete").count == 150
    assert open_run(workspace.save(tmp_path / "saved"), CPU).model.means.equal(workspace.run.model.means)
