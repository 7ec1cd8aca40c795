"""A model's surfaces, fused from the depth that it renders in the run's cameras."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from apps.export.maps.depth_maps import DepthMap, disagreement, render_depth_maps, typical_sizes
from apps.export.maps.triangles import extract_triangles
from apps.export.maps.volume import MOST_BLOCKS, Volume, blocks_near
from apps.export.settings import ExportSettings
from apps.rendering.surfaces import training_cameras
from runs.run import Run
from utils.sum_by import sum_by
from utils.user_error import UserError

_SCENE_SIDE_PX, _OBJECT_SIDE_PX = 480, 960  # at most
_VOXEL_PIXELS = 2.0  # the default voxel, in the widths that a pixel typically covers
_LEAST_VOXEL_PIXELS = 0.25
_REACH = 4.0  # the default max_depth, in typical depths
# A surface is lost where the views place it further apart than the band about it, and a wide band thickens thin things.
_LEAST_BAND, _BAND_GAPS = 0.025, 5.0  # of the depth, and in typical gaps between two views
_COARSER = 1.3
_FEW_VIEWS = 8  # with more, a surface needs two of them


@dataclass(frozen=True)
class FusedSurface:
    vertices: np.ndarray  # float64 [V, 3], measured from the model's origin
    faces: np.ndarray  # int64 [F, 3]
    normals: np.ndarray  # float32 [V, 3], towards free space
    colors: np.ndarray  # uint8 [V, 3]
    voxel: float
    view_gap: float  # how far apart two views typically place a surface

    def transformed(self, similarity: np.ndarray) -> "FusedSurface":
        """Under a [4, 4] of a rotation, one scale and a translation."""
        linear, scale = similarity[:3, :3], float(np.linalg.norm(similarity[0, :3]))
        vertices, normals = self.vertices @ linear.T + similarity[:3, 3], self.normals @ (linear.T / scale).astype("f4")
        return replace(
            self, vertices=vertices, normals=normals, voxel=scale * self.voxel, view_gap=scale * self.view_gap
        )


def depth_maps_of(
    run: Run, settings: ExportSettings, rows: Tensor | None = None, side_px: int | None = None
) -> tuple[list[DepthMap], float, float]:
    """Measured from the model's origin, with their `typical_sizes`. Of the Gaussians at `rows`, bool [N], or of all."""
    side_px = side_px or (_SCENE_SIDE_PX if rows is None else _OBJECT_SIDE_PX)
    cameras = [
        camera.seen_from(run.model.origin).shrunk_to(side_px)
        for camera in training_cameras(run, settings.views, "a map")
    ]
    centered = replace(run.model, origin=(0.0, 0.0, 0.0))  # as the cameras are, so that float32 is precise enough
    maps = list(render_depth_maps(centered, _progress(cameras, "Rendering depth"), rows))
    if not maps:
        raise UserError(f"no camera of '{run.folder}' sees a solid surface to map. Train for longer, or raise views.")
    typical_depth, pixel_width = typical_sizes(maps)
    return [each.within(settings.max_depth or _REACH * typical_depth) for each in maps], typical_depth, pixel_width


@torch.no_grad()
def fuse_surface(
    maps: Sequence[DepthMap], typical_depth: float, pixel_width: float, voxel: float | None
) -> FusedSurface:
    gap = disagreement(maps)
    volume = Volume(*_blocks(maps, voxel, pixel_width), max(_LEAST_BAND, _BAND_GAPS * gap))
    for each in _progress(maps, "Fusing"):
        volume.add(each)
    vertices, faces = extract_triangles(volume, least_views=2 if len(maps) > _FEW_VIEWS else 1)
    if len(faces) == 0:
        raise UserError(
            f"the views agree on no surface at a voxel of {volume.voxel:.3g}, where they typically see "
            f"{typical_depth:.3g} far. Change voxel or max_depth."
        )
    normals, vertices = _normals(vertices, faces), vertices * volume.voxel
    points, triangles, outwards, colors = (
        part.cpu().numpy() for part in (vertices, faces, normals, _colors(maps, vertices.float(), volume))
    )
    return FusedSurface(points, triangles, outwards, colors, volume.voxel, gap * typical_depth)


def _blocks(maps: Sequence[DepthMap], given: float | None, pixel_width: float) -> tuple[Tensor, float]:
    """Their keys, and the voxel: the given one, or the finest default at which they fit."""
    if given is not None and given < (least := _LEAST_VOXEL_PIXELS * pixel_width):
        raise UserError(f"voxel is {given:g}, far finer than the views' pixels; give {_rounded_up(least):g} or more.")
    voxel = given or _rounded_up(_VOXEL_PIXELS * pixel_width)
    while (keys := blocks_near(maps, voxel)) is None:
        if given is not None:
            raise UserError(
                f"voxel is {given:g}, at which the map needs more than {MOST_BLOCKS:,} blocks of voxels. "
                "Raise it or leave it out, lower max_depth, or choose one object."
            )
        voxel = _rounded_up(_COARSER * voxel)
    return keys, voxel


def _rounded_up(length: float) -> float:
    """To two digits."""
    step = 10.0 ** (math.floor(math.log10(length)) - 1)
    return math.ceil(length / step) * step


def _colors(maps: Sequence[DepthMap], vertices: Tensor, volume: Volume) -> Tensor:
    """The mean over the views, in which those that see the vertex itself, and from near, count most."""
    sums, totals = torch.zeros_like(vertices), torch.zeros_like(vertices[:, 0])
    for each in maps:
        pixels, z, depth = each.look_up(vertices)
        rows = depth.nonzero()[:, 0]
        z, depth = z[rows], depth[rows]
        weights = (volume.voxel / z) ** 2 / (1 + ((depth - z) / volume.truncation(depth)) ** 2) ** 3
        sums[rows] += weights[:, None] * each.rgb.view(-1, 3)[pixels[rows]]
        totals[rows] += weights
    return (sums / totals[:, None]).nan_to_num().round().byte()


def _normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """The area-weighted mean of each vertex's faces'. `vertices` are in voxels."""
    a, b, c = (vertices[corner] for corner in faces.T)
    areas = torch.linalg.cross(b - a, c - a).float()
    return F.normalize(torch.stack([sum_by(corner, areas, len(vertices)) for corner in faces.T]).sum(dim=0), dim=1)


def _progress(items: Sequence, label: str) -> tqdm:
    return tqdm(items, label, unit="view", leave=False, disable=None)
