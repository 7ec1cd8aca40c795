"""The shipped weights on real objects: the tables in labels/, of default runs and model-labelled masks."""

from pathlib import Path

import pytest

from apps.evaluation.fitting.fit import SPREADS, fit, scores
from apps.evaluation.fitting.table import read_tables
from semantics.objects.weights import weights_of

SHIPPED = weights_of(None)
# mIoU, that of the small masks, and the fractions of the labelled and the absent phrases that match
SCORES = {
    "bonsai-1": (0.45, 0.42, 0.943, 0.1),
    "drjohnson-1": (0.36, 0.296, 0.933, 0.1),
    "fox-1": (0.561, 0.475, 1.0, 0.0),
    "garden-1": (0.586, 0.511, 0.9, 0.1),
    "lounge-1": (0.327, 0.275, 0.857, 0.15),
    "redkitchen-1": (0.543, 0.473, 0.962, 0.05),
    "train-1": (0.491, 0.383, 0.905, 0.0),
}
TOLERANCE = 0.005


@pytest.fixture(scope="module")
def tables():
    return read_tables(Path(__file__).parents[4] / "labels/tables")


def is_worse(tables, name, weights):
    changes = [found - kept for found, kept in zip(scores([tables[name]], weights).values(), SCORES[name], strict=True)]
    return min(*changes[:3], -changes[3]) < -TOLERANCE


@pytest.mark.parametrize("name", SCORES)
def test_the_answers_are_no_worse(tables, name):
    assert not is_worse(tables, name, SHIPPED), scores([tables[name]], SHIPPED)


@pytest.mark.parametrize(("score", "term"), [(score, term) for score, terms in SHIPPED.items() for term in terms])
def test_without_any_one_weight_some_scenes_answers_are_worse(tables, score, term):
    zeroed = SHIPPED | {score: SHIPPED[score] | {term: 0.0}}
    assert any(is_worse(tables, name, zeroed) for name in SCORES)


def test_fitting_without_garden_gives_the_shipped_weights(tables):
    fitted = fit([tables[name] for name in sorted(tables) if name != "garden-1"])
    assert fitted == {score: pytest.approx(terms, abs=0.02 * SPREADS[score]) for score, terms in SHIPPED.items()}
