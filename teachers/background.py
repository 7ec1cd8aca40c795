"""An extraction that goes on beside its caller, in a thread and on a CUDA stream of its own.

A second process would import PyTorch again, and could only take turns with the first on the GPU. Kernels of two streams
fill each other's gaps. The teacher's go first, since training ends by waiting for it.
"""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import torch

from teachers.extraction import progress_bar

_POLL_SECONDS = 0.02


class BackgroundExtraction:
    """`batches` does the work, and yields how many more records it has written."""

    def __init__(self, batches: Generator[int, None, None], name: str, photos: int, device: torch.device) -> None:
        self._name, self._photos, self._written = name, photos, 0
        self._stream = torch.cuda.Stream(device, priority=-1) if device.type == "cuda" else None
        self._is_closed, self._thread = threading.Event(), ThreadPoolExecutor(1, thread_name_prefix="teacher")
        self._work = self._thread.submit(self._run, batches, device)

    def is_done(self) -> bool:
        """Raises the error that ended it, if one did."""
        if is_done := self._work.done():
            self._work.result()
        return is_done

    def wait_for_first(self) -> None:
        self._wait_until(lambda: self._written > 0)

    def wait(self, give_up: Callable[[], bool] = lambda: False) -> None:
        self._wait_until(give_up)

    def close(self) -> None:
        """Stop after the present batch. What is written stays in the cache."""
        self._is_closed.set()
        self._thread.shutdown()

    def _wait_until(self, is_enough: Callable[[], bool]) -> None:
        with progress_bar(self._name, self._photos, initial=self._written, delay=3, leave=False) as progress:
            while not (self.is_done() or is_enough()):
                wait([self._work], _POLL_SECONDS)
                progress.update(self._written - progress.n)

    def _run(self, batches: Generator[int, None, None], device: torch.device) -> None:
        if self._stream is not None:  # for this thread alone
            torch.cuda.set_device(device)
            torch.cuda.set_stream(self._stream)
        with closing(batches):
            for count in batches:
                self._written += count
                if self._is_closed.is_set():
                    break
