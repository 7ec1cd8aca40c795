"""Where the loop gets its photos and targets."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from rasterizer.resample import resample
from scene.capture import View
from training.plan import usable_memory
from training.view_cache import Ready, Stored, ViewCache

DEVICE_SHARE = 0.12  # of its memory, for each cache
HOST_BYTES = 3 * 2**29  # for each cache
MOST_WORKERS = 8


@dataclass(frozen=True)
class PhotoPixels:
    rgb: Tensor  # uint8 [H, W, 3]
    valid: Tensor | None  # bool [H, W]

    @property
    def nbytes(self) -> int:
        return self.rgb.nbytes + (0 if self.valid is None else self.valid.nbytes)

    def resized(self, height: int, width: int) -> "PhotoPixels":
        rgb = resample(self.rgb.float(), (height, width), "area").round().byte()
        if self.valid is None:
            return PhotoPixels(rgb, None)
        return PhotoPixels(rgb, resample(self.valid[..., None].float(), (height, width), "area")[..., 0] > 0.999)


class Supply:
    """Makes caches that share one pool of reading threads."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._workers = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS), thread_name_prefix="read")

    def cache(self, load: Callable[[View], Stored], prepare: Callable[[Stored], Ready]) -> ViewCache[Stored, Ready]:
        share = int(DEVICE_SHARE * usable_memory(self.device))
        limits = (share, HOST_BYTES) if self.device.type == "cuda" else (min(share, HOST_BYTES), 0)
        return ViewCache(load, prepare, self._workers, *limits)

    def photos(self, size_of: Callable[[int], int] | None = None) -> ViewCache[PhotoPixels, PhotoPixels]:
        """On the device, with each side changed by `size_of`."""

        def load(view: View) -> PhotoPixels:
            photo = view.load_photo()
            return PhotoPixels(photo.rgb.contiguous(), None if photo.valid is None else photo.valid.contiguous())

        def prepare(photo: PhotoPixels) -> PhotoPixels:
            moved = PhotoPixels(photo.rgb.to(self.device), None if photo.valid is None else photo.valid.to(self.device))
            return moved if size_of is None else moved.resized(*map(size_of, photo.rgb.shape[:2]))

        return self.cache(load, prepare)

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
