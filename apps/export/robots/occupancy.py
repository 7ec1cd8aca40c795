"""format=occupancy: where a robot can drive, as the YAML and PGM that ROS's map_server and Nav2 load."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image
from torch import Tensor

from apps.export.maps.depth_maps import DepthMap
from apps.export.maps.fuse import depth_maps_of
from apps.export.robots.floor_frame import floor_frame, from_capture
from apps.export.settings import ExportSettings
from runs.run import Run
from utils.user_error import UserError

FILES = ("map.yaml", "map.pgm")
OCCUPIED, UNKNOWN, FREE = 0, 205, 254  # as map_saver writes them
_THRESHOLDS = {"occupied_thresh": 0.65, "free_thresh": 0.196}  # at Nav2's default of 0.25, unknown would load as free
MOST_VOXELS = 2**27  # 1 GB
_VOXELS_PER_PASS = 2**22
_LEAST_VIEWS, _FEW_VIEWS = 2, 8  # that must agree on a voxel, unless there are only few
_LEAST_SEEN = 0.5  # of a cell's heights, for it to be free
_LOWEST = 1 / 3  # of them, of which one must be seen too: an obstacle stands on the floor


def write_occupancy(folder: Path, run: Run, settings: ExportSettings) -> str:
    """Returns a summary."""
    maps, typical_depth, _ = depth_maps_of(run, settings)
    frame = floor_frame(run, settings, maps, typical_depth)
    cells, corner = _cells(maps, frame, settings)
    Image.fromarray(cells.T.flip(0).contiguous().cpu().numpy()).save(folder / FILES[1])
    origin = [round(index * settings.resolution, 9) for index in corner]
    keys = {"image": FILES[1], "mode": "trinary", "resolution": settings.resolution, "origin": [*origin, 0.0]}
    keys |= {"negate": 0, **_THRESHOLDS, "capture_to_map": from_capture(run, frame)}
    (folder / FILES[0]).write_text(yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, width=200))
    free, occupied = (int((cells == kind).sum()) * settings.resolution**2 for kind in (FREE, OCCUPIED))
    low, high = settings.heights
    return (
        f"{cells.shape[0]} x {cells.shape[1]} cells of {settings.resolution:g} m. From {low:g} to {high:g} m above the "
        f"floor, {free:.1f} square metres are free and {occupied:.1f} occupied"
    )


def _cells(maps: Sequence[DepthMap], frame: np.ndarray, settings: ExportSettings) -> tuple[Tensor, list[int]]:
    """uint8 [X, Y], cut to what is known, and the first one's x and y in cells from the frame's origin."""
    hits, passes, corner = _count_views(maps, frame, settings)
    least = _LEAST_VIEWS if len(maps) > _FEW_VIEWS else 1
    is_occupied = ((hits >= least) & (hits >= passes)).any(dim=2)
    is_seen = passes > 0
    is_free = is_seen.sum(dim=2, dtype=torch.int16) >= _LEAST_SEEN * is_seen.shape[2]
    is_free &= is_seen[..., : round(_LOWEST * is_seen.shape[2]) or 1].any(dim=2)
    cells = torch.where(is_occupied, OCCUPIED, torch.where(is_free, FREE, UNKNOWN)).byte()
    if not (known := (cells != UNKNOWN).nonzero()).numel():
        raise UserError(f"heights is {settings.heights}, and no photo saw that space. Check it, scale and floor.")
    (left, bottom), (right, top) = known.amin(dim=0).tolist(), known.amax(dim=0).tolist()
    padded = torch.nn.functional.pad(cells[left : right + 1, bottom : top + 1], (1, 1, 1, 1), value=UNKNOWN)
    return padded, [corner[0] + left - 1, corner[1] + bottom - 1]


def _count_views(
    maps: Sequence[DepthMap], frame: np.ndarray, settings: ExportSettings
) -> tuple[Tensor, Tensor, list[int]]:
    """int16 [X, Y, Z]: how many views have surface in each voxel, and how many others saw past its centre."""
    (low, high), side, device = settings.heights, settings.resolution, maps[0].depth.device
    layers = max(1, round((high - low) / side))
    to_voxels = np.diag([1 / side, 1 / side, layers / (high - low), 1]) @ frame
    to_voxels[2, 3] -= low * layers / (high - low)
    forth, back = (torch.tensor(each[:3], device=device).float() for each in (to_voxels, np.linalg.inv(to_voxels)))

    def voxels_of(points: Tensor) -> Tensor:
        return (points @ forth[:, :3].T + forth[:, 3]).floor().long()

    reached = (voxels_of(torch.cat([each.points(), each.camera.center[None].to(forth)]))[:, :2] for each in maps)
    windows = torch.stack([torch.stack(each.aminmax(dim=0)) for each in reached]).cpu()
    corner = windows[:, 0].amin(dim=0)
    width, length = (windows[:, 1].amax(dim=0) + 1 - corner).tolist()
    if width * length * layers > MOST_VOXELS:
        raise UserError(
            f"resolution is {side:g}, at which the scene's {width * side:,.0f} x {length * side:,.0f} m need more than "
            f"{MOST_VOXELS:,} voxels. Raise it, check scale, or narrow heights or max_depth."
        )
    hits, passes = torch.zeros(2, width, length, layers, dtype=torch.int16, device=device)
    for each, (first, last) in zip(maps, windows, strict=True):
        (left, bottom), (right, top) = (first - corner).tolist(), (last + 1 - corner).tolist()
        start = torch.nn.functional.pad(first, (0, 1)).to(device)
        x, y, z = (voxels_of(each.points()) - start).T
        is_hit = torch.zeros(right - left, top - bottom, layers + 2, dtype=torch.bool, device=device)
        is_hit[x, y, z.clamp(-1, layers) + 1] = True
        is_hit = is_hit[..., 1:-1]
        hits[left:right, bottom:top] += is_hit
        xs, ys, zs = (
            (torch.arange(count, device=device) + start[axis] + 0.5)[:, None] * back[:, axis]
            for axis, count in enumerate(is_hit.shape)
        )
        across, rows = ys[:, None] + zs + back[:, 3], max(1, _VOXELS_PER_PASS // is_hit[0].numel())
        parts = xs.split(rows), is_hit.split(rows), passes[left:right, bottom:top].split(rows)
        for some, hit, counts in zip(*parts, strict=True):
            _, own_depth, depth = each.look_up((some[:, None, None] + across).view(-1, 3))
            counts += ((own_depth > 0) & (own_depth < depth)).view_as(hit) & ~hit
    return hits, passes, corner.tolist()
