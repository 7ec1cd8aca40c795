"""A surface as PLY or GLB, with its faces or as points alone. docs/exporting.md describes both."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from apps.export.maps.fuse import FusedSurface
from apps.export.maps.object_labels import VertexLabels
from apps.export.maps.pieces import pieces_of
from runs.gltf_container import GlbNode, write_glb
from utils.atomic_write import write_bytes
from utils.srgb import linear_light
from utils.upright_rotation import upright_rotation

Origin = tuple[float, float, float]
_LINEAR = (65535 * linear_light(np.arange(256) / 255)).round().astype("<u2")
# glTF's default material is metal. The mesh is open, so its back shows too.
_MATTE = {"name": "matte", "pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 1}, "doubleSided": True}


def write_map(
    path: Path, surface: FusedSurface, labels: VertexLabels, origin: Origin, *, with_faces: bool, up: Sequence[float]
) -> None:
    """A GLB has a node for each thing, which rotates `up` to +y."""
    if path.suffix.lower() == ".glb":
        placement = upright_rotation(up, "y")
        placement[:, 3] = placement @ (*origin, 1)
        _write_glb(path, surface, labels, placement, with_faces)
    else:
        write_bytes(path, _ply(surface, labels, origin, with_faces))


def _ply(surface: FusedSurface, labels: VertexLabels, origin: Origin, with_faces: bool) -> bytes:
    positions = (surface.vertices + origin).astype("<f8" if any(origin) else "<f4")
    columns = [*positions.T, *surface.normals.T, *surface.colors.T, labels.object_ids, labels.labels]
    vertices = np.rec.fromarrays(columns, formats=None, names="x,y,z,nx,ny,nz,red,green,blue,object_id,label")
    elements = [PlyElement.describe(vertices, "vertex")]
    if with_faces:
        elements.append(PlyElement.describe(np.zeros(len(surface.faces), [("vertex_indices", "<i4", 3)]), "face"))
    comments = [f"label {number} {json.dumps(word)}" for number, word in enumerate(labels.words)]
    header = PlyData(elements, byte_order="<", comments=[f"feature3dgs map, voxel {surface.voxel:g}", *comments]).header
    # plyfile would write the faces one at a time.
    faces = np.empty(len(surface.faces) if with_faces else 0, [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, surface.faces[: len(faces)]
    return b"".join([header.encode(), b"\n", vertices.tobytes(), faces.tobytes()])


def _write_glb(
    path: Path, surface: FusedSurface, labels: VertexLabels, placement: np.ndarray, with_faces: bool
) -> None:
    """glTF's colours are linear, for which a byte is too coarse in the dark. It has no 32-bit integer attributes."""
    nodes, extras = [], {"labels": labels.words, "voxel": surface.voxel}
    for piece in pieces_of(surface, labels, with_faces=with_faces):
        own, ones = piece.surface, np.ones((len(piece.surface.vertices), 1), "f4")
        attributes = {"POSITION": own.vertices.astype("f4"), "NORMAL": own.normals}
        attributes["COLOR_0"] = _LINEAR[np.pad(own.colors, ((0, 0), (0, 1)), constant_values=255)]
        attributes |= {"_OBJECT_ID": piece.id * ones, "_LABEL": piece.label * ones}
        node = {"name": piece.name, "matrix": placement.T.ravel().tolist()}
        mesh = {"name": piece.name, "extras": extras}
        nodes.append(GlbNode(attributes, own.faces if with_faces else None, node, mesh, {"material": 0}))
    write_glb(path, nodes, {}, materials=[_MATTE])
