"""A model's superpoint features, kept in its run so that only the first question works them out.

A file is named by a digest of all that they depend on, so an edited or retrained model never meets another's.
"""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from gaussian_model.model import GaussianModel
from semantics.settings import SuperpointSettings
from semantics.superpoint_features import VERSION, SuperpointFeatures, describe_superpoints
from utils.atomic_write import write_bytes
from utils.user_error import UserError

MOST_FILES = 3  # for a run's other iterations, edits and devices
_DIGITS = 16
_ROWS_PER_CHUNK = 32_768


def cached_superpoints(
    model: GaussianModel, features: Tensor, settings: SuperpointSettings, folder: Path
) -> SuperpointFeatures:
    file = folder / f".parts-{_digest(model, features, settings)}"
    if (superpoints := _read(file, features.device)) is not None:
        return superpoints
    superpoints = describe_superpoints(model, features, settings)
    try:
        _write(file, superpoints)
    except UserError as error:  # a read-only run can still be queried
        print(f"warning: the superpoints are not kept: {error}", file=sys.stderr)
    return superpoints


def _digest(model: GaussianModel, features: Tensor, settings: SuperpointSettings) -> str:
    """Of the sums of each row's and each column's bits, so that the features stay on their device."""
    digest = hashlib.sha256(f"{VERSION} {settings} {features.device.type}".encode())
    decoder = [] if model.decoder is None else [model.decoder.weight, model.decoder.bias[:, None]]
    by_masks = [] if model.objects is None else [model.objects.superpoints.int()[:, None]]
    for tensor in model.means, model.opacity_logits[:, None], features, *decoder, *by_masks:
        chunks = tensor.detach().view(torch.int32).split(_ROWS_PER_CHUNK)
        sums = [bits.sum(dim=axis) for bits in map(Tensor.long, chunks) for axis in (0, 1)]
        digest.update(torch.cat(sums).cpu().numpy().data)
    return digest.hexdigest()[:_DIGITS]


def _read(file: Path, device: torch.device) -> SuperpointFeatures | None:
    """None for a file that is absent or damaged."""
    try:
        content = file.read_bytes()
        checksum, body = content[:32], content[32:]
        if checksum != hashlib.sha256(body).digest():
            return None
        return SuperpointFeatures(**{name: tensor.to(device) for name, tensor in load(body).items()})
    except OSError:
        return None


def _write(file: Path, superpoints: SuperpointFeatures) -> None:
    body = save({name: tensor.cpu().contiguous() for name, tensor in vars(superpoints).items()})
    write_bytes(file, hashlib.sha256(body).digest() + body)
    others = [path for path in file.parent.glob(".parts-" + "[0-9a-f]" * _DIGITS) if path != file]
    with suppress(OSError):  # another process may be clearing them too
        for path in sorted(others, key=lambda path: path.stat().st_mtime_ns, reverse=True)[MOST_FILES - 1 :]:
            path.unlink()
