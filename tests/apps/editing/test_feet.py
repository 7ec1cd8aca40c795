import math
from dataclasses import replace

import pytest
import torch

from apps.editing.feet import find_feet
from semantics.field import FeatureField
from tests.semantics.things.room import TEACHER, room


@pytest.fixture
def furnished(ring_cameras, device):
    """The room with its things found, a chair's rows, the floor's, and those of the floor under each chair."""
    model, pieces = room()
    search = FeatureField(model, TEACHER, cameras=ring_cameras(12, radius=0.8, elevation=1.5)).objects
    chair = min((each for each in search.things if each.name == "chair"), key=lambda each: float(each.center[0]))
    under = [
        pieces["floor"] & ((model.means[:, :2] - torch.tensor([x, -0.8])).abs() < 0.17).all(dim=1) for x in (-0.8, -0.2)
    ]
    rows = chair.rows, pieces["floor"], *under
    return replace(model, objects=search.catalog.table).to(torch.device(device)), *(each.to(device) for each in rows)


def slimmed(model, rows):
    return replace(model, log_scales=model.log_scales.masked_fill(rows[:, None], math.log(0.004)))


def test_runners_go_with_their_chair_and_not_with_its_neighbour(furnished):
    model, chair, _, own, neighbours = furnished
    assert own.any() and find_feet(slimmed(model, own | neighbours), chair).equal(own)


def test_a_plain_floor_and_a_patterned_one_lose_nothing(furnished):
    model, chair, floor, *_ = furnished
    assert not find_feet(model, chair).any() and not find_feet(slimmed(model, floor), chair).any()


def test_what_is_no_furniture_has_no_feet(furnished):
    model, chair, _, own, _ = furnished
    assert not find_feet(slimmed(model, own), chair & (model.means[:, 2] > 0.6)).any()
