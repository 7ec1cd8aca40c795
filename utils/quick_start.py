"""Getting through a command's large imports sooner."""

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_READ_BYTES = 1 << 23


@contextmanager
def importing_torch(device: str) -> Iterator[None]:
    """For a command's first imports of PyTorch and of what needs it. `device` is the key's value.

    Modules hold no garbage, yet the collector would search them again and again, and once more at the exit. And the
    GPU's driver and context can start meanwhile, which takes up to seconds.
    """
    if "torch" in sys.modules:
        yield
        return
    if device != "cpu":
        threading.Thread(target=_start_driver, args=(device,), name="driver").start()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def read_ahead(path: Path) -> None:
    """Bring a file from a slow disk into the system's cache, on a thread. Errors are left to its real reader."""

    def read() -> None:
        with suppress(OSError), path.open("rb", buffering=0) as file:
            buffer = bytearray(_READ_BYTES)
            while file.readinto(buffer):
                pass

    threading.Thread(target=read, name="read_ahead", daemon=True).start()


def _start_driver(device: str) -> None:
    """Its errors are left to `pick_device`, which says what they mean."""
    with suppress(OSError, ValueError):
        driver, card, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
        if driver.cuInit(0) == 0 and "LOCAL_RANK" not in os.environ:  # torchrun's ranks choose their cards later
            index = int(device.partition(":")[2] or 0)
            if driver.cuDeviceGet(ctypes.byref(card), index) == 0:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), card)  # the one that PyTorch will use
