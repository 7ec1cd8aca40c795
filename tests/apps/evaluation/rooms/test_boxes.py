import json
from types import SimpleNamespace

import pytest
import torch

from apps.evaluation.describe import describe
from apps.evaluation.report import evaluate
from apps.evaluation.rooms.box_file import read_boxes
from apps.evaluation.rooms.box_scores import score_names, score_things
from apps.evaluation.rooms.relation_scores import read_relations
from apps.evaluation.settings import EvaluateSettings
from tests.apps.evaluation.drawn import frame_text, square
from tests.apps.evaluation.rooms.conftest import ORIGIN
from utils.user_error import UserError


def entry(name, x, **more):
    return {"id": f"{name}_{x}", "name": name, "center": [ORIGIN[0] + x, *ORIGIN[1:]], "size": [0.4] * 3} | more


def write_boxes(folder, boxes, **more):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "boxes.json").write_text(json.dumps({"up": [0, -1, 0], "x_axis": [1, 0, 0], "boxes": boxes} | more))
    return folder / "boxes.json"


def things_at(tmp_path, *places):
    boxes = read_boxes(write_boxes(tmp_path / "found", [entry("it", x) for x in places])).boxes
    return [SimpleNamespace(box=each.box, title=each.id) for each in boxes]


def test_a_room_is_scored_by_name_with_no_phrase_by_its_walls_and_by_its_questions(run, tmp_path):
    folder = tmp_path / "labels/rooms/gone"
    write_boxes(folder, [entry("Apple", -1, furniture=True), entry("teapot", 0, yaw=1.57), entry("books", 5)])
    (folder / "structure").mkdir()
    (folder / "structure/front.json").write_text(frame_text([("wall", [[0, 0], [95, 0], [95, 31], [0, 31]])]))
    (folder / "structure/far.json").write_text(frame_text([("floor", square(90, 5, 3))], "far.jpg"))
    (folder / "questions.yaml").write_text("counts: {teapot: 1, apple: 2}")
    (folder / "relations.yaml").write_text(
        """questions:
        - {text: the apple nearest to the teapot, answer: [Apple_-1]}
        - {text: the teapot nearest to the apple, answer: [], optional: [teapot_0], view: front.jpg}
        - {text: the apple nearest to the books, answer: [Apple_-1, teapot_0]}
        - {text: the apple on the giraffe, answer: []}"""
    )
    result = evaluate(run, EvaluateSettings(labels=str(tmp_path / "labels")))
    for score in ("recall_25", "precision_25", "ap_25", "recall_50"):
        assert (result[f"box_{score}"], result[f"furniture_{score}"]) == pytest.approx((2 / 3, 1))
    assert (result["things_held"], result["things_per_box"], result["things_twice"]) == pytest.approx((2 / 3, 1, 0))
    assert 0.25 < result["furniture_on_structure"] < 0.4  # half of the nearer view's pixels, and none of the other's
    assert [row["right"] for row in result["relations"]] == [True, True, False, False]
    assert result["counts_exact"] == 0.5 and json.dumps(result)
    assert "3 boxes, by name, at an IoU of 0.25: 67% found, 67% of the instances right" in describe(result)


def test_other_names_and_kinds_that_are_not_all_boxed_are_neither_right_nor_wrong(tmp_path):
    boxes = [entry("chair", 0), entry("armchair", 1, other_names=["chair"]), entry("door", 2)]
    room = read_boxes(write_boxes(tmp_path, boxes, not_all_boxed=["door"]))
    found = {"chair": things_at(tmp_path, 1, 9, 0), "armchair": [], "door": things_at(tmp_path, 9, 2, 2.3)}
    result = score_names(room, found)
    assert [(row["right"], row["instances"]) for row in result["names"]] == [(1, 2), (0, 0), (1, 2)]
    assert (result["box_recall_25"], result["box_ap_25"]) == pytest.approx((2 / 3, (0.5 + 0 + 1) / 3))


def test_a_thing_is_listed_for_one_box_and_a_box_may_be_listed_twice(tmp_path):
    room = read_boxes(write_boxes(tmp_path, [entry("chair", 0), entry("table", 0.1), entry("mug", 3)]))
    result = score_things(room, things_at(tmp_path, 0, 3, 3.1, 7))
    assert [result[f"things_{key}"] for key in ("held", "twice", "per_box")] == pytest.approx([2 / 3, 1 / 3, 4 / 3])


def test_yaw_turns_from_the_x_axis_about_up(tmp_path):
    (labelled,) = read_boxes(write_boxes(tmp_path, [entry("sofa", 0, yaw=torch.pi / 2)], up=[0, 0, 2])).boxes
    assert labelled.box.rotation.T.flatten().tolist() == pytest.approx([0, 1, 0, -1, 0, 0, 0, 0, 1])


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "no boxes"),
        ([{"name": "mug"}], "in box 1, it has no 'center'"),
        ([entry("mug", 0, size=[1, 0, 1])], "lengths above 0"),
        ([entry("mug", 0, yaw=90)], "not in radians"),
        ([entry("mug", 0, other_names="cup")], "not a list"),
        ([entry("mug", 0), entry("mug", 0)], "in box 2, the id 'mug_0' is used again"),
    ],
)
def test_a_wrong_box_is_named(tmp_path, boxes, message):
    with pytest.raises(UserError, match=message):
        read_boxes(write_boxes(tmp_path, boxes))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("{text: a}", "needs a text and an answer"),
        ("{text: a, answer: b}", "answer: 'b'"),
        ("{text: a, answer: [b]}", "'b', which"),
    ],
)
def test_a_wrong_question_is_named(tmp_path, question, message):
    (tmp_path / "relations.yaml").write_text(f"questions: [{question}]")
    with pytest.raises(UserError, match=message):
        read_relations(tmp_path / "relations.yaml", read_boxes(write_boxes(tmp_path, [entry("mug", 0)])))
