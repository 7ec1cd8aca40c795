"""Niantic's `.spz`: quantised attributes. Version 3 is written, and 2 to 4 are read."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.transform import transformed
from runs.decoding import logits_of_bytes, quantized, rendered_bands, smallest_three, with_left_out_component
from runs.spz_container import PLY_AXES, SPECIFIED_AXES, PackedSpz, pack_spz, unpack_spz
from utils.user_error import UserError

_USUAL_FRACTION_BITS = 12
_LARGEST_FIXED = 2**23 - 1
_SMALLEST_LOG_SCALE = -10
_COLOR_SCALE = 0.15
# From a PLY's axes to the specified ones, y and z change sign, and with them each SH term of odd degree in the two.
_AXIS_SIGNS = torch.tensor([1, -1, -1])
_SH_SIGNS = torch.tensor([1, -1, -1, 1, -1, 1, 1, -1, 1, -1, 1, -1, -1, 1, -1, 1])
_DIRECTIONS = {"R": (1, 0, 0), "L": (-1, 0, 0), "D": (0, 1, 0), "U": (0, -1, 0), "F": (0, 0, 1), "B": (0, 0, -1)}
_SH_PARITY = torch.tensor([1] + [-1] * 3 + [1] * 5 + [-1] * 7)
_SH_STEPS = torch.tensor([8] * 3 + [16] * 12)  # coarse on purpose, so that gzip finds repeats


def write_spz(path: Path, model: GaussianModel, axes: str = PLY_AXES) -> None:
    """In a PLY's axes, or in the specified ones, which the file then names."""
    model = model if axes == PLY_AXES else _flipped_about_x(model)
    fraction_bits = _fraction_bits(model)
    fixed = (model.means.double() * 2**fraction_bits).round().contiguous().numpy().astype("<i4")
    steps = _SH_STEPS[: model.sh.shape[1] - 1, None]
    higher_sh = (model.sh[:, 1:] * 128 + 128).round_()
    planes = [
        fixed.reshape(-1, 1).view(np.uint8)[:, :3].reshape(-1, 9),
        quantized(255 * model.opacity_logits.sigmoid()[:, None]),
        quantized(255 * (0.5 + _COLOR_SCALE * model.sh[:, 0])),
        quantized(16 * (model.log_scales - _SMALLEST_LOG_SCALE)),
        _pack_rotations(model.quats).reshape(-1, 1).view(np.uint8),
        quantized(higher_sh.div_(steps).add_(0.5).floor_().mul_(steps).flatten(1)),
    ]
    pack_spz(path, PackedSpz(3, fraction_bits, bool(model.antialiased), None if axes == PLY_AXES else axes, planes))


def read_spz(path: Path, axes: str | None = None) -> GaussianModel:
    """Rotated into a PLY's axes from `axes`; by default from those that the file tells, if it does."""
    packed = unpack_spz(path)
    positions, alphas, colors, scales, rotations, higher_sh = map(torch.from_numpy, packed.planes)
    low, middle, high = positions.unflatten(1, (3, 3)).unbind(dim=2)
    higher_sh = rendered_bands(path, higher_sh.unflatten(1, (higher_sh.shape[1] // 3, 3))) / 128 - 1
    model = GaussianModel(
        means=(low + 256.0 * middle + 65536.0 * high.to(torch.int8)) / 2.0**packed.fraction_bits,
        quats=_unpack_rotations(rotations, packed.version).roll(1, dims=1),
        log_scales=scales / 16 + _SMALLEST_LOG_SCALE,
        opacity_logits=logits_of_bytes(alphas[:, 0]),
        sh=torch.cat([(colors[:, None] / 255 - 0.5) / _COLOR_SCALE, higher_sh], dim=1),
        antialiased=packed.antialiased,
    )
    return _in_ply_axes(model, axes or packed.axes or PLY_AXES)


def _in_ply_axes(model: GaussianModel, axes: str) -> GaussianModel:
    if axes in (PLY_AXES, SPECIFIED_AXES):
        return model if axes == PLY_AXES else _flipped_about_x(model)
    rotation = torch.eye(4, dtype=torch.float64)
    rotation[:3, :3] = rotation.new_tensor([_DIRECTIONS[letter] for letter in axes]).T
    # A mirror is a rotation after a reflection through the origin, which keeps every Gaussian's shape.
    if rotation.det() < 0:
        model = replace(model, means=-model.means, sh=model.sh * _SH_PARITY[: model.sh.shape[1], None])
        rotation[:3, :3] *= -1
    return transformed(model, rotation)


def _flipped_about_x(model: GaussianModel) -> GaussianModel:
    """By 180 degrees, exactly, and with the quaternions that Niantic's library gives."""
    quats = torch.column_stack([model.quats[:, 0], model.quats[:, 1:] * _AXIS_SIGNS])
    sh = model.sh * _SH_SIGNS[: model.sh.shape[1], None]
    return replace(model, means=model.means * _AXIS_SIGNS, quats=quats, sh=sh)


def _fraction_bits(model: GaussianModel) -> int:
    """Positions are 24-bit fixed point: the usual 12 bits of fraction, unless the scene is too large or too small."""
    if len(model) == 0:
        return _USUAL_FRACTION_BITS
    reach = max(model.means.abs().max().item(), 1.0)
    most = math.floor(math.log2(_LARGEST_FIXED / reach))
    typical_log_scale = model.log_scales.amax(dim=1).median().item()
    needed = math.ceil(-typical_log_scale / math.log(2))
    if most < max(needed, 0) or typical_log_scale < _SMALLEST_LOG_SCALE:
        raise UserError(
            f".spz cannot hold Gaussians of size {math.exp(typical_log_scale):.2g} at up to {reach:.3g} "
            "from the origin. Use format=ply or format=splat."
        )
    return min(most, max(_USUAL_FRACTION_BITS, needed + 2))


def _pack_rotations(quats: Tensor) -> np.ndarray:
    """Two bits for the index of the largest of x, y, z, w; then a sign and nine bits for each of the others."""
    others, largest = smallest_three(quats.roll(-1, dims=1))
    fields = (others < 0) * 512 + (others.abs() * math.sqrt(2) * 511).round().clamp(max=511).long()
    return ((largest << 30) + (fields << torch.tensor([20, 10, 0])).sum(dim=1)).numpy().astype("<u4")


def _unpack_rotations(plane: Tensor, version: int) -> Tensor:
    """[N, 4] as x, y, z, w. One is left out and is positive: w in version 2, and later the largest."""
    if version == 2:
        stored, left_out = plane / 127.5 - 1, torch.full((len(plane), 1), 3)
    else:
        words = (plane.long() << torch.tensor([0, 8, 16, 24])).sum(dim=1, keepdim=True)
        fields = words >> torch.tensor([20, 10, 0])
        stored, left_out = (fields & 511) * (1 - (fields >> 8 & 2)) / (511 * math.sqrt(2)), words >> 30
    return with_left_out_component(stored, left_out[:, 0])
