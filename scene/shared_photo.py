"""A stored photo that several views are cut from, kept decoded as far as memory allows."""

from collections.abc import Callable, Hashable
from threading import Lock, RLock

import numpy as np
import psutil

MEMORY_FRACTION = 0.25  # of what is free when a capture is opened


class MemoryBudget:
    """The bytes that a capture's photos may still keep."""

    def __init__(self) -> None:
        self._bytes, self._lock = MEMORY_FRACTION * psutil.virtual_memory().available, Lock()

    def take(self, count: int) -> bool:
        with self._lock:
            fits = count <= self._bytes
            self._bytes -= count * fits
        return fits


class SharedPhoto:
    """Nothing is evicted: every view comes once a pass, so what is kept is as useful as anything else."""

    def __init__(self, width: int, height: int, budget: MemoryBudget) -> None:
        self.view_size = width, height  # which the photo is decoded for; other sizes are made from that
        self._budget, self._lock = budget, RLock()
        self._kept: dict[Hashable, list[np.ndarray]] = {}

    def get(self, key: Hashable, make: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
        """Thread-safe. The arrays must not be changed."""
        with self._lock:
            if key in self._kept:
                return self._kept[key]
            arrays = make()
            if self._budget.take(sum(array.nbytes for array in arrays)):
                self._kept[key] = arrays
            return arrays
