import torch

from teachers.models.sam_prompts import Prompts, unsettled


def test_extra_points_find_a_small_patch_that_the_grid_misses(device):
    embeddings = 0.05 * torch.randn(2, 8, 24, 32, generator=torch.Generator().manual_seed(0))
    embeddings[:, 0, :12] += 1  # a wall above a floor
    corners = torch.tensor([[7, 15], [23, 7]])  # x and y, in each photo
    for photo, (x, y) in zip(embeddings, corners, strict=True):
        photo[1, y : y + 2, x : x + 2] += 2

    def hits(prompts):
        offsets = prompts.points(embeddings.to(device)).cpu() * torch.tensor([32, 24]) - corners[:, None]
        return ((offsets >= 0) & (offsets < 2)).all(dim=2).any(dim=1).tolist()

    assert hits(Prompts(4)) == [False, False] and hits(Prompts(4, extra=2)) == [True, True]


def test_there_are_no_more_points_than_cells():
    points = Prompts(2, extra=99).points(torch.ones(1, 4, 3, 3))
    assert points.shape == (1, 9, 2) and ((points > 0) & (points < 1)).all()


def test_a_point_is_skipped_only_in_the_same_masks_as_a_tried_one():
    logits = torch.tensor([[[1.0, 1, 1, -1]], [[-1, -1, 1, -1]]])  # a table, a cup on it, and a gap
    x = torch.tensor([0.3] * 40 + [0.6] * 8 + [0.9] * 8)
    points, tried = torch.stack([x, 0 * x], dim=1), torch.tensor([[0.1, 0.0], [0.8, 0.0]])
    assert torch.equal(unsettled(points, tried, logits), points[40:])
    assert len(unsettled(points[:40], tried, logits)) == 0
    assert torch.equal(unsettled(points, tried, logits[:0]), points)
