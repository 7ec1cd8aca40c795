from dataclasses import replace

import pytest
import torch

import feature3dgs
from apps.asking.given_words import vocabulary_words
from apps.asking.views import index_of
from apps.editing.step_words import EditStep, read_step
from apps.evaluation.rooms.box_file import plain_name
from apps.evaluation.verdicts import Verdicts
from apps.export.page.answers import find_answers
from semantics.grammar import parse
from semantics.select import embed_together
from tests.made_objects import with_an_object_for_each_ball
from utils.user_error import UserError


@pytest.fixture
def folder(saved_run, still_life):
    return saved_run(model=with_an_object_for_each_ball(still_life())).folder


def names_of(scene):
    return {thing.id: thing.name for thing in scene.things}


@pytest.mark.parametrize(
    "text", ["name object 1 as Bob's mug", "Rename object 1 to Bob's mug", 'name object 1 AS "Bob\'s mug"']
)
def test_a_name_is_read_as_it_was_typed(text):
    assert read_step(text) == EditStep("name", "object 1", name="Bob's mug")


@pytest.mark.parametrize("name", ["the kids'", 'pipe 12"', '"A" team'])
def test_only_quotes_about_a_whole_name_are_dropped(name):
    assert read_step(f"name object 1 as {name}").name == read_step(f"name object 1 as \u201c{name}\u201d").name == name


def test_what_was_dismissed_or_renamed_is_not_said_to_be_there(folder):
    scene = feature3dgs.load(folder, device="cpu").dismiss("apple").name("teapot", "donut")
    assert [scene.query(each).confidence > 0.5 for each in ("apple", "teapot", "books")] == [False, False, True]


def test_a_name_that_ends_in_its_kind_still_answers_to_that(folder):
    scene = feature3dgs.load(folder, device="cpu").name("teapot", "Bob's teapot").name("apple", "apple corer")
    assert [each.name for each in scene.query("teapots").instances] == ["Bob's teapot"]
    assert not scene.query("apple").matched


def test_an_accent_is_the_same_however_it_was_typed(folder):
    spellings = "caf\u00e9", "cafe\u0301"
    for given, asked in spellings, spellings[::-1]:
        assert feature3dgs.load(folder, device="cpu").name("teapot", given).query(asked).instances[0].id == 1
    assert vocabulary_words(spellings) == [plain_name(spellings[1])] == [spellings[0]]


@pytest.mark.parametrize(
    "name", ["cart on wheels", "left cup", "Tom\u2019s cup in the corner", "\u0645\u06cc\u200c\u0632"]
)
def test_a_name_stays_whole_within_a_question(folder, name):
    scene = feature3dgs.load(folder, device="cpu").name("teapot", name)
    for text in (f"where is the {name}?", f"{name} #1", f"the largest {name}", f"{name} nearest to the apple"):
        assert [each.id for each in scene.query(text).instances] == [1]
    assert scene.query(f"apple nearest to the {name}").matched


def test_a_name_from_masks_may_hold_a_sign_or_be_asked_with_underscores(saved_run, still_life):
    model = with_an_object_for_each_ball(still_life())
    model = replace(model, objects=replace(model.objects, names={0: "Salt & pepper", 1: "tea kettle"}))
    scene = feature3dgs.load(saved_run(model=model).folder, device="cpu")
    assert [each.id for each in scene.query("salt & pepper + tea_kettle").instances] == [0, 1]


def test_without_a_text_encoder_names_are_searched_and_other_phrases_count_as_not_found(folder):
    run = replace(feature3dgs.load(folder, device="cpu").name("teapot", "kettle")._run, teacher={"name": "dinov2"})
    index, notes = index_of(run), []
    embed_together(index, [parse("kettle"), parse("mug")])
    assert [Verdicts(index, 0.7, notes).select(each).matched for each in ("kettle", "mug")] == [True, False]
    assert "one of its names (kettle)" in notes[0]
    answers = find_answers(run, [])
    assert answers.missing is None and [word["text"] for word in answers.words] == ["kettle"]


def test_corrections_last_and_change_no_gaussian(folder, command, capsys):
    steps = 'edit=["name object 0 + object 1 as plate","dismiss object 2"]'
    command("edit", f"run={folder}", steps, "output=corrected", "device=cpu")
    before, after = (feature3dgs.load(each, device="cpu") for each in (folder, "corrected"))
    assert names_of(after) == {3: "plate"} and "It is now plate #3." in capsys.readouterr().out
    assert torch.equal(after.positions, before.positions)
    assert torch.equal(after.query("the plate").rows, after.select(before.things[:2]).rows)
    assert names_of(after.edit("move plate by [0.1,0,0]", fill=False, clean=False)) == {3: "plate"}


def test_a_correction_gives_a_new_scene(folder):
    scene = feature3dgs.load(folder, device="cpu")
    corrected = scene.name("teapot", "donut").dismiss(scene.things[0]).name("books", "the Floors")
    assert names_of(corrected) == {1: "donut"} and [each.name for each in corrected.structure] == ["floor"]
    assert names_of(scene) == {0: "apple", 1: "teapot", 2: "books"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (" ", "the name is empty"),
        (None, "give a string"),
        ("object 3", "would not read"),
        ("salt + pepper", "would not read"),
        ("mug.jpg", "would not read"),
        ("x" * 101, "at most 100"),
    ],
)
def test_a_name_that_could_not_be_asked_for_is_refused(folder, name, message):
    with pytest.raises(UserError, match=message):
        feature3dgs.load(folder, device="cpu").name("teapot", name)
