"""Refusing wrong arguments before anything is launched."""

import math
from numbers import Integral, Real
from typing import NoReturn

import torch
from torch import Tensor

from .camera import Camera
from .frame import Gaussians
from .limits import MAX_CHANNELS, MAX_GAUSSIANS, PRECISIONS, SH_COUNTS


def check_gaussians(gaussians: Gaussians) -> None:
    """The GPU waits for this, so no message is put together until it is needed."""
    means, quats, scales, opacities, colors, features, background = gaussians
    device = means.device if isinstance(means, Tensor) and (means.is_cuda or means.is_cpu) else None
    for name, tensor in zip(gaussians._fields, gaussians, strict=True):
        if not isinstance(tensor, Tensor):
            if tensor is not None or name not in gaussians._field_defaults:
                raise TypeError(f"{name} is a {type(tensor).__name__}; expected a tensor")
        elif tensor.dtype is not torch.float32 or tensor.layout is not torch.strided or tensor.device != device:
            _refuse_storage(name, tensor, means)
    if means.ndim != 2 or means.shape[1] != 3:
        _refuse_shape("means", means, "[N, 3]")
    if (count := means.shape[0]) > MAX_GAUSSIANS:
        _refuse_shape("means", means, f"at most {MAX_GAUSSIANS} rows")
    if quats.shape != (count, 4):
        _refuse_shape("quats", quats, f"[{count}, 4]")
    if scales.shape != (count, 3):
        _refuse_shape("scales", scales, f"[{count}, 3]")
    if opacities.shape != (count,):
        _refuse_shape("opacities", opacities, f"[{count}]")
    if (shape := colors.shape) != (count, 3) and not (
        len(shape) == 3 and shape[1] in SH_COUNTS and shape == (count, shape[1], 3)
    ):
        _refuse_shape("colors", colors, f"[{count}, 3], or [{count}, K, 3] with K = 1, 4, 9 or 16")
    if features is not None and not (
        features.ndim == 2 and features.shape[0] == count and 1 <= features.shape[1] <= MAX_CHANNELS
    ):
        _refuse_shape("features", features, f"[{count}, D] with D from 1 to {MAX_CHANNELS}")
    if background is not None and background.shape != (3,):
        _refuse_shape("background", background, "[3]")


def check_options(camera: Camera, colors: Tensor, near: float, sh_degree: int | None, precision: str) -> None:
    if not isinstance(camera, Camera):
        raise TypeError(f"camera is a {type(camera).__name__}; expected a rasterizer.Camera")
    if not (isinstance(near, (float, Real)) and math.isfinite(near) and near >= 0):
        raise ValueError(f"near is {near!r}; expected a finite distance of 0 or more")
    if precision not in PRECISIONS:
        raise ValueError(f"precision is {precision!r}; expected 'auto' or 'fp32'")
    if sh_degree is not None:
        highest = SH_COUNTS.index(colors.shape[1]) if colors.ndim == 3 else 0
        if not (isinstance(sh_degree, Integral) and 0 <= sh_degree <= highest):
            raise ValueError(
                f"sh_degree is {sh_degree!r}; expected 0 to {highest} for colors of shape {list(colors.shape)}"
            )


def _refuse_storage(name: str, tensor: Tensor, means: Tensor) -> NoReturn:
    if tensor.dtype != torch.float32:
        raise TypeError(f"{name} has dtype {tensor.dtype}; expected torch.float32")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}; expected a dense tensor")
    if not (tensor.is_cuda or tensor.is_cpu):
        raise ValueError(f"{name} is on device {tensor.device}; expected cpu or cuda")
    raise ValueError(f"{name} is on device {tensor.device}; expected {means.device}, where means is")


def _refuse_shape(name: str, tensor: Tensor, expected: str) -> NoReturn:
    raise ValueError(f"{name} has shape {list(tensor.shape)}; expected {expected}")
