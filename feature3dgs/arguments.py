"""What a caller gave a scene, in the form that the code below takes, or else an error of one line."""

import os
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apps.asking.views import find_view
from apps.editing.motion import Vector
from apps.editing.paint import Color, named_color
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run
from semantics.field import check_threshold
from utils.user_error import UserError

_UNFIT = (TypeError, ValueError, IndexError, OverflowError, RuntimeError)  # as Python, NumPy and PyTorch refuse a value


def shown(given: Any) -> str:
    if isinstance(given, Tensor | np.ndarray):
        return f"{given.dtype} {list(given.shape)}"
    text = repr(given)
    return text if len(text) <= 60 and "\n" not in text else f"of type {type(given).__name__}"


def path_text(key: str, given: Any) -> str | None:
    if given is None:
        return None
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or "\0" in text:
        raise UserError(f"{key} is {shown(given)}; give a path, as a string or a Path.")
    return text


def text(key: str, given: Any) -> str:
    if not isinstance(given, str):
        raise UserError(f"{key} is {shown(given)}; give a string.")
    return given


def texts(key: str, given: Any) -> list[str]:
    """One or several."""
    with suppress(TypeError):
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if items and all(isinstance(item, str | Path) for item in items):
            return list(map(str, items))
    raise UserError(f"{key} is {shown(given)}; give a string, or a list of strings.")


def camera(given: Any, run: Run) -> Camera:
    if isinstance(given, Camera):
        return given
    if not isinstance(given, str):
        raise UserError(f"camera is {shown(given)}; give a feature3dgs.Camera, or a name from scene.cameras.")
    return find_view(run, given).camera


def pixel(x: Any, y: Any) -> tuple[int, int]:
    with suppress(*_UNFIT):
        return int(x), int(y)
    raise UserError(f"x is {shown(x)} and y is {shown(y)}; give a column and a row, as two numbers.")


def threshold(given: Any) -> float:
    with suppress(*_UNFIT):
        check_threshold(value := float(given))
        return value
    raise UserError(f"threshold is {shown(given)}; give a number between 0 and 1. Lower values select more.")


def color(given: Any) -> Color:
    if isinstance(given, str):
        if named := named_color(given):
            return named
    else:
        with suppress(*_UNFIT):
            red, green, blue = map(float, given)
            if all(0 <= value <= 1 for value in (red, green, blue)):
                return red, green, blue
    raise UserError(f'color is {shown(given)}; give a name, "#ff8800", or red, green and blue in 0..1.')


def number(key: str, given: Any) -> float:
    with suppress(*_UNFIT):
        return float(given)
    raise UserError(f"{key} is {shown(given)}; give a number.")


def is_point(given: Any) -> bool:
    """Numbers, as opposed to a selection."""
    values = given.tolist() if isinstance(given, Tensor | np.ndarray) else given
    first = values[0] if isinstance(values, list | tuple) and values else None
    return isinstance(first, Real) and not isinstance(first, bool)


def vector(key: str, given: Any) -> Vector:
    with suppress(*_UNFIT):
        x, y, z = map(float, [] if isinstance(given, str) else given)
        return x, y, z
    raise UserError(f"{key} is {shown(given)}; give three numbers, such as [0.3, 0, 0].")


def indices(rows: Any, model: GaussianModel) -> Tensor:
    """Checked on the CPU, since an index out of range leaves a GPU unusable."""
    with suppress(*_UNFIT):
        return torch.arange(len(model))[rows.cpu() if isinstance(rows, Tensor) else rows].to(model.means.device)
    raise UserError(f"rows is {shown(rows)}; give bool [{len(model)}], such as match.rows, or indices below that.")


def labels(given: Any, model: GaussianModel) -> Tensor:
    """int64 [N]. A mask becomes label 0 and none."""
    with suppress(*_UNFIT):
        values = torch.as_tensor(given)
        if values.shape == (len(model),) and not (values.is_floating_point() or values.is_complex()):
            return values.to(model.means.device).long() - int(values.dtype == torch.bool)
    raise UserError(f"labels is {shown(given)}; give {len(model)} whole numbers, as scene.label does.")
