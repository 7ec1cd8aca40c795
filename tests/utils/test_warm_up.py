import torch

from utils.warm_up import _USES


def test_every_use_runs_and_draws_no_random_number():
    state = torch.get_rng_state()
    for use in _USES:
        use(torch.ones(8, 8), torch.arange(8))
    assert torch.equal(state, torch.get_rng_state())
