"""Where the steps get their photos, their targets and whatever else a term loads for a view."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from scene.capture import View
from training.view_cache import Ready, Stored, ViewCache
from utils.device_memory import usable_memory

DEVICE_FRACTION = 0.12  # of its memory, for each cache
HOST_BYTES = 3 * 2**29  # for each cache
MOST_WORKERS = 8


class ViewLoader:
    """Makes caches that share one pool of reading threads."""

    def __init__(self, device: torch.device, upcoming: Callable[[], Iterable[View]]) -> None:
        self.device, self.upcoming = device, upcoming
        self._workers = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS), thread_name_prefix="read")
        room = int(DEVICE_FRACTION * usable_memory(device))
        self.room_bytes = room if device.type == "cuda" else min(room, HOST_BYTES)
        self._caches: WeakSet[ViewCache] = WeakSet()

    def cache(self, load: Callable[[View], Stored], prepare: Callable[[Stored], Ready]) -> ViewCache[Stored, Ready]:
        limits = self.room_bytes, HOST_BYTES if self.device.type == "cuda" else 0
        self._caches.add(cache := ViewCache(load, prepare, self._workers, *limits))
        return cache

    def tensors(self, load: Callable[[View], Tensor | dict[str, Tensor] | None]) -> Callable[[View], Any]:
        """`load`, cached and with its tensors on the device."""

        def moved(data: Any) -> Any:
            if isinstance(data, dict):
                return {name: moved(value) for name, value in data.items()}
            return data.to(self.device) if isinstance(data, Tensor) else data

        cache = self.cache(lambda view: {"data": load(view)}, moved)
        return lambda view: cache.get(view, self.upcoming())["data"]

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        for cache in self._caches:
            vars(cache).clear()
