"""The sizes at which the first steps see the photos. Small ones are cheap, and enough for the scene's large shapes."""

from bisect import bisect_left
from collections.abc import Sequence

RUNG_RATIO = 2**-0.5  # between the sides of two rungs
FEWEST_PIXELS = 100_000  # below this, a step is no quicker
FULL_SHARE_PIXELS = 1_200_000  # a larger rung gets fewer steps
SHARE_EXPONENT = 0.6
TOP_SHARE = 1.3  # of the full size, against another rung's

Ladder = tuple[tuple[int, float], ...]  # each coarse rung's last step, and its factor on the photos' sides


def make_ladder(pixels: float, iterations: int, coarse_steps: int | None) -> Ladder:
    """For photos of so many pixels each. Given `coarse_steps`, it ends there, and has a rung however small they are."""
    scales: list[float] = []
    while pixels * (scale := RUNG_RATIO ** (len(scales) + 1)) ** 2 >= FEWEST_PIXELS:
        scales.insert(0, round(scale, 4))
    if coarse_steps == 0 or (coarse_steps is None and not scales):
        return ()
    scales = scales or [0.5]
    *shares, top = (min(FULL_SHARE_PIXELS / (pixels * scale**2), 1) ** SHARE_EXPONENT for scale in (*scales, 1))
    steps = iterations * sum(shares) / (sum(shares) + TOP_SHARE * top) if coarse_steps is None else coarse_steps
    return tuple((round(steps * sum(shares[: rung + 1]) / sum(shares)), scale) for rung, scale in enumerate(scales))


def scale_at(ladder: Sequence[tuple[int, float]], step: int) -> float:
    rung = bisect_left(ladder, (step,))
    return ladder[rung][1] if rung < len(ladder) else 1.0


def scaled(side_px: int, scale: float) -> int:
    return max(int(side_px * scale + 0.5), 1)
