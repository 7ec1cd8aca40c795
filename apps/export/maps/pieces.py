"""A surface, cut into its things."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from apps.export.maps.fuse import FusedSurface
from apps.export.maps.object_labels import VertexLabels

REST = "rest"  # the name of what is no thing and no structure


@dataclass(frozen=True)
class Piece:
    id: int  # or -1
    label: int  # an index into the labels' words, or -1
    name: str  # unique, such as "chair 12"
    surface: FusedSurface


def pieces_of(surface: FusedSurface, labels: VertexLabels, *, with_faces: bool = True) -> Iterator[Piece]:
    """By id. A triangle goes with most of its corners, and those on a border are in both pieces."""
    corners = surface.faces if with_faces else np.arange(len(surface.vertices)).repeat(3).reshape(-1, 3)
    second, third = labels.object_ids[corners[:, 1:]].T
    deciding = np.where(second == third, corners[:, 1], corners[:, 0])
    order = np.argsort(labels.object_ids[deciding], kind="stable")
    for rows in np.split(order, np.diff(labels.object_ids[deciding[order]]).nonzero()[0] + 1):
        used, faces = np.unique(corners[rows], return_inverse=True)
        own_id, label = int(labels.object_ids[deciding[rows[0]]]), int(labels.labels[deciding[rows[0]]])
        name = REST if own_id < 0 else f"{labels.words[label] if label >= 0 else 'object'} {own_id}"
        columns = {key: getattr(surface, key)[used] for key in ("vertices", "normals", "colors")}
        yield Piece(own_id, label, name, replace(surface, faces=faces.reshape(-1, 3), **columns))
