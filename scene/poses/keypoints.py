"""SIFT keypoints (Lowe, 2004) of many photos at once, on a GPU or a CPU."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scene.poses.kernels import float_strips, run_stage

MOST_KEYPOINTS = 8192  # of a photo
LONGEST_SIDE_PX = 1600  # of the pictures that the solver should be given
DESCRIPTOR_LENGTH = 512
ROW_MULTIPLE = 64  # of the keypoints that a photo has room for

_BASE_SIGMA, _LEVELS = 1.6, 6
_LEAST_CONTRAST = 0.002  # of a difference of Gaussians, with white at 1
_SIZE_PREFERENCE = 0.4  # keypoints rank by contrast times this power of their size
_DOUBLED_UP_TO_PIXELS = 1_200_000
_SMALLEST_OCTAVE_PX = 24
_BATCH_PIXELS = {"cuda": 32_000_000, "cpu": 1}  # in the first octave


class PhotoPixels(NamedTuple):
    rgb: np.ndarray  # uint8 [H, W, 3]
    valid: np.ndarray | None = None  # bool [H, W]; no keypoint lies where it is false
    depth: np.ndarray | None = None  # float32 [H, W], and 0 where there is none


@dataclass(frozen=True)
class Keypoints:
    """N photos with room for K each, the strongest first. A keypoint's index is photo * K + its rank."""

    pixels: Tensor  # [N, K, 2], with the first pixel's centre at 0.5
    sizes_px: Tensor  # [N, K]: sigma, and 0 in unused rows
    descriptors: Tensor  # uint8 [N, K, 128]; zero in unused rows
    colors: Tensor  # uint8 [N, K, 3]
    depths: Tensor  # [N, K]: the sensor's, and 0 where there is none
    photo_sizes: Tensor  # float64 [N, 2]: width and height

    @property
    def room(self) -> int:
        return self.pixels.shape[1]

    @cached_property
    def tolerance_px(self) -> float:
        """How far a right match may be from where exact poses put it."""
        return max(float(self.photo_sizes.cpu().amax(dim=1).median()) / 400, 2.0)


def find_keypoints(pictures: Iterable[PhotoPixels], most: int, device: torch.device) -> Keypoints:
    room = -(-most // ROW_MULTIPLE) * ROW_MULTIPLE
    parts, photo_sizes = [], []
    for batch in _batches(pictures, device):
        parts.append(_of_batch(batch, room, device))
        photo_sizes += [picture.rgb.shape[1::-1] for picture in batch]
    used = max(int((sizes > 0).sum(dim=1).max()) for _, sizes, *_ in parts)
    room = max(-(-used // ROW_MULTIPLE), 1) * ROW_MULTIPLE
    pixels, sizes_px, descriptors, colors, depths = (
        torch.cat([each[:, :room] for each in column]) for column in zip(*parts, strict=True)
    )
    return Keypoints(pixels, sizes_px, descriptors, colors, depths, pixels.new_tensor(photo_sizes).double())


def _batches(pictures: Iterable[PhotoPixels], device: torch.device) -> Iterator[list[PhotoPixels]]:
    for (height, width), alike in groupby(pictures, key=lambda picture: picture.rgb.shape[:2]):
        count = max(_BATCH_PIXELS[device.type] // (width * height * _zoom(width, height) ** 2), 1)
        while batch := list(islice(alike, count)):
            yield batch


def _zoom(width: int, height: int) -> int:
    return 2 if width * height <= _DOUBLED_UP_TO_PIXELS else 1


def _of_batch(batch: list[PhotoPixels], room: int, device: torch.device) -> tuple[Tensor, ...]:
    rgb = torch.stack([torch.tensor(picture.rgb, device=device) for picture in batch])
    count, height, width, _ = rgb.shape
    zoom = _zoom(width, height)
    grey = (0.299 / 255 * rgb[..., 0]).add_(rgb[..., 1], alpha=0.587 / 255).add_(rgb[..., 2], alpha=0.114 / 255)
    if zoom > 1:
        grey = F.interpolate(grey[:, None], scale_factor=zoom, mode="bilinear")[:, 0]
    octaves = list(_octaves(grey, 0.5 * zoom))
    found = [_extrema(levels) for levels in octaves]

    photos = torch.cat([at // levels[0, 0].numel() % count for levels, (at, _) in zip(octaves, found, strict=True)])
    located = torch.cat([each for _, each in found])
    spacing = torch.cat([each.new_full((len(each),), 2.0**octave) for octave, (_, each) in enumerate(found)])
    pixels = (located[:, :2] * spacing[:, None] + 0.5) / zoom
    sizes_px = _BASE_SIGMA * (math.log(2) / 3 * located[:, 2]).exp() * spacing / zoom
    columns, rows = pixels.long().unbind(dim=1)
    strength = located[:, 3] * (_SIZE_PREFERENCE * sizes_px.log()).exp()
    if any(picture.valid is not None for picture in batch):
        valid = np.stack([np.ones((height, width), bool) if each.valid is None else each.valid for each in batch])
        strength *= _all_around(torch.from_numpy(valid).to(device), photos, pixels, 2 * sizes_px).all(dim=0)
    ranks = ranks_within(photos, strength)
    kept = ((ranks < room) & (strength > 0)).nonzero()[:, 0]

    descriptors, first = [], 0
    for levels, (at, of_octave) in zip(octaves, found, strict=True):
        own = kept[(kept >= first) & (kept < first + len(at))] - first
        descriptors.append(_described(levels, at[own], of_octave[own]))
        first += len(at)
    photos, pixels, sizes_px = photos[kept], pixels[kept], sizes_px[kept]
    colors, depths = rgb[photos, rows[kept], columns[kept]], _depths(batch, photos, pixels)
    slots = photos * room + ranks[kept]
    return tuple(
        values.new_zeros(count * room, *values.shape[1:]).index_put_((slots,), values).unflatten(0, (count, room))
        for values in (pixels, sizes_px, torch.cat(descriptors), colors, depths)
    )


def _octaves(grey: Tensor, sigma: float) -> Iterator[Tensor]:
    """[6, B, H, W] each, from [B, H, W] that is already blurred by `sigma`."""
    levels = grey.new_empty(_LEVELS, *grey.shape)
    _blur(grey.contiguous(), math.sqrt(_BASE_SIGMA**2 - sigma**2), levels[0])
    while True:
        for level in range(1, _LEVELS):
            _blur(levels[level - 1], _BASE_SIGMA * math.sqrt(4 ** (level / 3) - 4 ** ((level - 1) / 3)), levels[level])
        yield levels
        halved = levels[3, :, ::2, ::2]
        if min(halved.shape[1:]) < _SMALLEST_OCTAVE_PX:
            return
        levels = grey.new_empty(_LEVELS, *halved.shape)
        levels[0] = halved


def _blur(source: Tensor, sigma: float, target: Tensor) -> None:
    (count, height, width), taps, between = source.shape, _taps(sigma, source.device), torch.empty_like(source)
    items = count * height * float_strips(width, source.device)
    shared = {"width": width, "height": height, "radius": len(taps) - 1, "taps": taps}
    run_stage("blur", items, **shared, is_vertical=False, source=source, target=between)
    run_stage("blur", items, **shared, is_vertical=True, source=between, target=target)


@cache
def _taps(sigma: float, device: torch.device) -> Tensor:
    taps = np.exp(-0.5 * (np.arange(math.ceil(3.5 * sigma) + 1) / sigma) ** 2)
    return torch.tensor(taps / (2 * taps.sum() - 1), dtype=torch.float32, device=device)


def _octave_fields(levels: Tensor) -> dict[str, Tensor | float | None]:
    return {"levels": levels, "photos": levels.shape[1], "height": levels.shape[2], "width": levels.shape[3]}


def _extrema(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Their indices into [3, B, H, W], and their x, y, level and contrast."""
    fields, flags = _octave_fields(levels), torch.empty_like(levels[:3], dtype=torch.bool)
    items = flags[..., 0].numel() * float_strips(flags.shape[3], flags.device)
    run_stage("find_extrema", items, **fields, threshold=_LEAST_CONTRAST, is_extremum=flags)
    extrema = flags.flatten().nonzero()[:, 0].contiguous()
    located = levels.new_empty(len(extrema), 4)
    run_stage("locate_extrema", len(extrema), **fields, extrema=extrema, located=located)
    return extrema, located


def _described(levels: Tensor, extrema: Tensor, located: Tensor) -> Tensor:
    codes = torch.empty(len(extrema), 128, dtype=torch.uint8, device=levels.device)
    run_stage("describe", len(extrema), **_octave_fields(levels), extrema=extrema, located=located, descriptors=codes)
    return codes


def ranks_within(groups: Tensor, strength: Tensor) -> Tensor:
    """Each one's place in its group, from the strongest."""
    order = strength.argsort(descending=True, stable=True)
    grouped, within = groups[order].sort(stable=True)
    places = torch.arange(len(groups), device=groups.device) - torch.searchsorted(grouped, grouped)
    return torch.empty_like(places).index_put_((order[within],), places)


def _all_around(maps: Tensor, photos: Tensor, pixels: Tensor, radius_px: Tensor | float) -> Tensor:
    """[5, K]: the values of [B, H, W] at the pixels, and at the corners of a square about each."""
    corners = pixels.new_tensor([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])[:, :, None]
    x, y = (pixels.T + corners * radius_px).long().unbind(dim=1)
    return maps[photos, y.clamp(0, maps.shape[1] - 1), x.clamp(0, maps.shape[2] - 1)]


def _depths(batch: list[PhotoPixels], photos: Tensor, pixels: Tensor) -> Tensor:
    """None is taken at a surface's edge, where a sensor is least sure and keypoints are most common."""
    if all(picture.depth is None for picture in batch):
        return pixels.new_zeros(len(pixels))
    maps = [np.zeros(each.rgb.shape[:2], np.float32) if each.depth is None else each.depth for each in batch]
    around = _all_around(torch.from_numpy(np.stack(maps)).to(pixels.device), photos, pixels, 3.0)
    return around[0] * (around.amax(dim=0) < 1.06 * around.amin(dim=0))
