import numpy as np
from scipy.optimize import nnls

from apps.editing.fill.least_squares import non_negative_solution


def test_the_solution_is_scipys_for_columns_that_are_much_alike():
    random = np.random.default_rng(0)
    design = np.concatenate([random.random((300, 1)) + 0.05 * random.random((300, 80)), 0.003 * np.eye(80)])
    values = design @ random.normal(0.2, 1, 80)
    expected = nnls(design, values)[0]
    assert 0 < np.count_nonzero(expected) < 80
    assert np.allclose(non_negative_solution(design.T @ design, design.T @ values), expected, atol=1e-6)
