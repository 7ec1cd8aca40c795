"""Debug mode: kernels built with bounds checks and line information, a wait after each stage, poisoned scratch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_enabled = os.environ.get("FEATURE3DGS_DEBUG", "") not in ("", "0")


def is_enabled() -> bool:
    return _enabled


@contextmanager
def debug_mode(enabled: bool = True) -> Iterator[None]:
    global _enabled
    before, _enabled = _enabled, enabled or _enabled
    try:
        yield
    finally:
        _enabled = before


def poison(tensor: Tensor) -> Tensor:
    """All bits set: NaN in every float type, and -1 as an index."""
    tensor.view(-1).view(torch.uint8).fill_(0xFF)
    return tensor
