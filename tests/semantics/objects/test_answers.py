from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import feature3dgs
from teachers.pictures import embed_picture
from tests.made_objects import with_an_object_for_each_ball
from tests.semantics.objects.conftest import KINDS, PLACES, on_table, prop_at
from tests.teachers.conftest import cache, tiny_models  # noqa: F401 (fixtures)
from utils.user_error import UserError


def found(match):
    return sorted(map(prop_at, match.instances))


def pixel_of(scene, view, thing):
    camera = scene.cameras[view]
    x, y, z = camera.world_to_camera[:3, :3].double() @ thing.center.cpu() + camera.world_to_camera[:3, 3]
    return int(camera.fx * x / z + camera.cx), int(camera.fy * y / z + camera.cy)


@pytest.mark.parametrize("phrase", ["apple", "coffee mug", "donut", "plate", "books"])
def test_counts_are_exact_and_each_centre_lies_in_its_object(scene, phrase):
    match = scene.query(phrase)
    assert match.confidence > 0.5 and found(match) == sorted((phrase, place) for place in PLACES[phrase])
    for thing in match.instances:
        own = replace(KINDS[phrase], place=prop_at(thing)[1]).to_own_frame(on_table(thing.center)[:, None])[:, 0]
        low, high = KINDS[phrase].bounds
        assert thing.name == phrase and (low < own).all() and (own < high).all()
    assert torch.stack([thing.rows for thing in match.instances]).sum(dim=0).max() == 1


def test_boxes_are_upright_and_turned_to_fit(scene):
    box = scene.query("books").instances[0].box
    along, _, up = map(on_table, box.rotation.T)
    assert up == pytest.approx([0, 0, 1], abs=0.01) and float(box.rotation.det()) == pytest.approx(1)
    assert np.degrees(np.arctan2(along[1], along[0])) % 180 == pytest.approx(75, abs=12)
    assert box.size.tolist() == pytest.approx([0.64, 0.46, 0.27], abs=0.12)
    assert on_table(box.center) == pytest.approx([-0.9, 0.02, 0.135], abs=0.08)


@pytest.mark.parametrize("phrase", ["giraffe", "bicycle", "teapot"])
def test_an_absent_thing_does_not_match_at_any_threshold(scene, phrase):
    for threshold in (0.1, 0.7):
        match = scene.query(phrase, threshold)
        assert not match.matched and match.confidence < 0.2 and match.instances == () and match.center is None


def test_a_pick_gives_one_of_three_apples_and_a_click_all_of_them(scene):
    apples = scene.query("apple").instances
    for apple in apples:
        x, y = pixel_of(scene, "view_004.png", apple)
        assert scene.pick("view_004.png", x, y) == apple
    clicked = scene.click("view_004.png", x, y).rows
    assert all(clicked[apple.rows].any() for apple in apples)


def test_on_top_of_keeps_what_lies_on_the_other(scene):
    donut = [("donut", PLACES["donut"][0])]
    assert found(scene.query("donut", on_top_of="plate")) == found(scene.query("the donut on the plate")) == donut
    assert len(scene.query("apple on the table").instances) == 3
    for sentence in ("apple on the plate", "plate on top of the donut", "coffee mug on books"):
        match = scene.query(sentence)
        assert not match.matched and match.confidence < 0.5, sentence


def test_nearest_to_takes_a_phrase_an_object_a_match_or_a_point(scene):
    donut, wanted = scene.query("donut"), [("apple", PLACES["apple"][0])]
    for place in ("donut", donut, donut.instances[0], donut.center, tuple(donut.center.tolist())):
        assert found(scene.query("apple", nearest_to=place)) == wanted
    match = scene.query("the coffee mug closest to the books")
    assert found(match) == [("coffee mug", PLACES["coffee mug"][1])]
    assert torch.equal(match.rows, match.instances[0].rows)


def test_a_thing_is_not_nearest_to_itself(scene):
    (first,) = scene.query("apple nearest to the donut").instances
    assert found(scene.query("apple", nearest_to=first)) == [("apple", PLACES["apple"][1])]


@pytest.mark.parametrize(
    ("phrase", "places", "message"),
    [
        ("apple facing the books", {}, "'facing' in .* is not understood"),
        ("apple on the giraffe", {}, "nothing matched 'giraffe'"),
        ("apple near the donut", {"nearest_to": "books"}, "give only one of them"),
        ("apple", {"nearest_to": (1, 2)}, "give a phrase, an object, a match or a point"),
        (torch.ones(5), {}, "give one of 64 channels"),
        (torch.zeros(64), {}, "zero or not finite"),
        (Image.new("RGB", (8, 8)), {}, "a picture needs a run with teacher=regions"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(scene, phrase, places, message):
    with pytest.raises(UserError, match=message):
        scene.query(phrase, **places)


def test_an_embedding_of_any_length_gives_its_phrases_answer(scene):
    by_phrase, embedding = scene.query("apple"), scene.embed("apple")
    for given in (embedding, 3 * embedding.cpu().double().numpy()[None]):
        match = scene.query(given)
        assert torch.equal(match.rows, by_phrase.rows) and match.instances == by_phrase.instances


def test_a_picture_finds_the_object_whose_crop_it_resembles(
    saved_run,
    still_life,
    rows_of,
    tiny_models,  # noqa: F811
    tmp_path,
    device,
):
    teacher, model = (
        {"name": "regions", "model": tiny_models["siglip"]},
        with_an_object_for_each_ball(still_life(False)),
    )
    crops = torch.stack([embed_picture(teacher, Image.new("RGB", (32, 32), name)) for name in ("red", "lime", "blue")])
    model = replace(
        model, features=model.features[:, :16], objects=replace(model.objects, pooled=crops.clone(), crops=crops)
    )
    scene = feature3dgs.load(saved_run(teacher, model=model).folder, device=device)
    (picture := Image.new("RGB", (50, 40), (5, 250, 5))).save(tmp_path / "thing.png")
    for given in (picture, np.array(picture), str(tmp_path / "thing.png")):
        assert torch.equal(scene.query(given).rows.cpu(), rows_of("teapot"))


def test_a_run_without_objects_still_answers_and_says_how_to_add_them(saved_run, rows_of):
    scene = feature3dgs.load(saved_run().folder, device="cpu")
    match = scene.query("apple")
    assert torch.equal(match.rows, rows_of("apple")) and match.confidence is None and match.instances == ()
    needs = (
        lambda: scene.objects,
        lambda: scene.pick("front", 18, 32),
        lambda: scene.query("apple", on_top_of="books"),
    )
    for need in needs:
        with pytest.raises(UserError, match=r"this run has none.*init=RUN teacher=regions"):
            need()


def test_each_thing_is_listed_once_and_the_table_is_no_structure(scene):
    props = [thing for thing in scene.things if thing.name != "table"]
    assert sorted(map(prop_at, props)) == sorted((phrase, place) for phrase in PLACES for place in PLACES[phrase])
    assert len(scene.things) == len(props) + 1
