"""Sums by group, with the same result on every run, on a GPU too."""

import torch
from torch import Tensor

_FIXED_POINT = 2.0**24


def sum_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """[count, E] sums of values [M, E] of about unit size. They are added as integers, whose order does not matter."""
    sums = values.new_zeros((count, values.shape[1]), dtype=torch.int64)
    return sums.index_add_(0, groups, (values * _FIXED_POINT).round().long()).float() / _FIXED_POINT
