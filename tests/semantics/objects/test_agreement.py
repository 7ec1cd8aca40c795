import pytest
import torch

from semantics.objects.agreement import agree
from semantics.objects.observation import Evidence
from semantics.settings import AgreementSettings


@pytest.mark.parametrize("showing", [0, 2, 4])
def test_a_view_that_shows_none_of_the_model_has_no_vote(showing):
    halves = torch.eye(2).repeat_interleave(3, dim=0)
    view = Evidence(torch.arange(6), torch.ones(6, 1), halves[:, None])
    blank = Evidence(torch.arange(0), torch.ones(0, 1), halves[:0, None])
    objects = agree([blank, *[view] * showing, blank], 6, AgreementSettings())
    assert sorted(objects.members.tolist()) == sorted(halves.T.bool().tolist() if showing else [])
    assert not objects.joined[:, [0, -1]].any()
