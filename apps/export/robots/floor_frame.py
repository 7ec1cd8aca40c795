"""The frame that ROS and MuJoCo expect: metres, with z up from the floor."""

from collections.abc import Sequence

import numpy as np
import torch

from apps.export.maps.depth_maps import DepthMap
from apps.export.settings import ExportSettings
from runs.run import Run
from semantics.up_direction import up_of
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

_LAYER = 0.015  # a floor's thickness, as a fraction of the typical depth
_MOST_SAMPLES, _MOST_POINTS = 400_000, 20_000
_SLOPES = np.tan(np.radians(np.arange(-6, 6.1, 0.5)))  # by which the run's up may be off
_LEAST_AREA = 0.25  # of the largest level surface's
_LEAST_CONTRAST = 3.0  # over the median layer, which only cuts through walls and things
_MOST_BELOW = 0.25  # of all surface: a layer with more beneath it is no floor


def metres_per_unit(run: Run, settings: ExportSettings) -> float:
    if settings.scale is None and not run.is_metric:
        raise UserError(
            f"format={settings.format} is in metres, and run '{run.folder}' has no known unit. Give scale, in metres "
            "to its unit: a thing's true length over its size in scripts/objects.py, or 1 if its poses are in metres."
        )
    return settings.scale or 1.0


def floor_frame(run: Run, settings: ExportSettings, maps: Sequence[DepthMap], typical_depth: float) -> np.ndarray:
    """[4, 4] from coordinates about the model's origin. That origin lies over the new one, and x keeps its heading."""
    up, layer = np.array(settings.up or up_of(run).tolist()), _LAYER * typical_depth
    rotation = upright_rotation(up, "z")[:3, :3]
    if settings.floor is not None:
        height = settings.floor - rotation[2] @ run.model.origin
    else:
        points = _evenly_spread(maps, layer) @ rotation.T
        if (plane := _floor_plane(points, layer, _SLOPES if settings.up is None else np.zeros(1))) is None:
            print("The photos show no floor, so heights are from the lowest surface. To set another, give floor.")
            plane = np.array([0, 0, np.quantile(points[:, 2], 0.005)])
        normal = np.array([-plane[0], -plane[1], 1])
        up, height = normal @ rotation, plane[2] / np.linalg.norm(normal)
    frame = upright_rotation(up, "z")
    frame[2, 3] = -height
    frame[:3] *= metres_per_unit(run, settings)
    return frame


def from_capture(run: Run, frame: np.ndarray) -> list[list[float]]:
    """The same frame from the capture's own coordinates, for a file's reader."""
    matrix = frame.copy()
    matrix[:3, 3] -= frame[:3, :3] @ run.model.origin
    return matrix.tolist()


def _evenly_spread(maps: Sequence[DepthMap], spacing: float) -> np.ndarray:
    """Float64 [P, 3] on the surfaces, as many for each area however often it was seen."""
    stride = 1 + sum(each.depth.numel() for each in maps) // _MOST_SAMPLES
    points = torch.cat([each.points()[::stride] for each in maps]).cpu().double().numpy()
    cells = np.floor(points / spacing).astype(np.int64)
    _, first = np.unique((cells - cells.min(axis=0)) @ [2**42, 2**21, 1], return_index=True)
    return points[first[:: len(first) // _MOST_POINTS + 1]]


def _floor_plane(points: np.ndarray, layer: float, slopes: np.ndarray) -> np.ndarray | None:
    """a, b and c of z = ax + by + c: the lowest large layer, at the slopes at which the layers are sharpest."""

    def layers(slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heights = points[:, 2] - points[:, :2] @ slope
        halves = np.bincount(((heights - heights.min()) * (2 / layer)).astype(int))
        return heights, np.convolve(halves, [1, 1])

    slope = max((np.array([a, b]) for a in slopes for b in slopes), key=lambda each: (layers(each)[1] ** 2).sum())
    heights, counts = layers(slope)
    is_large = counts >= max(_LEAST_AREA * counts.max(), _LEAST_CONTRAST * np.median(counts[counts > 0]))
    is_peak = is_large & (counts >= np.pad(counts[1:], (0, 1)))
    height = heights.min() + is_peak.argmax() * layer / 2
    if not is_peak.any() or (heights < height - 2 * layer).mean() > _MOST_BELOW:
        return None
    plane, across = np.array([*slope, height]), points.copy()
    across[:, 2] = 1
    free = [0, 1, 2] if len(slopes) > 1 else [2]
    for _ in range(5):
        errors = points[:, 2] - across @ plane
        is_on = np.abs(errors) < layer
        plane[free] += np.linalg.lstsq(across[is_on][:, free], errors[is_on], rcond=None)[0]
    return plane
