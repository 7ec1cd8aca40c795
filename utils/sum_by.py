"""Sums by group, with the same result on every run, on a GPU too."""

import torch
from torch import Tensor

_FIXED_POINT = 2.0**24
VALUES_AT_ONCE = 2**24  # as integers, they take twice their memory


def sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """[count, E] sums of values [M, E] of about unit size. They are added as integers, whose order does not matter."""
    sums = values.new_zeros((count, values.shape[1]), dtype=torch.int64)
    rows = max(VALUES_AT_ONCE // max(values.shape[1], 1), 1)
    for some_groups, some_values in zip(groups.split(rows), values.split(rows), strict=True):
        sums.index_add_(0, some_groups, (some_values * _FIXED_POINT).round_().long())
    return sums.float().div_(_FIXED_POINT)
