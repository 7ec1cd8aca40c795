"""A view's target as it is stored in the cache: a few named tensors."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from isal import isal_zlib
from torch import Tensor

from teachers.targets import DenseTarget, Masks, RegionTarget, Target, valid_cells
from utils.user_error import UserError

TargetRecord = dict[str, Tensor]

_MAPS = ("values", "ids")
_VALID = ("valid", "valid_in_masks")  # of a record's first map, and of its second


def dense_record(values: Tensor) -> TargetRecord:
    """The record of a map [h, w, C]."""
    return {"values": stored_features(values)}


def region_record(ids: Tensor, members: Tensor, embeddings: Tensor, names: Sequence[str | None] = ()) -> TargetRecord:
    """The record of regions that each take the mean of some embeddings, which is far smaller than the means.

    ids: [h, w], a row of members or -1. members: bool [M, K]. embeddings: [K, C]. Beside a map's record, it
    gives only the masks.
    """
    record = {"ids": ids.int().cpu(), "members": members.cpu(), "embeddings": stored_features(embeddings)}
    if any(names):
        record["names"] = torch.frombuffer(bytearray(json.dumps(names).encode()), dtype=torch.uint8)
    return record


def stored_features(values: Tensor) -> Tensor:
    """As float16 on the CPU."""
    stored = values.half().contiguous()
    if not torch.stack(stored.aminmax()).isfinite().all():
        raise UserError(
            f"the teacher gave a value of {float(values.abs().max()):.3g}, but targets are stored in float16, which "
            "holds finite values up to 65,504. Check the weights of teacher.model; on a GPU, where a model runs in "
            "float16, also try device=cpu."
        )
    return stored.cpu()


def rotated(record: TargetRecord, quarter_turns: int) -> TargetRecord:
    return record | {name: record[name].rot90(quarter_turns).contiguous() for name in _MAPS if name in record}


def packed(record: TargetRecord, valid_pixels: Tensor | None = None) -> TargetRecord:
    """A teacher's record as it is stored, less the cells that lie on ignored pixels of the photo."""
    sizes = [(record[name].shape[0], record[name].shape[1]) for name in _MAPS if name in record]
    if "ids" in record:
        deflated = {name: _deflate(record[name]) for name in ("ids", "members")}
        record = record | deflated | {"size": torch.tensor(sizes[-1])}
    if valid_pixels is None:
        return record
    return record | {name: _deflate(valid_cells(valid_pixels, size)) for name, size in zip(_VALID, sizes, strict=False)}


def to_target(record: TargetRecord) -> Target:
    target: Target
    if "values" in record:
        target = DenseTarget(record["values"])
    else:
        ids, members = _regions(record)
        means = torch.nn.functional.normalize(members.float() @ record["embeddings"].float(), dim=1)
        target = RegionTarget(ids, means.half())
    return target.within(_inflate(record["valid"], torch.bool).view(target.size)) if "valid" in record else target


def to_masks(record: TargetRecord) -> Masks:
    """Of a record of regions."""
    embeddings = record["embeddings"]
    ids, members = _regions(record)
    valid_name = _VALID["values" in record]
    valid = _inflate(record[valid_name], torch.bool).view(ids.shape) if valid_name in record else None
    crops = None
    if "crops" in record:
        crops = torch.zeros_like(embeddings).index_copy_(0, record["cropped"].long(), record["crops"])
    names = tuple(json.loads(record["names"].numpy().tobytes())) if "names" in record else None
    return Masks(ids, members, embeddings, crops, valid, names)


def _regions(record: TargetRecord) -> tuple[Tensor, Tensor]:
    ids = _inflate(record["ids"], torch.int32).view(record["size"].tolist())
    return ids, _inflate(record["members"], torch.bool).view(-1, len(record["embeddings"]))


def _deflate(tensor: Tensor) -> Tensor:
    return torch.from_numpy(np.frombuffer(isal_zlib.compress(tensor.cpu().numpy().tobytes()), np.uint8).copy())


def _inflate(packed: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.frombuffer(bytearray(isal_zlib.decompress(packed.numpy().tobytes())), dtype=dtype)
