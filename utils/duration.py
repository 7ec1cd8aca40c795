"""Estimated times, in words."""

import torch

_THREADS_EXPONENT = 0.9  # of the threads' number, in their speed: parts of every task are serial or wait for memory


def speedup(threads: int) -> float:
    return float(threads**_THREADS_EXPONENT)


def on_this_cpu(core_seconds: float) -> str:
    """With PyTorch's threads."""
    return spoken(core_seconds / speedup(torch.get_num_threads()))


def spoken(seconds: float) -> str:
    """To one figure, which is all that is known."""
    count, unit = (seconds, "s") if seconds < 55 else (seconds / 60, "min") if seconds < 6000 else (seconds / 3600, "h")
    return f"{max(float(f'{count:.1g}'), 1):,.0f} {unit}"
