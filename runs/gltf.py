"""glTF with KHR_gaussian_splatting: a point primitive whose attributes are the Gaussians, in a world with +y up."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from gaussian_model.model import SH_DC, GaussianModel
from gaussian_model.transform import transformed
from runs.decoding import MAX_SH_DEGREE, logits_of_opacities, quantized, refuse_blank_rows
from runs.gltf_container import GlbNode, Gltf, write_glb
from runs.ply_comments import read_settings, settings_comments
from utils.srgb import linear_light, srgb_encoded
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

_EXTENSION = "KHR_gaussian_splatting"
_ROTATION, _SCALE, _OPACITY = (f"{_EXTENSION}:{name}" for name in ("ROTATION", "SCALE", "OPACITY"))
_SH_TERMS = [
    f"{_EXTENSION}:SH_DEGREE_{degree}_COEF_{term}"
    for degree in range(MAX_SH_DEGREE + 1)
    for term in range(2 * degree + 1)
]
_TO_PLY_AXES = np.diag([-1.0, -1, 1, 1])  # -y up, by the half turn that converters use
_INCONSISTENT = (LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError)


def write_gltf(path: Path, model: GaussianModel, up: Sequence[float]) -> None:
    """A GLB. The Gaussians themselves are rotated, since viewers need not rotate harmonics with a node."""
    rotation = upright_rotation(up, "y")
    upright = transformed(replace(model, origin=(0.0, 0.0, 0.0)), torch.from_numpy(rotation))
    opacities = upright.opacity_logits.sigmoid()[:, None]
    colors = linear_light((0.5 + SH_DC * upright.sh[:, 0]).clamp(0, 1))  # for a viewer that shows only points
    attributes = {
        "POSITION": upright.means.numpy(),
        "COLOR_0": quantized(255 * torch.cat([colors, opacities], dim=1)),
        _SCALE: upright.log_scales.exp().numpy(),
        _OPACITY: opacities.numpy(),
        **dict(zip(_SH_TERMS, upright.sh.numpy().swapaxes(0, 1), strict=False)),
        _ROTATION: F.normalize(upright.quats).roll(-1, dims=1).numpy(),  # last, where an unfilled file shows
    }
    extras = {"comments": settings_comments(model, centered=True), "to_capture": rotation.T.tolist()}
    primitive = {"extensions": {_EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}}}
    write_glb(path, [GlbNode(attributes, None, {}, {}, primitive)], extras, extensionsUsed=[_EXTENSION])


def read_gltf(path: Path) -> GaussianModel:
    """All splats of the scene, where their nodes put them: in the capture's frame if ours, or else with -y up."""
    try:
        return _decode(Gltf(path))
    except OSError as error:
        raise UserError(f"cannot read '{error.filename}': {error.strerror}. Copy all of '{path}' again.") from error
    except _INCONSISTENT as error:
        raise UserError(f"'{path}' is cut short, damaged or not glTF ({error}). Copy it again.") from error


def _decode(gltf: Gltf) -> GaussianModel:
    extras = gltf.tree["asset"].get("extras")
    extras = extras if isinstance(extras, dict) and "to_capture" in extras else {}
    frame = np.array(extras.get("to_capture", _TO_PLY_AXES))
    parts = [
        _placed(gltf.path, _gaussians(gltf, primitive), frame @ to_world)
        for primitive, to_world in gltf.primitives()
        if _EXTENSION in primitive.get("extensions", {})
    ]
    if not parts:
        raise UserError(
            f"'{gltf.path}' is a glTF scene with no {_EXTENSION}, so it holds no Gaussians. Give a run's folder or a "
            "splat file; export.py writes one with format=splats."
        )
    terms, origin = max(part.sh.shape[1] for part in parts), np.array(parts[0].origin)
    settings = read_settings(gltf.path, extras.get("comments", []))
    settings.pop("centered", None)
    settings["origin"] = tuple((origin + settings.get("origin", 0)).tolist())
    return GaussianModel(
        means=torch.cat([part.means + part.means.new_tensor(part.origin - origin) for part in parts]),
        quats=torch.cat([part.quats for part in parts]),
        log_scales=torch.cat([part.log_scales for part in parts]),
        opacity_logits=torch.cat([part.opacity_logits for part in parts]),
        sh=torch.cat([F.pad(part.sh, (0, 0, 0, terms - part.sh.shape[1])) for part in parts]),
        **settings,
    )


def _gaussians(gltf: Gltf, primitive: dict[str, Any]) -> GaussianModel:
    extension, attributes = primitive["extensions"][_EXTENSION], primitive["attributes"]
    is_plain = all("bufferView" in gltf.tree["accessors"][accessor] for accessor in attributes.values())
    if not (is_plain and {_ROTATION, _SCALE, _OPACITY, _SH_TERMS[0]} <= attributes.keys()):
        raise UserError(
            f"'{gltf.path}' has compressed splats or those of a draft, with {json.dumps(extension):.200}. Only plain "
            f"{_EXTENSION} is read. Export it without compression, or as a PLY or an .spz."
        )

    def column(name: str, width: int) -> torch.Tensor:
        values = gltf.values(attributes[name]).reshape(gltf.tree["accessors"][attributes["POSITION"]]["count"], width)
        return torch.from_numpy(values)

    quats = column(_ROTATION, 4).roll(1, dims=1)
    sh = torch.stack([column(name, 3) for name in _SH_TERMS if name in attributes], dim=1)
    refuse_blank_rows(gltf.path, quats.numpy().view([("quat", "f4", 4)])[:, 0])
    if extension.get("colorSpace") == "lin_rec709_display":
        print(f"'{gltf.path}' blends in linear light. Its colours are converted to sRGB, which is close but not equal.")
        base = 0.5 + SH_DC * sh[:, :1]
        gradient = (srgb_encoded(base.clamp_min(0) + 0.05) - srgb_encoded(base.clamp_min(0))) / 0.05
        sh = torch.cat([(srgb_encoded(base) - 0.5) / SH_DC, gradient * sh[:, 1:]], dim=1)
    return GaussianModel(
        means=column("POSITION", 3),
        quats=quats,
        log_scales=column(_SCALE, 3).clamp_min(torch.finfo(torch.float32).tiny).log(),
        opacity_logits=logits_of_opacities(gltf.path, column(_OPACITY, 1)[:, 0]),
        sh=sh,
    )


def _placed(path: Path, model: GaussianModel, matrix: np.ndarray) -> GaussianModel:
    try:
        return transformed(model, torch.from_numpy(matrix))
    except ValueError as error:
        raise UserError(f"'{path}' has a node whose splats are not read: {error}. Reset that node's scale.") from error
