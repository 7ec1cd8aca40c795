"""Refusing wrong arguments before anything is launched."""

import math
from numbers import Integral, Real

import torch
from torch import Tensor

from .camera import Camera
from .frame import Gaussians
from .limits import MAX_CHANNELS, MAX_GAUSSIANS, PRECISIONS, SH_COUNTS


def check_gaussians(gaussians: Gaussians) -> None:
    means, colors, features = gaussians.means, gaussians.colors, gaussians.features
    for name, tensor in zip(gaussians._fields, gaussians, strict=True):
        if tensor is not None or name not in gaussians._field_defaults:
            _check_storage(name, tensor, means)
    _expect("means", means, means.ndim == 2 and means.shape[1] == 3, "[N, 3]")
    count = means.shape[0]
    _expect("means", means, count <= MAX_GAUSSIANS, f"at most {MAX_GAUSSIANS} rows")
    _expect("quats", gaussians.quats, gaussians.quats.shape == (count, 4), f"[{count}, 4]")
    _expect("scales", gaussians.scales, gaussians.scales.shape == (count, 3), f"[{count}, 3]")
    _expect("opacities", gaussians.opacities, gaussians.opacities.shape == (count,), f"[{count}]")
    is_color = colors.shape == (count, 3) or any(colors.shape == (count, k, 3) for k in SH_COUNTS)
    _expect("colors", colors, is_color, f"[{count}, 3], or [{count}, K, 3] with K = 1, 4, 9 or 16")
    if features is not None:
        fits = features.ndim == 2 and features.shape[0] == count and 1 <= features.shape[1] <= MAX_CHANNELS
        _expect("features", features, fits, f"[{count}, D] with D from 1 to {MAX_CHANNELS}")
    if gaussians.background is not None:
        _expect("background", gaussians.background, gaussians.background.shape == (3,), "[3]")


def check_options(camera: Camera, colors: Tensor, near: float, sh_degree: int | None, precision: str) -> None:
    if not isinstance(camera, Camera):
        raise TypeError(f"camera is a {type(camera).__name__}; expected a rasterizer.Camera")
    if not (isinstance(near, Real) and math.isfinite(near) and near >= 0):
        raise ValueError(f"near is {near!r}; expected a finite distance of 0 or more")
    if precision not in PRECISIONS:
        raise ValueError(f"precision is {precision!r}; expected 'auto' or 'fp32'")
    if sh_degree is not None:
        highest = SH_COUNTS.index(colors.shape[1]) if colors.ndim == 3 else 0
        if not (isinstance(sh_degree, Integral) and 0 <= sh_degree <= highest):
            raise ValueError(
                f"sh_degree is {sh_degree!r}; expected 0 to {highest} for colors of shape {list(colors.shape)}"
            )


def _check_storage(name: str, tensor: object, means: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} is a {type(tensor).__name__}; expected a tensor")
    if tensor.dtype != torch.float32:
        raise TypeError(f"{name} has dtype {tensor.dtype}; expected torch.float32")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}; expected a dense tensor")
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"{name} is on device {tensor.device}; expected cpu or cuda")
    if tensor.device != means.device:
        raise ValueError(f"{name} is on device {tensor.device}; expected {means.device}, where means is")


def _expect(name: str, tensor: Tensor, holds: bool, expected: str) -> None:
    if not holds:
        raise ValueError(f"{name} has shape {list(tensor.shape)}; expected {expected}")
