"""How well a size suits a noun. sizes.txt has the usual ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

STATURE_METRES = 1.5  # the usual height of a camera in someone's hand
_BLUR_METRES = np.array([0, 0.15, 0.05])  # are added to a length, a width and a height before they are compared
_STRICT_FACTOR = 1.36
_TOLERANCE = 1.5  # spreads


@dataclass(frozen=True)
class UsualSizes:
    """S sizes, which V nouns share."""

    metres: np.ndarray  # [S, 3]: length, width and height; only the longest side of what may lie any way up, and NaN
    spreads: np.ndarray  # [S]: of the logarithm
    of_noun: np.ndarray  # float32 [V, S], with a 1 for each noun that has a usual size

    @staticmethod
    @cache
    def of(words: Sequence[str]) -> UsualSizes:
        """For a tuple of nouns."""
        lines = Path(__file__).with_name("sizes.txt").read_text("utf-8").splitlines()
        rows = [line.split(": ") for line in lines if not line.startswith("#")]
        numbers, nouns = [[*map(float, row[0].split())] for row in rows], [{*row[1].split(", ")} for row in rows]
        of_noun = np.array([[word in own for own in nouns] for word in words], np.float32).reshape(-1, len(rows))
        metres = np.array([(row[:-1] + [np.nan] * 2)[:3] for row in numbers])
        return UsualSizes(metres, np.log([row[-1] for row in numbers]), of_noun)

    @property
    def is_upright(self) -> np.ndarray:
        """bool [S]: it has a width and a height."""
        return ~np.isnan(self.metres[:, 2])

    @property
    def is_strict(self) -> np.ndarray:
        """bool [S]: such things differ so little that two of them cannot have the size of one."""
        return self.is_upright & (self.spreads < np.log(_STRICT_FACTOR))

    def errors(self, sizes: np.ndarray) -> np.ndarray:
        """[3, K, S]: by how many spreads each length, width and height in [K, 3] is above the usual, or else NaN."""
        errors = np.log(sizes + _BLUR_METRES + 1e-3).T[:, :, None] - np.log(self.metres + _BLUR_METRES).T[:, None]
        longest = np.log(sizes.max(axis=1, keepdims=True) + 1e-3) - np.log(self.metres[:, 0])
        errors[0] = np.where(self.is_upright, errors[0], longest)
        return errors / self.spreads

    def height_errors(self, heights: np.ndarray) -> np.ndarray:
        """[K, S], likewise for heights [K] alone."""
        return self.errors(heights.clip(0)[:, None].repeat(3, axis=1))[2]


def closeness(errors: np.ndarray) -> np.ndarray:
    """In 0..1, and 1 for NaN."""
    return np.exp(-0.5 * np.fmax((errors / _TOLERANCE) ** 2, 0))


def excess(errors: np.ndarray) -> np.ndarray:
    """[K, S], from [3, K, S]: how much too large. Strays widen a thing, so its width is judged leniently."""
    return np.fmax(np.fmax(errors[0], errors[2]), np.fmax(errors[1] - 1, 0))


def misfit(errors: np.ndarray) -> np.ndarray:
    """Likewise, or how much too small: both too short and too low, since often only a front or a top was seen."""
    return np.maximum(excess(errors), -np.fmax(errors[0], errors[2]))
