"""Calls into the solver's native stages, which csrc/interface.h describes."""

from pathlib import Path
from typing import Any

import torch

from rasterizer.native.stages import Stages

STAGES = Stages(Path(__file__).resolve().parent / "csrc")


def run_stage(stage: str, items: int, **fields: Any) -> None:
    STAGES.run(stage, items=items, **fields)


def float_strips(width: int, device: torch.device) -> int:
    return width if device.type == "cuda" else -(-width // 64)


def double_strips(width: int, device: torch.device) -> int:
    return width if device.type == "cuda" else width // 4
