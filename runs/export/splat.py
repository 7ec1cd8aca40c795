"""The 32-byte `.splat` records of web viewers. They have no view-dependent colour."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel
from utils.atomic_write import atomic_write

_RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])


def write_splat(path: Path, model: GaussianModel) -> None:
    records = np.empty(len(model), _RECORD)
    records["mean"] = model.means.numpy()
    records["scale"] = model.log_scales.exp().numpy()
    records["rgba"] = quantized(
        255 * torch.column_stack([0.5 + SH_DC * model.sh[:, 0], model.opacity_logits.sigmoid()])
    )
    records["quat"] = quantized(128 + 128 * torch.nn.functional.normalize(model.quats))
    with atomic_write(path) as partial:
        partial.write_bytes(records.tobytes())


def quantized(values: Tensor) -> np.ndarray:
    """The nearest bytes."""
    return (values + 0.5).clamp(0, 255).to(torch.uint8).contiguous().numpy()
