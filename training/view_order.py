"""Which view each step trains on."""

from functools import lru_cache

import numpy as np

from scene.capture import View


class ViewOrder:
    """Each pass takes every view once, in an order that depends on the seed and the pass alone."""

    def __init__(self, views: list[View], seed: int) -> None:
        self.views, self._seed = views, seed

    def __getitem__(self, step: int) -> View:
        """Steps count from 1."""
        number, place = divmod(step - 1, len(self.views))
        return self.views[_shuffled(len(self.views), self._seed, number)[place]]


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, number: int) -> list[int]:
    return np.random.default_rng([seed, number]).permutation(count).tolist()
