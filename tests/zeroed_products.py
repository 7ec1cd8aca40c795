"""A plugin for initcheck, which does not see what cuBLAS writes: the matcher's products go into tensors of zeros."""

import pytest
import torch


@pytest.fixture(autouse=True)
def zeroed_products(monkeypatch):
    usual = torch.Tensor.__matmul__

    def product(left, right):
        if left.dtype != torch.float16 or left.dim() != 3:
            return usual(left, right)
        return torch.bmm(left, right, out=left.new_zeros(*left.shape[:2], right.shape[2]))

    monkeypatch.setattr(torch.Tensor, "__matmul__", product)
