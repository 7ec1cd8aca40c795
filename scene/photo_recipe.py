"""From a stored photo to a view: rotation, transparency, mask, resizing and undistortion."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from scene.lens import Lens
from scene.panorama import FACES
from scene.photo_border import Border
from scene.photo_file import oriented, read_mask, read_pixels
from scene.shared_photo import SharedPhoto


@dataclass(frozen=True)
class PhotoRecipe:
    """What is done to one stored photo."""

    lens: Lens | None = None  # at the photo's size after `orientation`; None: a pinhole photo of any size
    orientation: int = 1  # the EXIF orientation to apply; 1 unless the poses were solved on the rotated photo
    mask_path: Path | None = None
    ignore_transparent: bool = False
    background: tuple[float, float, float] = (0.0, 0.0, 0.0)
    border: Border | None = None
    shared: SharedPhoto | None = None  # with the other views of a panorama

    def apply_to_photo(self, path: Path, width: int, height: int) -> tuple[np.ndarray, np.ndarray | None]:
        """uint8 [height, width, 3], and bool [height, width] unless every pixel counts."""
        source_size = self._source_size(width, height)
        rgb, *masks = self._source(path, source_size)
        if self.lens is not None and self.lens.distorted:
            columns, rows, seen = _sampling_grid(self.lens, source_size, (width, height))
            rgb = cv2.remap(rgb, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            if not seen.all():
                rgb[~seen] = self._background_bytes()
        return rgb, self._valid(masks, width, height)

    def inside_border(self, width: int, height: int) -> np.ndarray | None:
        """bool [height, width] for the view at this size, or None if the photo has no border. Reads no file."""
        return None if self.border is None else self._valid([], width, height)

    def apply_to_map(self, path: Path, stored_map: Tensor) -> tuple[Tensor, Tensor | None]:
        """See `View.undistort_map`."""
        stored_map = oriented_map(stored_map, self.orientation)
        height, width = stored_map.shape[:2]
        result, valid = stored_map, np.ones((height, width), bool)
        if self.lens is not None and self.lens.distorted:
            pinhole = self.lens.pinhole()
            size = _scaled(width, height, pinhole.width / self.lens.width, pinhole.height / self.lens.height)
            columns, rows, valid = _sampling_grid(self.lens, (width, height), size)
            result = _sample(stored_map, torch.from_numpy(columns), torch.from_numpy(rows))
        if self.mask_path is not None or self.ignore_transparent:
            _, unmasked = self.apply_to_photo(path, result.shape[1], result.shape[0])
        else:
            unmasked = self.inside_border(result.shape[1], result.shape[0])
        valid = valid if unmasked is None else valid & unmasked
        return result, None if valid.all() else torch.tensor(valid, device=result.device)

    def _source(self, path: Path, size: tuple[int, int]) -> list[np.ndarray]:
        """The whole photo at this size, and then its masks."""
        if self.shared is None:
            return self._decoded(path, size)
        if size == (usual := self._source_size(*self.shared.view_size)):
            return self.shared.get(size, lambda: self._decoded(path, size))
        return self.shared.get(size, lambda: [_resized(each, *size) for each in self._source(path, usual)])

    def _decoded(self, path: Path, size: tuple[int, int]) -> list[np.ndarray]:
        pixels = oriented(read_pixels(path, self._reduction(*size)), self.orientation)
        masks = [] if self.mask_path is None else [read_mask(self.mask_path)]
        if masks and (masks[0].shape[0] > masks[0].shape[1]) != (pixels.shape[0] > pixels.shape[1]):
            masks = [oriented(masks[0], self.orientation)]
        if pixels.shape[2] == 4:
            alpha = pixels[..., 3]
            if self.ignore_transparent:
                alpha = (alpha > 127).astype(np.uint8) * 255
                masks.append(alpha)
            pixels = self._composite(pixels[..., :3], alpha)
        return [_resized(each, *size) for each in (pixels, *masks)]

    def _valid(self, masks: list[np.ndarray], width: int, height: int) -> np.ndarray | None:
        """The pixels of the view that the lens saw, and that took no colour from the border or from a masked pixel."""
        if self.border is not None:
            masks = [*masks, oriented(self.border.mask, self.orientation)]
        source_size = self._source_size(width, height)
        masks = [_resized(mask, *source_size) for mask in masks]
        if self.lens is not None and self.lens.distorted:
            columns, rows, seen = _sampling_grid(self.lens, source_size, (width, height))
            masks = [
                cv2.remap(mask, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for mask in masks
            ]
            if not seen.all():
                masks.append(seen.astype(np.uint8) * 255)
        valid = np.all([mask >= 254 for mask in masks], axis=0)
        return None if valid.all() else valid

    def _source_size(self, width: int, height: int) -> tuple[int, int]:
        """The size at which the whole stored photo has the pixel density of a view of this size."""
        if self.lens is None:
            return width, height
        pinhole = self.lens.pinhole()
        return _scaled(self.lens.width, self.lens.height, width / pinhole.width, height / pinhole.height)

    def _reduction(self, width: int, height: int) -> int:
        """The largest exact reduction that the JPEG decoder can make on the way to this size."""
        if self.lens is None:
            return 1
        sides = ((self.lens.width, width), (self.lens.height, height))
        return next((k for k in (8, 4, 2) if all(have % k == 0 and have >= k * want for have, want in sides)), 1)

    def _composite(self, rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        weight = alpha.astype(np.float32) / 255
        backdrop = np.full(rgb.shape, self._background_bytes())
        return cv2.blendLinear(np.ascontiguousarray(rgb), backdrop, weight, 1 - weight)

    def _background_bytes(self) -> np.ndarray:
        return np.rint(np.multiply(self.background, 255)).astype(np.uint8)


def oriented_map(values: Tensor, orientation: int) -> Tensor:
    """As `oriented`, for a tensor of any type."""
    if orientation == 1:
        return values
    cells = np.arange(values.shape[0] * values.shape[1]).reshape(values.shape[:2])
    return values.flatten(0, 1)[torch.from_numpy(oriented(cells, orientation).copy())]


def _scaled(width: int, height: int, scale_x: float, scale_y: float) -> tuple[int, int]:
    return max(1, round(width * scale_x)), max(1, round(height * scale_y))


def _resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = width <= pixels.shape[1] and height <= pixels.shape[0]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


@lru_cache(maxsize=len(FACES))
def _sampling_grid(
    lens: Lens, source_size: tuple[int, int], view_size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return lens.resized(*source_size).sampling_grid(lens.pinhole().resized(*view_size))


def _sample(stored_map: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
    height, width = stored_map.shape[:2]
    columns, rows = columns.to(stored_map.device).clamp(0, width - 1), rows.to(stored_map.device).clamp(0, height - 1)
    if not stored_map.is_floating_point():
        return stored_map[rows.round().long(), columns.round().long()]
    left, top = columns.long(), rows.long()
    right, bottom = (left + 1).clamp(max=width - 1), (top + 1).clamp(max=height - 1)
    across, down = columns.frac()[..., None].to(stored_map.dtype), rows.frac()[..., None].to(stored_map.dtype)
    upper = stored_map[top, left].lerp_(stored_map[top, right], across)
    return upper.lerp_(stored_map[bottom, left].lerp_(stored_map[bottom, right], across), down)
