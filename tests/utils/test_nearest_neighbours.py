import pytest
import torch

from utils.nearest_neighbours import neighbours


def test_neighbours_are_exact_among_repeated_points_and_over_several_tasks():
    generator = torch.Generator().manual_seed(0)
    among, of = torch.randn(100, 3, generator=generator).repeat(3, 1), torch.randn(20_000, 3, generator=generator)
    distances, rows = neighbours(among, of, [1, 7])
    expected = torch.cdist(of.double(), among.double()).topk(7, largest=False).values[:, [0, 6]]
    assert torch.allclose(distances.double(), expected, atol=1e-5)
    assert torch.allclose(distances, (among[rows] - of[:, None]).norm(dim=2), atol=1e-5)


@pytest.mark.parametrize(("count", "within", "found"), [(0, torch.inf, 0), (2, torch.inf, 2), (50_000, 0.5, 0)])
def test_missing_neighbours_are_infinitely_far(count, within, found):
    distances, _ = neighbours(torch.zeros(count, 2), torch.tensor([[1.0, 0]]), 3, within)
    assert distances.tolist() == [[1] * found + [torch.inf] * (3 - found)]


def test_points_that_are_not_finite_are_nobodys_nearest():
    points = torch.tensor([[torch.nan, 0], [0, 0], [1e30, -torch.inf], [2, 0]])
    distances, rows = neighbours(points, points, 2)
    assert rows[:, 0].tolist() == [0, 1, 2, 3] and distances[[1, 3], 1].tolist() == [2, 2]
