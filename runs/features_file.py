"""features.safetensors: per-Gaussian features, the decoder, the palette and the teacher's identity."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from runs.chunks import CHUNK_VALUES
from runs.packed_features import Packing, exact_packing, pack, rounded_packing, unpack
from runs.palette import FeaturePalette
from runs.run import TeacherIdentity
from runs.tensor_file import read_tensors, write_tensors
from utils.user_error import UserError

# `compact` rounds the features to a grid. `unchanged` is the smallest of the other three that holds them exactly.
Storage = Literal["compact", "float16", "float32", "unchanged"]

HALF_LIMITS = (1e-2, torch.finfo(torch.float16).max)  # of the largest value
_PACKED = "packed_features"


def write_features(
    path: Path,
    features: Tensor,
    decoder: Decoder | None,
    palette: FeaturePalette | None,
    teacher: TeacherIdentity | None,
    storage: Storage = "unchanged",
) -> None:
    features, metadata = features.detach(), {"teacher": json.dumps(teacher)}
    tensors: dict[str, Tensor] = {}
    for name, affine in (("decoder", decoder), ("palette", palette)):
        if affine is not None:
            tensors |= {f"{name}.weight": affine.weight.float(), f"{name}.bias": affine.bias.float()}
    find_packing = {"compact": rounded_packing, "unchanged": exact_packing}.get(storage)
    if find_packing and features.numel() and (packing := find_packing(features)):
        metadata[_PACKED] = json.dumps(asdict(packing))
        write_tensors(path, tensors | {_PACKED: pack(features, packing)}, metadata)
    else:
        write_tensors(path, {"features": features} | tensors, metadata, {"features": _plain_type(features, storage)})


def read_features(
    path: Path, model: GaussianModel
) -> tuple[GaussianModel, FeaturePalette | None, TeacherIdentity | None]:
    """`model` with the file's features and decoder on its device, then the palette and the teacher."""
    device = model.means.device
    with read_tensors(path) as (tensors, metadata):
        packing = None if "features" in tensors else Packing(**json.loads(metadata[_PACKED]))
        shape = list(packing.shape if packing else tensors["features"].shape)
        if len(shape) != 2 or shape[0] != len(model):
            raise UserError(
                f"'{path}' holds features of shape {shape}, but the PLY beside it has {len(model)} "
                "Gaussians. Put back the PLY that was saved with it, or move the features away to open colour alone."
            )
        features = unpack(tensors[_PACKED], packing, device) if packing else tensors["features"].to(device).float()
        teacher = json.loads(metadata.get("teacher", "null"))
        decoder = Decoder(*_affine(tensors, "decoder")).to(device) if "decoder.weight" in tensors else None
        palette = FeaturePalette(*_affine(tensors, "palette")) if "palette.weight" in tensors else None
    return replace(model, features=features, decoder=decoder), palette, teacher


def _affine(tensors: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
    weight, bias = tensors[f"{name}.weight"].float(), tensors[f"{name}.bias"].float()
    if not (np.isfinite(weight.numpy()).all() and np.isfinite(bias.numpy()).all()):
        raise ValueError(f"its {name} holds NaN or infinity")
    if not (weight.numpy().any() or bias.any()):
        raise ValueError(f"its {name} is all zeros")
    return weight, bias


def _plain_type(features: Tensor, storage: Storage) -> torch.dtype:
    if storage == "float16" and features.numel():
        lowest, highest = features.aminmax()
        if HALF_LIMITS[0] <= max(-float(lowest), float(highest)) <= HALF_LIMITS[1]:
            return torch.float16
        print("warning: the features are too large or too small for float16, so they are saved as float32")
    chunks = features.flatten().split(CHUNK_VALUES)
    is_half = storage == "unchanged" and all(torch.equal(chunk.half().float(), chunk) for chunk in chunks)
    return torch.float16 if is_half else torch.float32
