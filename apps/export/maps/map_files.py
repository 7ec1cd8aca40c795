"""A surface as PLY or GLB, with its faces or as points alone. docs/exporting.md describes both."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from plyfile import PlyData, PlyElement

from apps.export.maps.fuse import Surface
from apps.export.maps.object_labels import VertexLabels
from apps.export.maps.pieces import pieces_of
from utils.atomic_write import write_bytes
from utils.srgb import linear_light
from utils.upright_rotation import upright_rotation

Origin = tuple[float, float, float]
_GL_POINTS = 0
_LINEAR = (65535 * linear_light(np.arange(256) / 255)).round().astype("<u2")
# glTF's default material is metal. The mesh is open, so its back shows too.
_MATTE = {"name": "matte", "pbrMetallicRoughness": {"metallicFactor": 0, "roughnessFactor": 1}, "doubleSided": True}


def write_map(
    path: Path, surface: Surface, labels: VertexLabels, origin: Origin, *, with_faces: bool, up: Sequence[float]
) -> None:
    """A GLB has a node for each thing, which rotates `up` to +y."""
    if path.suffix.lower() == ".glb":
        placement = upright_rotation(up, "y")
        placement[:, 3] = placement @ (*origin, 1)
        content = _glb(surface, labels, placement, with_faces)
    else:
        content = _ply(surface, labels, origin, with_faces)
    write_bytes(path, content)


def _ply(surface: Surface, labels: VertexLabels, origin: Origin, with_faces: bool) -> bytes:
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


def _glb(surface: Surface, labels: VertexLabels, placement: np.ndarray, with_faces: bool) -> bytes:
    """glTF's colours are linear, for which a byte is too coarse in the dark. It has no 32-bit integer attributes."""
    from trimesh import Scene, Trimesh  # which takes half a second
    from trimesh.exchange.gltf import export_glb

    scene = Scene()
    for piece in pieces_of(surface, labels, with_faces=with_faces):
        own, ones = piece.surface, np.ones(len(piece.surface.vertices), "f4")
        colors = _LINEAR[np.pad(own.colors, ((0, 0), (0, 1)), constant_values=255)]  # trimesh's own colours are bytes
        mesh = Trimesh(
            own.vertices,
            own.faces if with_faces else own.faces[:1],  # trimesh's own point clouds hold nothing but colours
            vertex_normals=own.normals,
            vertex_attributes={"_COLOR": colors, "_OBJECT_ID": piece.id * ones, "_LABEL": piece.label * ones},
            metadata={"labels": labels.words, "voxel": surface.voxel},
            process=False,
        )
        scene.add_geometry(mesh, geom_name=piece.name, transform=placement)

    def finish(tree: dict[str, Any]) -> None:
        tree["materials"] = [_MATTE]
        for primitive in (mesh["primitives"][0] for mesh in tree["meshes"]):
            primitive["attributes"]["COLOR_0"] = accessor = primitive["attributes"].pop("_COLOR")
            tree["accessors"][accessor]["normalized"], primitive["material"] = True, 0
            if not with_faces:
                primitive["mode"] = _GL_POINTS
                del primitive["indices"]

    return export_glb(scene, include_normals=True, tree_postprocessor=finish)
