"""The harmonics above degree 0, which are most of a page: as many, and as finely, as there is room for."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.export.page.arrays import pack

# Brightness and two colour differences, as rows. Highlights are mostly white, so the last two round to zero.
COLOR_AXES = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
# Rounding errors average out over a pixel's splats, so up to here a wider step costs less than a degree does.
STEPS = tuple(1 / count for count in (48, 32, 24, 16, 12, 8, 6, 4, 3))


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
        rows = (sh[:, 1 : (tried + 1) ** 2] @ COLOR_AXES.T.to(sh)).flatten(1).T.contiguous()
        packed = cache(partial(_packed, rows, tried))
        if degree is not None or len(packed(STEPS[-1]).text) <= room_bytes:
            return _finest_within(room_bytes, packed)
    return PackedHarmonics(0, 0.0, "")


def _finest_within(room_bytes: float, packed: Callable[[float], PackedHarmonics]) -> PackedHarmonics:
    return packed(STEPS[bisect_left(STEPS[:-1], True, key=lambda step: len(packed(step).text) <= room_bytes)])


def _packed(rows: Tensor, degree: int, step: float) -> PackedHarmonics:
    return PackedHarmonics(degree, step, pack((rows / step).round_().clamp_(-128, 127).add_(128).byte().cpu().numpy()))
