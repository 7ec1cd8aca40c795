"""Which view each step trains on."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from scene.capture import View

MOST_HERDED = 512  # views at a time; the work grows with their square
UNIT = 4096  # poses are rounded to whole numbers, so that every machine finds the same order


class ViewOrder:
    """Each pass takes every view once, in an order that depends on the poses, the seed and the pass alone.

    With `spread`, any stretch of steps covers the poses evenly. What single views pull in their own favour then cancels
    within Adam's momentum, and each round of densification judges by all of the scene.
    """

    def __init__(self, views: list[View], seed: int, last_step: int, ranks: int, *, spread: bool) -> None:
        self._views, self._last_step, self._ranks = views, last_step, ranks
        self._order_of = lru_cache(4)(partial(_pass_order, len(views), _poses(views) if spread else None, seed))
        self._taken = 0

    def take(self, step: int) -> View:
        """Steps count from 1."""
        self._taken = step
        return self._view(step)

    def upcoming(self) -> Iterator[View]:
        """Those that this rank is likely to take next."""
        yield from map(self._view, range(self._taken + self._ranks, self._last_step + 1, self._ranks))

    def _view(self, step: int) -> View:
        number, place = divmod(step - 1, len(self._views))
        return self._views[self._order_of(number)[place]]


def _pass_order(count: int, poses: np.ndarray | None, seed: int, number: int) -> list[int]:
    shuffled = np.random.default_rng([seed, number]).permutation(count)
    if poses is None:
        return shuffled.tolist()
    parts = np.array_split(shuffled, -(-count // MOST_HERDED))
    return np.concatenate([part[_herded(poses[part])] for part in parts]).tolist()


def _poses(views: list[View]) -> np.ndarray:
    """int64 [M, 6]: each camera's centre, in the root mean square of their spread, and the way that it faces."""
    matrices = np.stack([view.camera.world_to_camera.numpy() for view in views])
    centers = -(matrices[:, :3, :3] * matrices[:, :3, 3:]).sum(axis=1)
    centers -= centers.mean(axis=0)
    radius = np.sqrt(np.square(centers).sum(axis=1).mean())
    return np.rint(UNIT * np.hstack([centers / max(radius, 1e-9), matrices[:, 2, :3]])).astype(np.int64)


def _herded(points: np.ndarray) -> list[int]:
    """Kernel herding from the first row: each next one leaves those so far nearest to all rows, in energy distance."""
    products, count = points @ points.T, len(points)
    distances = np.sqrt(products.diagonal() + products.diagonal()[:, None] - 2 * products).astype(np.int64)
    means = distances.sum(axis=0) // count
    kernel = means - distances
    costs, order = means.copy(), [0]
    np.fill_diagonal(kernel, 2**60)  # so that no row comes twice
    while len(order) < count:
        costs += kernel[order[-1]]
        order.append(int(costs.argmin()))
    return order
