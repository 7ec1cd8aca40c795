import pytest
import torch

from semantics.objects.boxes import upright_box
from semantics.relations.shape import Shape
from semantics.relations.support import likely_supports
from semantics.settings import RelationSettings


def shape(low, high, count):
    steps = torch.rand(count, 3, generator=torch.Generator().manual_seed(count), dtype=torch.float64)
    points = torch.lerp(*torch.tensor([low, high], dtype=torch.float64), steps)
    return Shape(points, upright_box(points, torch.eye(3)[2]), torch.zeros(0, dtype=torch.int64))


@pytest.mark.parametrize(("wall_from", "hangs"), [(0.3, True), (-3.0, False)])
def test_a_thing_may_hang_on_a_wall_that_is_near_but_not_on_scraps_all_over_the_room(wall_from, hangs):
    thing, wall = shape((0, 0, 1), (0.3, 0.25, 1.3), 200), shape((-3, wall_from, 0), (3, 0.32, 2.5), 4000)
    assert list(likely_supports(thing, [], [], [wall], None, RelationSettings())) == [wall] * hangs


@pytest.mark.parametrize("is_on_table", [False, True])
def test_a_screen_on_a_table_that_has_no_mask_is_not_on_the_floor(is_on_table):
    screen, floor = shape((0, 0, 0.7), (0.6, 0.2, 1.2), 300), shape((-3, -3, 0), (3, 3, 0.01), 4000)
    table = shape((-0.5, -0.4, 0.69), (1, 0.5, 0.7), 1000) if is_on_table else None
    assert list(likely_supports(screen, [], [floor], [], table, RelationSettings())) == [floor] * (not is_on_table)
