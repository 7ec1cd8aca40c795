import pytest
import torch

from utils.pick_device import pick_device
from utils.user_error import UserError


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto") == pick_device("cpu") == torch.device("cpu")
    with pytest.raises(UserError, match="device=cpu"):
        pick_device("cuda:0")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:99"])
def test_a_device_that_does_not_exist_is_named(name):
    with pytest.raises(UserError, match=name):
        pick_device(name)
