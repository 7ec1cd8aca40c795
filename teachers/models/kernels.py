"""The teachers' CUDA kernels, which csrc/interface.h describes."""

from functools import cache
from pathlib import Path

import torch

from rasterizer.native.backend import FIRST_TENSOR_CORE_ARCHITECTURE
from rasterizer.native.stages import Stages

run_stage = Stages(Path(__file__).resolve().parent / "csrc").run


@cache
def has_kernels(device: torch.device) -> bool:
    """Other devices run the PyTorch version of each."""
    return device.type == "cuda" and 10 * torch.cuda.get_device_capability(device)[0] >= FIRST_TENSOR_CORE_ARCHITECTURE
