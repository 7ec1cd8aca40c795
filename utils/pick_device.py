"""The `device` key of every command."""

import re

import torch

from utils.user_error import UserError


def pick_device(name: str) -> torch.device:
    """`auto` (the first GPU if there is one), `cuda`, `cuda:K` or `cpu`. A GPU becomes PyTorch's current one."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise UserError(f"device is '{name}'; expected auto, cpu, cuda or cuda:K.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "PyTorch finds no GPU; check nvidia-smi" if torch.version.cuda else "this PyTorch is built without CUDA"
        raise UserError(f"device is '{name}', but {cause}. Use device=cpu to run without one.")
    index = int(name.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise UserError(f"device is '{name}', but the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
