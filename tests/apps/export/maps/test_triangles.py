import numpy as np
import pytest
import torch
import trimesh

from apps.export.maps.triangles import extract_triangles
from apps.export.maps.volume import BLOCK, Volume, cube, pack


def mesh_of(distance, device):
    """Of a function of the voxels from -16 to 15."""
    blocks = cube(4, device) - 2
    volume = Volume(pack(blocks), 1.0, 0.1)
    volume.sums[:] = distance((BLOCK * blocks[:, None] + cube(BLOCK, device)).float())
    volume.weights[:], volume.views[:] = 1, 1
    return trimesh.Trimesh(*(part.cpu().numpy() for part in extract_triangles(volume, 1)), process=False)


def test_a_ball_is_closed_faces_outwards_and_loses_a_speck_beside_it(device):
    mesh = mesh_of(lambda at: torch.minimum(at.norm(dim=2) - 10.3, (at - 13).norm(dim=2) - 1.2), device)
    assert mesh.is_watertight and mesh.volume == pytest.approx(4 / 3 * np.pi * 10.3**3, rel=0.01)
    assert np.abs(np.linalg.norm(mesh.vertices, axis=1) - 10.3).max() < 0.02


def test_every_case_of_a_cube_joins_its_neighbours(device):
    noise = torch.randn(64, BLOCK**3, generator=torch.Generator().manual_seed(0)).to(device)
    mesh = mesh_of(lambda at: noise.where(at.abs().amax(dim=2) < 14, 1), device)
    assert mesh.is_watertight and mesh.is_winding_consistent


def test_a_surface_through_the_voxels_has_one_vertex_at_each(device):
    mesh = mesh_of(lambda at: at[..., 0] + at[..., 1] - at[..., 2], device)
    assert len(np.unique(mesh.vertices, axis=0)) == len(mesh.vertices) and mesh.area_faces.min() > 0.1
    assert np.allclose(mesh.face_normals, np.array([1, 1, -1]) / 3**0.5)
