"""A large frame a few rows at a time, since blending features keeps every weight of every pixel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera, Rendering
from rasterizer.frame import TILE_SIDE, FrameOptions, Gaussians
from rasterizer.split_frame import Projection, SplatFrame

STRIP_BYTES = 2**29
_WEIGHT_BYTES_PER_PIXEL = 1024  # in a trained scene
_CENTER_Y, _TILE_Y, _TILES_HIGH = 1, 13, 15  # words of csrc/shared/splat.h's Splat


class Strip(NamedTuple):
    rows: slice  # of the frame
    rgb: Tensor  # [3, h, W]
    depth: Tensor  # [h, W]
    alpha: Tensor  # [h, W]
    features: Tensor | None  # [h, W, C], decoded


@torch.no_grad()
def render_strips(model: GaussianModel, camera: Camera, strip_bytes: int | None = None) -> Iterator[Strip]:
    """`model.render(camera)` from top to bottom, in about `strip_bytes` at a time, by default STRIP_BYTES.

    The Gaussians are projected once, for the whole frame. A camera for each strip would leave seams, because a splat's
    shape depends on how far outside the image its centre lies.
    """
    stored = 0 if model.features is None else model.features.shape[1]
    bytes_per_row = camera.width * (_WEIGHT_BYTES_PER_PIXEL + 4 * (stored + model.channels))
    height = max(1, (strip_bytes or STRIP_BYTES) // (bytes_per_row * TILE_SIDE)) * TILE_SIDE
    if height >= camera.height:
        view = model.render(camera)
        features = None if view.features is None else model.decode(view.features.permute(1, 2, 0))
        yield Strip(slice(0, camera.height), view.rgb, view.depth, view.alpha, features)
        return
    options, camera = FrameOptions(model.near, antialiased=model.antialiased), camera.seen_from(model.origin)
    columns = model.means, model.quats, model.log_scales.exp(), model.opacity_logits.sigmoid(), model.sh
    projection = Projection(Gaussians(*(column.contiguous() for column in columns)), camera, options)
    background = model.means.new_tensor(model.background)
    for top in range(0, camera.height, height):
        rows = slice(top, min(top + height, camera.height))
        splats, chosen = _splats_in(projection.splats, rows)
        features = None if model.features is None else model.features[projection.rows[chosen].long()]
        frame = SplatFrame(splats, features, background, replace(camera, height=rows.stop - top), options)
        rgb, depth, alpha = frame.blend()
        features = None if features is None else frame.blend_features()
        del frame  # with its weights
        yield Strip(rows, rgb, depth, alpha, None if features is None else model.decode(features))


def render_decoded(model: GaussianModel, camera: Camera) -> Rendering:
    """With features in the teacher's channels, [C, H, W]. Beside those it holds only one strip's."""
    view = model.render(camera, with_features=False)
    if model.features is None:
        return view
    features = model.features.new_empty(camera.height, camera.width, model.channels)
    for strip in render_strips(model, camera):
        assert strip.features is not None
        features[strip.rows] = strip.features
    return replace(view, features=features.permute(2, 0, 1))


def _splats_in(splats: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
    """Those that reach the rows, as an image of only these rows has them; and their places among `splats`."""
    first_tile, end_tile = rows.start // TILE_SIDE, -(-rows.stop // TILE_SIDE)
    starts = splats[:, _TILE_Y].clamp_min(first_tile)
    tile_rows = (splats[:, _TILE_Y] + splats[:, _TILES_HIGH]).clamp_max(end_tile) - starts
    chosen = (tile_rows > 0).nonzero()[:, 0]
    inside = splats[chosen]
    inside[:, _TILE_Y], inside[:, _TILES_HIGH] = starts[chosen] - first_tile, tile_rows[chosen]
    inside.view(torch.float32)[:, _CENTER_Y] -= rows.start
    return inside, chosen
