"""The table of marching cubes (Lorensen and Cline, 1987), worked out from the cube's sides.

Corner (x, y, z) is number 4x + 2y + z. A side is cut by its own corners alone, so neighbouring cubes agree.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor

Edge = tuple[int, int]  # its lower corner and its higher one

# Each side's corners, anticlockwise as seen from outside.
_SIDES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
_MOST_TRIANGLES = 5


@cache
def cube_cases() -> Tensor:
    """int64 [256, 5, 3, 2]: for the inside corners as bits, the edges that each triangle's vertices lie on, or -1."""
    cases = [[triangle for loop in _loops(inside) for triangle in _fan(loop)] for inside in range(256)]
    return torch.tensor([case + [[(-1, -1)] * 3] * (_MOST_TRIANGLES - len(case)) for case in cases])


def _loops(inside: int) -> Iterator[list[Edge]]:
    """On each side, a line leads from where its rim enters the inside to where it next leaves."""
    following: dict[Edge, Edge] = {}
    for side in _SIDES:
        crossings = [(a, b) for a, b in zip(side, side[1:] + side[:1], strict=True) if (inside >> a ^ inside >> b) & 1]
        for here, there in zip(crossings, crossings[1:] + crossings[:1], strict=True):
            if inside >> here[1] & 1:
                following[min(here), max(here)] = min(there), max(there)
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fan(loop: list[Edge]) -> list[list[Edge]]:
    """From a vertex whose diagonals lie in no side, where the next cube could have them too."""
    rotations = (loop[start:] + loop[:start] for start in range(len(loop)))
    loop = next(
        each for each in rotations if not any({*each[0], *far} <= {*side} for far in each[2:-1] for side in _SIDES)
    )
    return [[loop[0], *pair] for pair in pairwise(loop[1:])]
