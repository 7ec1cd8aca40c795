"""The shipped weights on real objects: the tables in labels/, of default runs and model-labelled masks and boxes."""

from pathlib import Path

import pytest

from apps.evaluation.fitting.fit import fit, scores
from apps.evaluation.fitting.scenes import by_scene, thing_weights
from apps.evaluation.fitting.table import read_tables
from semantics.objects.weights import weights_of
from semantics.things.weights import shipped_weights

SHIPPED = weights_of(None)
LEAST_IOUS = {
    "masks": dict(bonsai=0.5, fox=0.69, garden=0.73, redkitchen=0.67, train=0.63),
    "boxes": dict(drjohnson=0.64, lounge=0.53, redkitchen=0.48),
}


@pytest.fixture(scope="module")
def tables():
    return read_tables(Path(__file__).parents[4] / "labels/tables")


@pytest.fixture
def scenes(tables):
    return by_scene(tables)


@pytest.mark.parametrize(("kind", "scene"), [(kind, scene) for kind, least in LEAST_IOUS.items() for scene in least])
def test_the_answers_are_no_worse(scenes, kind, scene):
    assert scores(scenes[scene], SHIPPED)[kind] > LEAST_IOUS[kind][scene]


def test_few_absent_things_match_and_most_labelled_ones(scenes):
    found = scores([table for tables in scenes.values() for table in tables], SHIPPED)
    assert found["absent"] < 0.05 and found["labelled"] > 0.88


def test_fitting_without_garden_gives_the_shipped_weights(scenes):
    fitted = fit([tables for scene, tables in scenes.items() if scene != "garden"])
    assert fitted == {score: pytest.approx(terms, abs=0.1) for score, terms in SHIPPED.items()}


def test_the_rooms_tables_give_the_shipped_weights_of_the_things(tables):
    shipped = {model: pytest.approx(terms, abs=0.02) for model, terms in shipped_weights().items()}
    assert thing_weights(tables, ["garden"]) == shipped
