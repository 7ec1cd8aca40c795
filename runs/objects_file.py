"""objects.safetensors: the objects of the model beside it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import PER_GAUSSIAN, ObjectTable
from runs.run import OBJECTS_FILE, PLY_FILE
from runs.tensor_file import read_tensors, write_tensors
from utils.user_error import UserError


def write_objects(folder: Path, table: ObjectTable | None) -> None:
    if table is None:
        (folder / OBJECTS_FILE).unlink(missing_ok=True)
        return
    tensors = {name: column.cpu().contiguous() for name, column in table.tensors.items() if column.numel()}
    tensors["pieces"] = tensors.pop("superpoints").int()  # their name in the file
    tensors["members"] = torch.from_numpy(np.packbits(tensors["members"].numpy(), axis=1))
    tensors["piece_count"] = torch.tensor(table.members.shape[1])
    write_tensors(folder / OBJECTS_FILE, tensors, {"names": json.dumps(dict(table.names))})


def with_objects(model: GaussianModel, ply: Path) -> GaussianModel:
    path = ply.with_name(OBJECTS_FILE)
    if ply.name != PLY_FILE or not path.exists():
        return model
    with read_tensors(path) as (tensors, metadata):
        tensors.setdefault("crops", tensors["pooled"][:, :0])  # absent where the teacher made no crops
        members = np.unpackbits(tensors["members"].numpy(), axis=1, count=int(tensors.pop("piece_count")))
        superpoints = tensors.pop("pieces").long()
        names = {int(own_id): name for own_id, name in dict(json.loads(metadata.get("names", "{}"))).items()}
        table = ObjectTable(superpoints, **tensors | {"members": torch.from_numpy(members.view(bool))}, names=names)
        table = table.to(model.means.device)
        _check(table)
    if len(table.superpoints) != len(model):
        raise UserError(
            f"'{path}' is for {len(table.superpoints):,} Gaussians, but the PLY beside it has {len(model):,}. "
            "Put back the PLY that was saved with it, or move the objects away."
        )
    return replace(model, objects=table)


def _check(table: ObjectTable) -> None:
    lengths = dict.fromkeys(PER_GAUSSIAN, table.superpoints.numel()) | {"up": 3}
    for name, column in table.tensors.items():
        if column.is_floating_point() and not column.sum().isfinite():
            raise ValueError(f"'{name}' holds NaN or infinity")
        if column.shape[:1] != (lengths.get(name, len(table)),):
            raise ValueError(f"'{name}' has the shape {list(column.shape)}")
    if not ((table.superpoints >= 0) & (table.superpoints < table.members.shape[1])).all():
        raise ValueError("a superpoint's number is out of range")
    if not table.members.any(dim=1).all():
        raise ValueError("an object has no superpoint")
    if not all(0 <= own_id < len(table) and isinstance(name, str) for own_id, name in table.names.items()):
        raise ValueError("a name is no text, or of no object")
