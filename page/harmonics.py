"""The harmonics above degree 0, which are most of a page: as many, and as finely, as there is room for."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from page.arrays import pack

# Brightness and two colour differences, as rows. Highlights are mostly white, so the last two round to zero.
COLOR_AXES = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
STEPS = (1 / 48, 1 / 32, 1 / 24, 1 / 16, 1 / 12, 1 / 8)


@dataclass(frozen=True)
class PackedHarmonics:
    degree: int
    step: float
    text: str  # [3 (K - 1), N] bytes; 128 stands for zero


def degree_of(sh: Tensor) -> int:
    return math.isqrt(sh.shape[1]) - 1


def pack_harmonics(sh: Tensor, room_bytes: float, degree: int | None = None) -> PackedHarmonics:
    """The best of [N, K, 3] whose text fits, or else the smallest. Steps widen first, and then degrees go.

    A `degree` that is given is kept.
    """
    top = degree_of(sh) if degree is None else min(degree, degree_of(sh))
    for tried in range(top, 0, -1):
        rows = (sh[:, 1 : (tried + 1) ** 2] @ COLOR_AXES.T).flatten(1).T.contiguous()
        packed = _packed(rows, tried, STEPS[-1])
        if len(packed.text) <= room_bytes:
            finer = (_packed(rows, tried, step) for step in STEPS[:-1])
            return next((each for each in finer if len(each.text) <= room_bytes), packed)
        if degree is not None:
            return packed
    return PackedHarmonics(0, 0.0, "")


def _packed(rows: Tensor, degree: int, step: float) -> PackedHarmonics:
    return PackedHarmonics(degree, step, pack((rows / step).round_().clamp_(-128, 127).add_(128).byte().numpy()))
