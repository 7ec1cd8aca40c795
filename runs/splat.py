"""The 32-byte `.splat` records of web viewers. They have no view-dependent colour."""

from pathlib import Path

import numpy as np
import torch

from gaussian_model.model import SH_DC, GaussianModel
from runs.decoding import logits_of_bytes, quantized, refuse_blank_rows
from utils.atomic_write import write_bytes
from utils.user_error import UserError, reading

_RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])


def write_splat(path: Path, model: GaussianModel) -> None:
    records = np.empty(len(model), _RECORD)
    records["mean"] = model.means.numpy()
    records["scale"] = model.log_scales.exp().numpy()
    rgb = 0.5 + SH_DC * model.sh[:, 0]
    records["rgba"] = quantized(255 * torch.column_stack([rgb, model.opacity_logits.sigmoid()]))
    records["quat"] = quantized(128 + 128 * torch.nn.functional.normalize(model.quats))
    write_bytes(path, records.tobytes())


def read_splat(path: Path) -> GaussianModel:
    with reading(path):
        data = path.read_bytes()
    if len(data) % _RECORD.itemsize:
        raise UserError(f"'{path}' has {len(data):,} bytes, which is no whole number of .splat records. Copy it again.")
    records = np.frombuffer(data, _RECORD)
    refuse_blank_rows(path, records)
    means, scales, rgba, quats = (torch.from_numpy(records[name].astype(np.float32)) for name in _RECORD.names or ())
    if (scales < 0).any():  # the format has no header, so this is the only sign of another kind of file
        raise UserError(f"'{path}' holds negative sizes, so it is not a .splat file. Give the model's PLY.")
    return GaussianModel(
        means=means,
        quats=quats / 128 - 1,
        log_scales=scales.clamp_min(torch.finfo(torch.float32).tiny).log(),
        opacity_logits=logits_of_bytes(rgba[:, 3]),
        sh=(rgba[:, None, :3] / 255 - 0.5) / SH_DC,
    )
