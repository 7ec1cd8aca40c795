"""TSDF fusion (Curless and Levoy, 1996), kept only in blocks of voxels near a surface (Niessner et al., 2013)."""

from collections.abc import Iterator, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.export.maps.depth_maps import DepthMap

BLOCK = 8  # voxels along a side
MOST_BLOCKS = 2**16  # 400 MB
_KEY_BITS = 20
_REACH = 2 ** (_KEY_BITS - 1)  # voxels from the middle
_BLOCKS_PER_PASS = {"cpu": 256, "cuda": 16_384}
_TRUNCATION_VOXELS = 4


def pack(cells: Tensor) -> Tensor:
    """int64 [..., 3] within _REACH of zero, as one sortable key each."""
    x, y, z = (cells + _REACH).unbind(-1)
    return (x << 2 * _KEY_BITS) | (y << _KEY_BITS) | z


def unpack(keys: Tensor) -> Tensor:
    return torch.stack([keys >> 2 * _KEY_BITS, keys >> _KEY_BITS, keys], dim=-1) % (2 * _REACH) - _REACH


def cube(side: int, device: torch.device) -> Tensor:
    """int64 [side^3, 3], with z running fastest."""
    return torch.cartesian_prod(*[torch.arange(side, device=device)] * 3)


def blocks_near(maps: Sequence[DepthMap], voxel: float) -> Tensor | None:
    """The sorted keys of the blocks that hold the wanted surfaces, or None if they are too many or too far apart."""
    keys = torch.empty(0, dtype=torch.int64, device=maps[0].depth.device)
    for each in maps:
        cells = (torch.cat([each.points(-1.5 * voxel), each.points(1.5 * voxel)]) / (BLOCK * voxel)).floor()
        keys = torch.cat([keys, pack(cells.long()).unique_consecutive()]).unique()
        if len(keys) > MOST_BLOCKS or (cells.abs() > _REACH // BLOCK - 2).any():
            return None
    return keys


class Volume:
    """Voxel (i, j, k) is the point `voxel` * (i, j, k). Distances are in -1..1, and positive in free space."""

    def __init__(self, keys: Tensor, voxel: float, band: float) -> None:
        """Distances are cut off at `band` times the depth that they were seen at, or at a few voxels."""
        self.keys, self.voxel, self._band = keys, float(voxel), band
        self.sums, self.weights, self.views = torch.zeros(3, len(keys), BLOCK**3, device=keys.device)
        self._corners = unpack(keys) * (BLOCK * self.voxel)
        self._offsets = cube(BLOCK, keys.device) * self.voxel

    def truncation(self, depth: Tensor) -> Tensor:
        return (self._band * depth).clamp_min(_TRUNCATION_VOXELS * self.voxel)

    def add(self, seen: DepthMap) -> None:
        """Near views count for more. Space behind a surface is unknown to this view, so it is left alone."""
        for blocks in self._blocks_in(seen).split(_BLOCKS_PER_PASS[self.keys.device.type]):
            pixels, z, depth = seen.look_up((self._corners[blocks, None] + self._offsets).view(-1, 3))
            distances = ((depth - z) / self.truncation(depth)).clamp_max(1)
            counts = (depth > 0) & (distances > -1) & (seen.is_wanted.view(-1)[pixels] | (distances == 1))
            weights = (self.voxel * seen.camera.fx / depth).where(counts, 0) * (1 + distances.clamp_max(0))
            self.sums[blocks] += (weights * distances).view(-1, BLOCK**3)
            self.weights[blocks] += weights.view(-1, BLOCK**3)
            self.views[blocks] += counts.view(-1, BLOCK**3)

    def distances(self, least_views: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Some blocks at a time: their coordinates [B, 3], and their voxels with the next ones, [B, 9, 9, 9].

        It is NaN where too few views saw.
        """
        known = (self.sums / self.weights).where(self.views >= least_views, torch.nan)
        known = F.pad(known, (0, 0, 0, 1), value=torch.nan).view(-1, BLOCK, BLOCK, BLOCK)
        around = cube(2, self.keys.device)
        for blocks in unpack(self.keys).split(_BLOCKS_PER_PASS[self.keys.device.type]):
            keys = pack(blocks + around[:, None])
            rows = torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)
            grids = known.new_empty(len(blocks), BLOCK + 1, BLOCK + 1, BLOCK + 1)
            sides = product([(slice(BLOCK), slice(BLOCK)), (slice(BLOCK, None), slice(1))], repeat=3)  # to, from
            for neighbours, (x, y, z) in zip(rows.where(self.keys[rows] == keys, len(self.keys)), sides, strict=True):
                grids[:, x[0], y[0], z[0]] = known[:, x[1], y[1], z[1]][neighbours]
            yield blocks, grids

    def _blocks_in(self, seen: DepthMap) -> Tensor:
        camera, pose = seen.camera, seen.camera.world_to_camera.to(self._corners)
        x, y, z = ((self._corners + BLOCK * self.voxel / 2) @ pose[:3, :3].T + pose[:3, 3]).T
        radius, is_inside = BLOCK * self.voxel, z > -BLOCK * self.voxel
        axes = (x, camera.fx, camera.cx, camera.width), (y, camera.fy, camera.cy, camera.height)
        for along, focal, middle, side in axes:
            for sign, slope in (-1, middle / focal), (1, (side - middle) / focal):
                is_inside &= sign * along - slope * z < radius * (1 + slope**2) ** 0.5
        return is_inside.nonzero()[:, 0]
