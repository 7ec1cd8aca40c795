from dataclasses import replace
from itertools import combinations

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import feature3dgs
from semantics.field import FeatureField
from semantics.objects.instances import find_instances
from semantics.settings import SelectSettings
from tests.made_objects import with_objects
from utils.user_error import UserError

TEACHER = {"name": "synthetic"}


@pytest.fixture
def halves(saved_run, still_life, device):
    """The first ball is one apple in two objects, each with every other Gaussian."""
    model = still_life(False)
    superpoints = torch.cat([torch.arange(60) % 2, torch.arange(60, 180) // 60 + 1])
    objects = [("apple", [0], 0.9), ("apple", [1], 0.85), ("teapot", [2], 0.9), ("books", [3], 0.9)]
    model = with_objects(model, superpoints, [*objects, *[("table", [2, 3], 0.5)] * 3], things=[2, 3])
    model = replace(model, objects=replace(model.objects, areas=torch.tensor([0.03, 0.01, *[0.03] * 5])))
    return saved_run(model=model, device=device)


def test_instances_add_up_to_their_selection_even_with_superpoints_of_no_fragment(halves, device):
    catalog = FeatureField.of(halves).objects.catalog
    selected = torch.tensor([True, True, False, True], device=device)
    instances = find_instances(catalog, selected, catalog.ids[[0, 3]], SelectSettings())
    assert sorted(each.superpoints.nonzero()[:, 0].tolist() for each in instances) == [[0, 1], [3]]


def test_an_id_names_one_set_of_gaussians_also_in_another_process(halves):
    scene = feature3dgs.TrainedScene(halves)
    (apple,) = (match := scene.query("apple")).instances
    assert torch.equal(apple.rows, match.rows) and apple.rows.sum() == 60 and len(apple.children) == 2
    assert apple.id not in {each.id for each in scene.objects} and scene.query("books").instances[0].id == 3
    assert torch.equal(scene.select(f"object {apple.id}").rows, apple.rows)
    with pytest.raises(UserError, match=f"goes with the phrase that found it, as in 'chair #{apple.id}'"):
        feature3dgs.TrainedScene(halves).select(f"object {apple.id}")
    assert torch.equal(feature3dgs.TrainedScene(halves).select(f"apples #{apple.id}").rows, apple.rows)


def test_a_combination_keeps_its_whole_instances_and_its_least_confidence(halves):
    scene = feature3dgs.TrainedScene(halves)
    apple, books = scene.query("apple"), scene.query("books")
    both = scene.select("apple + books")
    assert both.instances == apple.instances + books.instances and (both - apple).instances == books.instances
    assert both.confidence == min(apple.confidence, books.confidence) and scene.select("apple - #0").instances == ()


class LargestTensor(TorchDispatchMode):
    most = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_sparse:
            self.most = max(self.most, result.numel())
        return result


def test_no_table_of_all_pairs_of_objects_is_made(still_life):
    """Each object has two of 100 superpoints, so it overlaps one in 25 of the others."""
    model, names = still_life(False).select(torch.arange(180).repeat(5)), ("apple", "books", "teapot", "plate")
    pairs = list(combinations(range(100), 2))[::5]
    objects = [(names[number % 4] if number else "donut", pair, 0.9) for number, pair in enumerate(pairs)]
    field = FeatureField(with_objects(model, torch.arange(900) % 100, objects), TEACHER)
    with LargestTensor() as watched:
        assert len(field.objects.catalog.parents) == len(objects)
        assert field.find("donut").instances[0].name == "donut"
    assert watched.most < len(objects) ** 2 / 5
