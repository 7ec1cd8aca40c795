"""A picture of a thing, as an embedding in a teacher's space."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scene.photo_file import oriented, read_orientation, read_pixels
from teachers.settings import Identity
from utils.user_error import UserError

Picture = Path | Image.Image | np.ndarray | Tensor


def embed_picture(identity: Identity | None, picture: Picture) -> Tensor:
    """Unit-length [C], on the CPU. Where the picture has an alpha channel, that is the thing's mask."""
    if identity is None or identity["name"] != "regions":
        name = "none" if identity is None else identity["name"]
        raise UserError(f"a picture needs a run with teacher=regions, but this one has teacher={name}; use a phrase.")
    pixels = picture_pixels(picture)
    mask = pixels[..., 3] > 127 if pixels.shape[2] == 4 else torch.ones_like(pixels[..., 0], dtype=torch.bool)
    if not mask.any():
        raise UserError("the picture is transparent all over; give one in which the thing shows.")
    with torch.inference_mode():
        encoder = _image_encoder(str(identity["model"]))
        return encoder.embed_crops(pixels[None, ..., :3], torch.tensor([0]), mask[None], torch.tensor([True]))[
            0
        ].clone()


@lru_cache(maxsize=1)
def _image_encoder(source: str) -> Any:
    from teachers.models.siglip2 import Siglip2Teacher

    return Siglip2Teacher(source, 1, torch.device("cpu"))


def picture_pixels(picture: Picture) -> Tensor:
    """uint8 [H, W, 3 or 4]"""
    if isinstance(picture, Path):
        if not picture.is_file():
            raise UserError(f"the picture '{picture}' is not a file. Check its name.")
        picture = oriented(read_pixels(picture), read_orientation(picture))
    if isinstance(picture, Image.Image):
        picture = np.array(picture.convert("RGBA"))
    pixels = picture.detach().cpu() if isinstance(picture, Tensor) else torch.from_numpy(picture.copy())
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4) and pixels.shape[0] in (3, 4):
        pixels = pixels.permute(1, 2, 0)
    is_float = pixels.is_floating_point()
    has_shape = pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.numel() > 0
    if not has_shape or not (is_float or pixels.dtype == torch.uint8):
        raise UserError(
            f"the picture is {pixels.dtype} {list(pixels.shape)}; give [H, W, 3] or [3, H, W], as uint8 or in 0..1."
        )
    return (pixels.clamp(0, 1) * 255).round().byte() if is_float else pixels
