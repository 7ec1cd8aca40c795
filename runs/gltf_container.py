"""As much of glTF 2.0 as points and meshes need: the GLB container, buffers, accessors and nodes."""

import base64
import json
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from utils.atomic_write import atomic_write
from utils.user_error import UserError

_HEADER = struct.Struct("<4sII")  # magic, version, length
_CHUNK = struct.Struct("<I4s")  # length, kind
_COMPONENTS = {5120: "|i1", 5121: "|u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_GL_POINTS, _GL_TRIANGLES = 0, 4
_GL_ARRAY_BUFFER, _GL_ELEMENT_ARRAY_BUFFER = 34962, 34963


class GlbNode(NamedTuple):
    """With a mesh of one primitive. The dictionaries are further keys of the three."""

    attributes: dict[str, np.ndarray]  # [N, 1 to 4] each: float32, or four normalised bytes or shorts
    faces: np.ndarray | None  # [F, 3]; None for points
    node: dict[str, Any]
    mesh: dict[str, Any]
    primitive: dict[str, Any]


def write_glb(path: Path, nodes: Sequence[GlbNode], extras: dict[str, Any], **top_level: Any) -> None:
    """One scene. `extras` are the asset's."""
    components, types = ({value: key for key, value in table.items()} for table in (_COMPONENTS, _WIDTHS))
    arrays: list[np.ndarray] = []
    views: list[dict[str, Any]] = []
    accessors: list[dict[str, Any]] = []
    size = 0

    def add(values: np.ndarray, name: str | None) -> int:
        """An attribute's accessor, or without a name that of indices."""
        nonlocal size
        accessor = {"bufferView": len(views), "count": len(values), "type": types[values.shape[1]]}
        accessor |= {"componentType": components[values.dtype.str], "normalized": values.itemsize < 4}
        if name == "POSITION":
            accessor |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        target = _GL_ARRAY_BUFFER if name else _GL_ELEMENT_ARRAY_BUFFER
        arrays.append(values)
        accessors.append(accessor)
        views.append({"buffer": 0, "byteOffset": size, "byteLength": values.nbytes, "target": target})
        size += values.nbytes
        return len(views) - 1

    meshes = []
    for each in nodes:
        attributes = {name: add(values, name) for name, values in each.attributes.items()}
        primitive = {"attributes": attributes, "mode": _GL_POINTS, **each.primitive}
        if each.faces is not None:
            primitive |= {"mode": _GL_TRIANGLES, "indices": add(each.faces.astype("<u4").reshape(-1, 1), None)}
        meshes.append({"primitives": [primitive], **each.mesh})
    tree = {
        "asset": {"version": "2.0", "generator": "feature3dgs", "extras": extras},
        **top_level,
        "scene": 0,
        "scenes": [{"nodes": list(range(len(nodes)))}],
        "nodes": [{"mesh": number, **each.node} for number, each in enumerate(nodes)],
        "meshes": meshes,
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
    text = json.dumps(tree).encode()
    text += b" " * (-len(text) % 4)
    if (length := _HEADER.size + 2 * _CHUNK.size + len(text) + size) >= 2**32:
        raise UserError(f"the GLB would be {length / 2**30:.1f} GiB, but that format ends at 4. Use a .sog or a .ply.")
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.writelines([_HEADER.pack(b"glTF", 2, length), _CHUNK.pack(len(text), b"JSON"), text])
        file.write(_CHUNK.pack(size, b"BIN\0"))
        file.writelines(np.ascontiguousarray(values).data for values in arrays)


class Gltf:
    """A .glb, or a .gltf with its buffers inside or beside it. Damage raises whatever error it leads to."""

    def __init__(self, path: Path) -> None:
        text = data = memoryview(path.read_bytes())
        self.path, self._binary, self._buffer = path, data[:0], cache(self._read_buffer)
        if data[:4] == b"glTF":
            start = _HEADER.size + _CHUNK.size
            end = start + int.from_bytes(data[_HEADER.size : _HEADER.size + 4], "little")
            text, self._binary = data[start:end], data[end + _CHUNK.size :]
        self.tree: dict[str, Any] = json.loads(bytes(text))

    def primitives(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Those of the default scene, each with its [4, 4] matrix to the world."""
        scenes = self.tree.get("scenes") or [{}]
        pending = [(number, np.eye(4)) for number in scenes[self.tree.get("scene", 0)].get("nodes", [])]
        unvisited = dict(enumerate(self.tree.get("nodes", [])))
        for number, parent in pending:
            node = unvisited.pop(number)  # so a loop of nodes is an error
            to_world = parent @ _node_matrix(node)
            pending += [(child, to_world) for child in node.get("children", [])]
            if "mesh" in node:
                yield from ((primitive, to_world) for primitive in self.tree["meshes"][node["mesh"]]["primitives"])

    def values(self, number: int) -> np.ndarray:
        """An accessor's, as float32 [count, width]."""
        accessor = self.tree["accessors"][number]
        view, dtype = self.tree["bufferViews"][accessor["bufferView"]], np.dtype(_COMPONENTS[accessor["componentType"]])
        if packing := "sparse" if "sparse" in accessor else ", ".join(view.get("extensions", [])):
            raise UserError(f"'{self.path}' is packed ({packing:.100}), which is not read. Export it uncompressed.")
        shape = accessor["count"], _WIDTHS[accessor["type"]]
        strides = max(view.get("byteStride", 0), shape[1] * dtype.itemsize), dtype.itemsize
        data = self._buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        values = np.ndarray(shape, dtype, data, accessor.get("byteOffset", 0), strides).astype(np.float32, order="C")
        return (values / np.iinfo(dtype).max).clip(-1) if accessor.get("normalized") else values

    def _read_buffer(self, number: int) -> memoryview:
        uri = self.tree["buffers"][number].get("uri")
        if uri is None:
            return self._binary
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        name = Path(unquote(uri))
        if ":" in uri or name.is_absolute() or ".." in name.parts:
            raise UserError(f"'{self.path}' has its data at {uri!r:.200}, outside its folder. Export it as one .glb.")
        return memoryview((self.path.parent / name).read_bytes())


def _node_matrix(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    *axis, w = node.get("rotation", [0, 0, 0, 1])
    cross, matrix = np.cross(np.eye(3), axis), np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
