"""The `device` key of every command."""

import os
import re
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import torch

from utils.user_error import UserError

# The last releases whose usual build is for CUDA 12, and has kernels for a V100. setup.sh names it too.
_INSTALL_CUDA_12_TORCH = "pip install --force-reinstall 'torch<2.11'"
_OLDEST_CAPABILITY = (7, 0)  # of our own kernels
_CPU_QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")


def pick_device(name: str) -> torch.device:
    """`auto` (the first GPU if there is one), `cuda`, `cuda:K` or `cpu`. A GPU becomes PyTorch's current one.

    Where there is a GPU that PyTorch cannot use, `auto` says why and takes the CPU.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise UserError(f"device is '{name}'; expected auto, cpu, cuda or cuda:K.")
    if name == "cpu":
        return _cpu()
    index = int(name.partition(":")[2] or 0)
    with warnings.catch_warnings():  # noqa: TID251
        warnings.filterwarnings("ignore", module=r"torch\.cuda")  # its own, longer account of the same problems
        is_available = torch.cuda.is_available()
        if is_available and index >= torch.cuda.device_count():
            raise UserError(f"device is '{name}', but the last GPU is cuda:{torch.cuda.device_count() - 1}.")
        problem = _card_problem(index) if is_available else _driver_problem()
    if is_available and problem is None:
        torch.cuda.set_device(index)
        return torch.device("cuda", index)
    if name != "auto":
        cause = "PyTorch finds no GPU; check nvidia-smi" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise UserError(f"device is '{name}', but {problem or cause}. Use device=cpu to run without a GPU.")
    if problem:
        print(f"warning: using the CPU, because {problem}. device=cpu hides this line.", file=sys.stderr)
    return _cpu()


def _cpu() -> torch.device:
    """PyTorch counts the host's cores, and more threads than a container's quota spend it on waiting for each other."""
    with suppress(OSError, ValueError):  # no quota reads "max"
        quota, period = map(int, _CPU_QUOTA_FILE.read_text().split())
        if "OMP_NUM_THREADS" not in os.environ and (cores := max(quota // period, 1)) < torch.get_num_threads():
            torch.set_num_threads(cores)
    return torch.device("cpu")


def _card_problem(index: int) -> str | None:
    major, minor = capability = torch.cuda.get_device_capability(index)
    card = f"the {torch.cuda.get_device_name(index)} (sm_{major}{minor})"
    if capability < _OLDEST_CAPABILITY:
        return f"{card} is too old for the kernels, which need sm_70 or newer"
    targets = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, divmod(int(number), 10)) for kind, number in targets]
    # A binary runs on later cards of its own generation, and PTX on all later cards.
    if not built or any(target <= capability and (kind == "compute" or target[0] == major) for kind, target in built):
        return None
    is_too_new = all(target < capability for _, target in built)
    remedy = "pip install --upgrade torch" if is_too_new else _INSTALL_CUDA_12_TORCH
    return f"PyTorch {torch.__version__} has no kernels for {card}; run: {remedy}"


def _driver_problem() -> str | None:
    """Why PyTorch sees no GPU. None on a machine that has none, or whose GPUs are hidden on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        done = subprocess.run(["nvidia-smi"], capture_output=True, text=True, errors="replace", timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if done.returncode:
        is_stale = "mismatch" in done.stdout + done.stderr  # other failures are usual on a cluster's nodes without GPUs
        return "the NVIDIA driver was updated while it was loaded; reboot" if is_stale else None
    found = re.search(r"CUDA (?:\w+ )?Version *: (\d+)\.\d+", done.stdout)
    driver = int(found[1]) if found else None
    if driver is not None and driver < 12:
        return f"the NVIDIA driver is for CUDA {driver}; update it to one for CUDA 12 or later"
    if torch.version.cuda is None:
        remedy = _INSTALL_CUDA_12_TORCH if driver == 12 else "pip install --force-reinstall torch"
        return f"PyTorch {torch.__version__} is built without CUDA, though there is a GPU; run: {remedy}"
    if driver is not None and driver < int(torch.version.cuda.partition(".")[0]):
        return (
            f"PyTorch is built for CUDA {torch.version.cuda} and the NVIDIA driver is for CUDA {driver}; "
            f"update the driver, or run: {_INSTALL_CUDA_12_TORCH}"
        )
    return "PyTorch cannot open the GPU that nvidia-smi shows; check CUDA_VISIBLE_DEVICES, and run the doctor"
