import pytest
import torch

from utils import sum_by as module
from utils.sum_by import sum_by


@pytest.mark.parametrize(("rows", "columns"), [(101, 3), (7, 40), (0, 3), (5, 0)])
def test_sums_have_the_same_bits_in_pieces_of_any_size(rows, columns, monkeypatch, device):
    random = torch.Generator().manual_seed(0)
    groups = torch.randint(4, (rows,), generator=random).to(device)
    values = torch.randn(rows, columns, generator=random).to(device)
    whole = sum_by(groups, values, 5)
    torch.testing.assert_close(whole, values.new_zeros(5, columns).index_add_(0, groups, values))
    monkeypatch.setattr(module, "VALUES_AT_ONCE", 10)
    assert torch.equal(sum_by(groups, values, 5), whole)
