"""Least squares with no negative unknown (Lawson and Hanson, 1974). Importing SciPy's would take a second."""

import numpy as np

_ROUNDING = 1e-12
_MOST_ROUNDS = 5  # for each unknown


def non_negative_solution(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The x >= 0 that minimises |Ax - b|, from a positive definite `gram`, A'A, and `moments`, A'b."""
    solution, is_free = np.zeros_like(moments), np.zeros(len(moments), bool)
    for _ in range(_MOST_ROUNDS * len(moments)):
        descents = np.where(is_free, 0, moments - gram @ solution)
        if not descents.max() > _ROUNDING * np.abs(moments).max():
            break
        is_free[descents.argmax()] = True
        while True:
            goal = np.zeros_like(solution)
            goal[is_free] = np.linalg.solve(gram[is_free][:, is_free], moments[is_free])
            if len(blocking := np.flatnonzero(goal < 0)) == 0:
                break
            fractions = solution[blocking] / (solution - goal)[blocking]
            solution += fractions.min() * (goal - solution)
            is_free[blocking[fractions.argmin()]] = False
        solution = goal
    return solution
