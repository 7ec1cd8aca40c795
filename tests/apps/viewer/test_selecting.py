import io
from dataclasses import replace

import numpy as np
import pytest
import torch

from apps.editing.edit_steps import edit_run
from apps.viewer.questions import ADD, OVERLAP, TAKE_AWAY, NamedQuestion, box_question, file_question, object_question
from apps.viewer.selector import Selector
from apps.viewer.sight import view_of
from apps.viewer.stage import Stage
from apps.viewer.words import report
from apps.viewer.workspace import Workspace
from runs.open import open_run
from scene.camera_paths import looking_at
from semantics.objects.boxes import Box
from semantics.selection import Selection
from tests.made_objects import with_objects
from utils.user_error import UserError


def blobs_of(selector):
    """How many Gaussians of each blob are selected."""
    return selector.selected.rows.view(4, 150).sum(dim=1).tolist()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def test_phrases_ids_picks_boxes_and_files_combine(nested_blobs, ring_cameras, device):
    run = replace(nested_blobs, model=nested_blobs.model.to(torch.device(device)))
    selector = Selector(run)
    selector.find("teapot")
    selector.find("#3", ADD)
    assert blobs_of(selector) == [150, 150, 0, 150] and len(selector.instances) == 2
    assert selector.pick(ring_cameras(4, elevation=0.0)[1], 14, 12, TAKE_AWAY)
    assert not selector.pick(ring_cameras(4, elevation=0.0)[1], 0, 0, ADD)
    assert blobs_of(selector) == [150, 0, 0, 150]
    about_the_books = Box(torch.tensor([0, 0, -0.6]).double(), torch.full((3,), 0.7).double(), torch.eye(3).double())
    selector.select(box_question(about_the_books), ADD)
    selector.select(file_question(selector.index, "mine.npy", npy(np.arange(600) % 2 == 0)), OVERLAP)
    assert blobs_of(selector) == [75, 0, 75, 75]
    assert report(selector) == (
        "mine.npy: 300 Gaussians\nSelected: teapot + plate #3 - teapot #1 + box & mine.npy, 225 Gaussians"
    )


@pytest.mark.parametrize(("words", "count"), [("teapot + plate - teapot #1", 300), ("instance 2 of teapot", 150)])
def test_the_edit_commands_words_select_the_same(nested_blobs, words, count):
    workspace = Workspace(nested_blobs)
    workspace.find(words)
    extracted = edit_run(nested_blobs, [f"extract {words}"]).model
    assert len(extracted) == count and torch.equal(workspace.selected_model().means, extracted.means)


def test_taking_away_from_nothing_or_taking_all_selects_nothing(blobs):
    selector = Selector(blobs)
    selector.find("teapot", TAKE_AWAY)
    assert selector.selected is None
    selector.find("teapot", ADD)
    selector.find("teapot", TAKE_AWAY)
    assert selector.selected is None and report(selector).endswith("Nothing is selected.")


def test_a_step_to_an_instance_or_a_parent_takes_the_last_questions_place(nested_blobs):
    selector = Selector(nested_blobs)
    selector.find("plate")
    selector.find("teapot", ADD)
    selector.step_to(object_question(next(thing for thing in selector.instances if thing.id == 0)))
    assert blobs_of(selector) == [150, 0, 0, 150]
    selector.step_to(object_question(selector.thing.parent))
    assert blobs_of(selector) == [150, 0, 150, 150] and selector.selected.name == "plate + table #4"


def test_the_threshold_applies_to_the_last_question_alone(blobs):
    selector = Selector(blobs)
    selector.find("plate")
    selector.find("teapot", ADD)
    before = selector.asked.answer.scores
    selector.set_threshold(0.2)
    assert (selector.asked.answer.scores > before).all() and selector.asked.earlier.rows.sum() == 150
    assert selector.selected.rows[:150].all() and selector.selected.rows[450:].all()


def test_sentences_are_understood_and_a_phrase_never_names_a_file(nested_blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("all.npy", np.ones(600, bool))
    selector = Selector(nested_blobs)
    selector.find("teapot nearest to the plate")
    assert [thing.name for thing in selector.instances] == ["teapot"] and selector.selected.rows.sum() == 150
    for text in ("teapot.png", "all.npy", "teapot + all.npy", "0@all.npy", "path.json:0@1,1"):
        with pytest.raises(UserError, match="names a file"):
            selector.find(text)
    for text, message in (("teapot facing the books", "not understood"), ("#77", "77")):
        with pytest.raises(UserError, match=message):
            selector.find(text)


@pytest.mark.parametrize("content", [npy(np.ones(599, bool)), npy(np.array([{}] * 600)), b"", b"no array"])
def test_a_file_that_does_not_fit_is_refused_by_its_name(blobs, content):
    with pytest.raises(UserError, match=r"'mine\.npy'"):
        file_question(Selector(blobs).index, "mine.npy", content)


def test_a_doubtful_match_says_what_it_looks_like(nested_blobs):
    selector = Selector(nested_blobs)
    plate = next(thing for thing in selector.objects if thing.id == 3)
    for confidence, is_doubtful in ((0.7, True), (0.95, False)):
        selector.select(NamedQuestion("asdfgh", Selection.of_objects(plate.model, [plate], confidence)))
        assert ("no such thing. What matched looks like: plate." in report(selector)) == is_doubtful


def test_a_phrase_that_fails_keeps_the_selection_and_a_long_one_is_shortened(nested_blobs):
    selector = Selector(nested_blobs)
    selector.find("teapot")
    assert not selector.find("giraffe") and report(selector).endswith("Selected: teapot, 300 Gaussians")
    with pytest.raises(UserError):
        selector.find("#77")
    assert blobs_of(selector) == [150, 150, 0, 0] and len(selector.instances) == 2
    selector.find(" + ".join(["plate"] * 30))
    assert blobs_of(selector) == [0, 0, 0, 150] and len(report(selector)) < 150


def test_taking_away_a_stray_piece_leaves_the_rest_of_its_thing(blobs, ring_cameras, device):
    objects = [("teapot", [0, 2, 3], 0.9), ("cactus", [1], 0.9)]
    means = blobs.model.means.clone()
    means[300:450] = means[:150]
    model = with_objects(replace(blobs.model, means=means), torch.arange(600) // 150, objects)
    selector, camera = Selector(replace(blobs, model=model.to(torch.device(device)))), ring_cameras(elevation=0.0)[0]
    selector.find("#0")
    assert selector.pick(camera, 14, 4, TAKE_AWAY) and blobs_of(selector) == [150, 0, 150, 0]
    assert selector.pick(camera, 7, 12, TAKE_AWAY) and selector.selected is None


def test_the_camera_turns_to_what_is_out_of_view_and_moves_for_what_is_hidden(nested_blobs, ring_cameras):
    stage, front = Stage(nested_blobs), ring_cameras(elevation=0.0)[0]
    red = Selector(nested_blobs).index.own(torch.arange(600) < 150)
    assert view_of(red, front, stage) is None
    eye, target = view_of(red, looking_at(np.array([9.0, 0, 0]), front.center.numpy(), stage.layout.up, front), stage)
    assert np.allclose(eye, front.center) and np.allclose(target, (0, -0.6, 0), atol=0.05)
    eye, _ = view_of(red, looking_at(target, np.array([0, 1.5, 0]), stage.layout.up, front), stage)
    assert np.linalg.norm(stage.layout.centers - eye, axis=1).min() == 0


def test_names_and_dismissals_are_undone_and_last_when_saved(nested_blobs, tmp_path):
    workspace = Workspace(nested_blobs)
    workspace.find("#3")
    workspace.edit("name", name="Gran's dish")
    workspace.find("#1")
    workspace.edit("dismiss")
    saved = Selector(open_run(workspace.save(tmp_path / "saved"), torch.device("cpu")))
    assert [thing.title for thing in saved.objects] == ["Gran's dish #3"]
    assert saved.find("gran's dish") and blobs_of(saved) == [0, 0, 0, 150]
    workspace.undo()
    assert sorted(thing.id for thing in workspace.selector.objects) == [1, 3]
