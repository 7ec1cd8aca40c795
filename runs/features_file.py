"""features.safetensors: per-Gaussian features, the decoder, the palette and the teacher's identity."""

import json
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from runs.chunks import safetensors_header, write_rows
from runs.palette import FeaturePalette
from runs.run import TeacherIdentity
from utils.atomic_write import atomic_write
from utils.user_error import UserError

HALF_LIMITS = (1e-2, torch.finfo(torch.float16).max)  # of the largest value


def write_features(
    path: Path,
    features: Tensor,
    decoder: Decoder | None,
    palette: FeaturePalette | None,
    teacher: TeacherIdentity | None,
    *,
    half: bool = False,  # the features alone, as float16
) -> None:
    if half and not _suits_half(features):
        print("warning: the features are too large or too small for float16, so they are saved as float32")
        half = False
    tensors = {"features": features}
    for name, affine in (("decoder", decoder), ("palette", palette)):
        if affine is not None:
            tensors |= {f"{name}.weight": affine.weight, f"{name}.bias": affine.bias}
    with atomic_write(path) as partial, partial.open("wb") as file:
        layout = {name: (torch.float32, tensor.shape) for name, tensor in tensors.items()}
        if half:  # last, which keeps the wider values aligned
            layout["features"] = torch.float16, layout.pop("features")[1]
        file.write(safetensors_header(layout, {"teacher": json.dumps(teacher)}))
        for name, (dtype, _) in layout.items():
            write_rows(file, [tensors[name]], dtype)


def read_features(
    path: Path, model: GaussianModel
) -> tuple[GaussianModel, FeaturePalette | None, TeacherIdentity | None]:
    """`model` with the file's features and decoder, then the palette and the teacher."""
    try:
        with safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118 (not a dict)
            teacher = json.loads((file.metadata() or {}).get("teacher", "null"))
        features = tensors["features"]
        decoder = Decoder(tensors["decoder.weight"], tensors["decoder.bias"]) if "decoder.weight" in tensors else None
        palette = None
        if "palette.weight" in tensors:
            palette = FeaturePalette(tensors["palette.weight"], tensors["palette.bias"])
    except (SafetensorError, OSError, ValueError, KeyError, RecursionError) as error:
        raise UserError(f"'{path}' is cut short or damaged ({error}). Copy it again.") from error
    if features.ndim != 2 or len(features) != len(model):
        raise UserError(
            f"'{path}' holds features of shape {list(features.shape)}, but the PLY beside it has {len(model)} "
            "Gaussians. Put back the PLY that was saved with it, or move the features away to open colour alone."
        )
    return replace(model, features=features, decoder=decoder), palette, teacher


def _suits_half(features: Tensor) -> bool:
    lowest, highest = features.aminmax()
    return HALF_LIMITS[0] <= max(-float(lowest), float(highest)) <= HALF_LIMITS[1]
