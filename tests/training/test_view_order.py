from pathlib import Path

import numpy as np
import pytest

from scene.capture import View
from training.view_order import MOST_HERDED, ViewOrder


def taken(cameras, *, spread=True, seed=0):
    """The cameras' numbers in each of two passes."""
    views = [View(str(number), camera, False, Path()) for number, camera in enumerate(cameras)]
    order = ViewOrder(views, seed, 2 * len(views), 1, spread=spread)
    return np.array([int(order.take(step + 1).name) for step in range(2 * len(views))]).reshape(2, -1)


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize("count", [1, 2, 30, MOST_HERDED + 5])
def test_each_pass_takes_every_view_once_even_from_one_pose(ring_cameras, count, spread):
    for cameras in (ring_cameras(count), ring_cameras(1) * count):
        assert (np.sort(taken(cameras, spread=spread)) == np.arange(count)).all()


def test_the_order_follows_the_seed_and_the_pass(ring_cameras):
    first, again, other = (taken(ring_cameras(30), seed=seed) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any() and (first[0] != first[1]).any()


def test_every_few_steps_go_all_round_a_ring(ring_cameras):
    def mean_imbalance(spread):
        directions = np.exp(2j * np.pi * taken(ring_cameras(120), spread=spread).flatten() / 120)
        return np.abs(np.convolve(directions, np.ones(10), "valid")).mean()

    assert mean_imbalance(True) < 0.4 * mean_imbalance(False)
