"""Fitting to a run of one's own: three balls, whose labels are their own outlines."""

import json
from dataclasses import replace

import pytest
from PIL import Image

from apps.evaluation.fitting.fit import START, fit, scores
from apps.evaluation.fitting.scenes import cross_validate
from apps.evaluation.fitting.table import SUFFIX, read_tables
from apps.evaluation.fitting.tabulate import table_of
from semantics.blend import blend
from semantics.field import FeatureField
from semantics.objects.choice import choose, presence
from semantics.objects.weights import WEIGHTS_FILE, weights_of
from tests.made_objects import with_an_object_for_each_ball
from tests.still_life import THINGS
from utils.user_error import UserError


@pytest.fixture
def run(saved_run, still_life, device):
    return saved_run(model=with_an_object_for_each_ball(still_life()), device=device)


@pytest.fixture
def covers(run, rows_of):
    camera = run.cameras[0].camera
    return {thing: blend(run.model, rows_of(thing).to(run.model.means), camera).cpu() for thing in THINGS}


@pytest.fixture
def table(run, covers, tmp_path):
    (tmp_path / "labels/front").mkdir(parents=True)
    for thing, cover in covers.items():
        Image.fromarray((cover > 0.5).numpy()).save(tmp_path / f"labels/front/{thing}.png")
    (tmp_path / "labels/questions.yaml").write_text("absent: [cactus]")
    table_of(run, [tmp_path / "labels"], {}).write(tmp_path / f"tables/balls-1{SUFFIX}")
    return read_tables(tmp_path / "tables")["balls-1"]


def test_a_stored_table_gives_the_runs_answers_and_their_overlap_with_the_masks(run, table):
    asked, field = (table.terms, table.candidates >= 0), FeatureField.of(run)
    confidences = [field.find(phrase).confidence for phrase in (*sorted(THINGS), "cactus")]
    assert presence(*asked, weights_of(None)).sigmoid().tolist() == pytest.approx(confidences, abs=0.05)
    assert table.importances.tolist() == [1, 1, 1, 0]
    assert table.ious((choose(*asked, table.pairs, weights_of(None)) > 0).double())[:3].min() > 0.8


def test_the_fit_learns_a_teacher_whose_similarities_are_lower(table):
    for name in ("pooled", "crop_unless_large"):
        table.terms[name] -= table.terms[name].max() + 0.4
    assert scores([table], START)["labelled"] == 0
    found = scores([table], fit([[table]]))
    assert (found["labelled"], found["absent"]) == (1, 0) and found["masks"] > 0.8


def test_no_scene_is_scored_as_left_out_by_weights_that_saw_it(table, monkeypatch):
    tables, seen = {name: replace(table) for name in ("a-1", "a-2", "b-1", "c-1")}, []

    def note(given):
        seen.append([name for name, own in tables.items() if any(own is each for scene in given for each in scene)])
        return START

    monkeypatch.setattr("apps.evaluation.fitting.scenes.fit", note)
    _, report = cross_validate(tables, ["c"])
    assert seen == [["a-1", "a-2", "b-1"], ["b-1"], ["a-1", "a-2"]] and report.count("fitted without it") == 3
    for wrong in (["d"], ["a", "b", "c"]):
        with pytest.raises(UserError, match=r"the scenes are \[a,b,c\]"):
            cross_validate(tables, wrong)


def test_a_run_answers_by_the_weights_in_its_folder(run, table, command, tmp_path):
    command("fit", "tables=tables", f"output={run.folder}")
    weights = weights_of(run.folder)
    assert weights == fit([[table]]) != weights_of(None) and FeatureField.of(run).find("apple").matched
    weights["presence"]["bias"] = -1000
    (run.folder / WEIGHTS_FILE).write_text(json.dumps(weights))
    assert not FeatureField.of(run).find("apple").matched


@pytest.mark.parametrize(
    ("content", "problem"),
    [([], "must have exactly"), ({"claim": {"colour": 1}}, "must have exactly"), ("1", "not a finite number")],
)
def test_a_wrong_file_of_weights_is_refused(tmp_path, content, problem):
    if isinstance(content, str):
        content = {score: dict.fromkeys(terms, content) for score, terms in START.items()}
    (tmp_path / WEIGHTS_FILE).write_text(json.dumps(content))
    with pytest.raises(UserError, match=problem):
        weights_of(tmp_path)


def test_a_missing_or_damaged_table_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no"):
        read_tables(tmp_path)
    (tmp_path / f"room-1{SUFFIX}").write_text("cut short")
    with pytest.raises(UserError, match="room-1"):
        read_tables(tmp_path)
