"""The zero level of a volume as triangles, by marching cubes on its device."""

import torch
from torch import Tensor

from apps.export.maps.cube_cases import cube_cases
from apps.export.maps.volume import BLOCK, Volume, cube, pack, unpack
from utils.connected_components import connected_components

_LEAST_ISLAND = 100  # vertices


def extract_triangles(volume: Volume, least_views: int) -> tuple[Tensor, Tensor]:
    """float64 vertices [V, 3] in voxels, and int64 faces [F, 3], anticlockwise as seen from free space."""
    corners, cases = cube(2, volume.keys.device), cube_cases().to(volume.keys.device)
    marched = [_march(blocks, grids, corners, cases) for blocks, grids in volume.distances(least_views)]
    edges, faces = torch.cat([edges for edges, _ in marched]).unique(return_inverse=True)
    fractions = volume.sums.new_empty(len(edges))
    fractions[faces] = torch.cat([fractions for _, fractions in marched])  # all of an edge's cubes give the same
    vertices = unpack(edges >> 3) + corners[edges & 7] * fractions.double()[:, None]
    faces = _without_islands(faces[(faces != faces.roll(1, dims=1)).all(dim=1)], len(vertices))
    is_used = torch.zeros_like(edges, dtype=torch.bool).index_fill_(0, faces.flatten(), True)
    return vertices[is_used], (is_used.cumsum(dim=0) - 1)[faces]


def _march(blocks: Tensor, grids: Tensor, corners: Tensor, cases: Tensor) -> tuple[Tensor, Tensor]:
    """[T, 3] each: the edge of the grid that a triangle's vertex is on, and how far along it.

    An edge is 8 times its lower voxel's key, plus its direction as a corner's number: 0 for the voxel itself.
    Triangles that only part the inside from what no view saw are left out.
    """
    inside = (grids < 0).byte()
    inside = inside[:, :, :, :-1] | inside[:, :, :, 1:] << 1
    inside = inside[:, :, :-1] | inside[:, :, 1:] << 2
    inside = inside[:, :-1] | inside[:, 1:] << 4
    block, x, y, z = ((inside > 0) & (inside < 255)).nonzero().T
    dx, dy, dz = corners.T
    distances = grids[block[:, None], x[:, None] + dx, y[:, None] + dy, z[:, None] + dz]
    keys = pack(blocks[block] * BLOCK + torch.stack([x, y, z], dim=1))
    case = inside[block, x, y, z].long()

    cell, slot = (cases[:, :, 0, 0] >= 0)[case].nonzero().T
    low, high = cases[case[cell], slot].unbind(dim=2)
    at_low, at_high = distances[cell[:, None], low], distances[cell[:, None], high]
    low, high = low.where(at_high != 0, high), high.where(at_low != 0, low)
    edges = 8 * (keys[cell, None] + (pack(corners) - pack(corners[0]))[low]) + high - low
    fractions = (at_low / (at_low - at_high)).where(at_high != 0, 0)
    known = (at_low + at_high).sum(dim=1).isfinite().nonzero()[:, 0]
    return edges[known], fractions[known]


def _without_islands(faces: Tensor, count: int) -> Tensor:
    """Specks, unless there is nothing larger."""
    if len(faces) == 0:
        return faces
    islands = connected_components(torch.cat([faces[:, :2], faces[:, 1:]]), count)
    sizes = islands.bincount()
    return faces[sizes[islands[faces[:, 0]]] >= min(_LEAST_ISLAND, int(sizes.max()))]
