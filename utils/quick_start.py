"""Getting through a command's large imports sooner."""

import ctypes
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def importing_torch(device: str) -> Iterator[None]:
    """For a command's first imports of PyTorch and of what needs it. `device` is the key's value.

    Modules hold no garbage, yet the collector would search them again and again, and once more at the exit. And the
    GPU's driver can start meanwhile, which takes up to seconds.
    """
    if "torch" in sys.modules:
        yield
        return
    if device != "cpu":
        threading.Thread(target=_start_driver, name="driver").start()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _start_driver() -> None:
    with suppress(OSError):  # there is none; `pick_device` says what that means
        ctypes.CDLL("libcuda.so.1").cuInit(0)
