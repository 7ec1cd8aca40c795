import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from apps.evaluation.rooms.box_iou import box_ious
from apps.evaluation.rooms.detection import (
    LEFT_OUT,
    RIGHT,
    WRONG,
    match,
    scannet_average_precision,
    voc_average_precision,
)
from semantics.objects.boxes import Box


def box(center=(0, 0, 0), size=(1, 1, 1), degrees=(0, 0, 0)):
    rotation = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return Box(*(torch.tensor(part, dtype=torch.float64) for part in (center, size, rotation)))


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (box(), 1),
        (box(degrees=(0, 90, 0)), 1),
        (box(center=(0.5, 0, 0)), 1 / 3),
        (box(size=(0.5, 0.5, 0.5), degrees=(10, 20, 30)), 1 / 8),
        (box(degrees=(0, 0, 45)), 0.5**0.5),
        (box(size=(4, 0.5, 0.5)), 0.25 / 1.75),
        (box(center=(1, 0, 0)), 0),
        (box(size=(1, 1, 0)), 0),
    ],
)
def test_boxes_overlap_by_their_shared_volume(other, expected):
    assert box_ious([box(), other], [other, box()]).diagonal() == pytest.approx([expected] * 2, abs=1e-6)


def test_tilted_boxes_far_from_the_origin_agree_with_counted_points():
    one, other = box((5e6, 0, 0), (1, 2, 1), (20, 0, 30)), box((5e6 + 0.3, 0.2, 0), (2, 1, 0.7), (0, 25, -10))
    points = one.center + 4 * torch.rand(400_000, 3, dtype=torch.float64) - 2
    a, b = ((((points - each.center) @ each.rotation).abs() < each.size / 2).all(dim=1) for each in (one, other))
    assert box_ious([one], [other])[0, 0] == pytest.approx(float((a & b).sum() / (a | b).sum()), abs=0.01)


def test_a_label_is_found_once_and_a_second_find_is_never_excused():
    ious = np.array([[0.3, 0.9], [0.6, 0], [0, 0.5], [0, 0], [0.1, 0]])
    verdicts = match(ious, 0.25, np.array([True, False]), np.array([False, True, False, True, False]))
    assert verdicts.tolist() == [RIGHT, WRONG, LEFT_OUT, LEFT_OUT, WRONG]


def test_average_precisions_follow_their_definitions():
    verdicts = np.array([WRONG, RIGHT, LEFT_OUT, RIGHT, WRONG])
    assert voc_average_precision(verdicts, 4) == pytest.approx(2 / 3 * 2 / 4)
    assert scannet_average_precision(verdicts, 4) == pytest.approx((0 + 1 / 2) / 2 / 4 + (1 / 2 + 2 / 3) / 2 / 4)
    for average in (voc_average_precision, scannet_average_precision):
        assert average(np.array([RIGHT, RIGHT, WRONG]), 2) == 1 and average(np.array([], int), 2) == 0
