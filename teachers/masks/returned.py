"""What `masks(photos)` of a user's own teacher returns, checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachers.masks.named_masks import NamedMasks, check_count, sampled
from utils.user_error import UserError

_WANTED = "for each photo, return bool [M, H, W], or that and a list of M names"


def checked_masks(given: Any, photos: Tensor, what: str) -> list[NamedMasks]:
    """On the CPU. `what` begins a message."""
    if not isinstance(given, Sequence | Tensor | np.ndarray) or getattr(given, "ndim", 4) != 4:
        raise UserError(f"{what} {_shown(given)}; {_WANTED}.")
    if len(given) != len(photos):
        raise UserError(f"{what} {len(given)} items for {len(photos)} photos; {_WANTED}.")
    return [_of_one_photo(each, photos.shape[1], photos.shape[2], what) for each in given]


def _of_one_photo(given: Any, height: int, width: int, what: str) -> NamedMasks:
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and not _are_maps(given)
    masks, names = given if is_pair else (given, None)
    if _are_maps(masks):
        masks = torch.stack([torch.as_tensor(each.copy()) if isinstance(each, np.ndarray) else each for each in masks])
    if masks is None or (isinstance(masks, tuple | list) and not masks):
        masks = torch.zeros(0, height, width)
    masks = torch.from_numpy(masks.copy()) if isinstance(masks, np.ndarray) and masks.dtype.kind in "biuf" else masks
    if isinstance(masks, Tensor) and masks.ndim == 4 and masks.shape[1] == 1:  # as SAM gives them
        masks = masks[:, 0]
    if not isinstance(masks, Tensor) or masks.ndim != 3 or not all(masks.shape[1:]):
        raise UserError(f"{what} {_shown(masks)} for a photo; {_WANTED}.")
    if masks.shape[1] != masks.shape[2] and not 0.8 < masks.shape[1] * width / (masks.shape[2] * height) < 1.25:
        raise UserError(f"{what} {_shown(masks)} for a photo of {width} x {height}; {_WANTED}.")
    check_count(len(masks), what)
    masks = masks.detach()[(..., *sampled(*masks.shape[1:]))].cpu()
    if not ((masks == 0) | (masks == 1)).all():
        raise UserError(f"{what} {masks.dtype} with other values than 0 and 1; return bool, such as logits > 0.")
    names = [None] * len(masks) if names is None else names
    is_list = isinstance(names, list | tuple | np.ndarray) and all(isinstance(name, str | None) for name in names)
    if not is_list or len(names) != len(masks):
        raise UserError(f"{what} the names {names!r:.80} for {len(masks)} masks; give each a string or None.")
    return NamedMasks.of(masks.bool(), list(names))


def _are_maps(given: Any) -> bool:
    """Whether it is a list of arrays [H, W] of one size."""
    shapes = {getattr(each, "shape", ()) for each in given} if isinstance(given, tuple | list) else set()
    return [len(shape) for shape in shapes] == [2]


def _shown(value: Any) -> str:
    is_array = isinstance(value, Tensor | np.ndarray)
    return f"{value.dtype} {list(value.shape)}" if is_array else f"a value of type {type(value).__name__}"
