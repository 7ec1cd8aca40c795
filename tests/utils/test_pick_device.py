import re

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


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """A machine where PyTorch, built for `built_for`, finds no GPU, and nvidia-smi prints `output`."""

    def make(output, built_for, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", built_for)

    return make


def assert_refused(capsys, words):
    assert pick_device("auto") == torch.device("cpu")
    assert re.fullmatch(rf"warning: using the CPU, because .*{words}.*\n", capsys.readouterr().err)
    with pytest.raises(UserError, match=words):
        pick_device("cuda")


@pytest.mark.parametrize(
    ("output", "built_for", "status", "words"),
    [
        ("| Driver Version: 550.54   CUDA Version: 12.4 |", "13.0", 0, "for CUDA 12; update the driver.*'torch<2.11'"),
        ("| Driver Version: 470.82   CUDA Version: 11.4 |", "13.0", 0, "for CUDA 11; update it"),
        ("| Driver Version: 580.65   CUDA Version: 13.0 |", None, 0, "without CUDA.*reinstall torch"),
        ("| Driver Version: 580.65   CUDA Version: 13.0 |", "13.2", 0, "CUDA_VISIBLE_DEVICES"),
        ("Failed to initialize NVML: Driver/library version mismatch", "13.0", 18, "reboot"),
    ],
)
def test_a_driver_that_pytorch_cannot_use_is_named(nvidia_smi, capsys, output, built_for, status, words):
    nvidia_smi(output, built_for, status)
    assert_refused(capsys, words)


def test_a_node_without_gpus_or_with_hidden_ones_gets_no_warning(nvidia_smi, monkeypatch, capsys):
    nvidia_smi("No devices were found", "13.0", status=6)
    pick_device("auto")
    nvidia_smi("CUDA Version: 12.4", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    pick_device("auto")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("capability", "built", "words"),
    [
        ((7, 0), "sm_75 sm_80 sm_120 compute_120", r"no kernels for the card \(sm_70\).*'torch<2.11'"),
        ((12, 0), "sm_70 sm_90", "--upgrade torch"),
        ((6, 1), "sm_60 sm_70", "too old"),
        ((8, 9), "sm_75 sm_86 sm_90a", None),
        ((12, 0), "sm_90 compute_90", None),
    ],
)
def test_a_card_is_used_only_if_pytorch_has_kernels_for_it(monkeypatch, capsys, capability, built, words):
    answers = {"is_available": True, "device_count": 1, "get_device_name": "card", "set_device": None}
    for name, answer in (answers | {"get_device_capability": capability, "get_arch_list": built.split()}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    if words:
        assert_refused(capsys, words)
    else:
        assert pick_device("auto") == torch.device("cuda", 0)


@pytest.mark.parametrize(
    ("quota", "given", "expected"),
    [("250000 100000", None, [2]), ("50000 100000", None, [1]), ("max 100000", None, []), ("250000 100000", "8", [])],
)
def test_a_containers_quota_limits_the_threads_unless_they_are_given(tmp_path, monkeypatch, quota, given, expected):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.setattr("utils.pick_device._CPU_QUOTA_FILE", tmp_path / "cpu.max")
    monkeypatch.setenv("OMP_NUM_THREADS", given) if given else monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", (counts := []).append)
    pick_device("cpu")
    assert counts == expected
