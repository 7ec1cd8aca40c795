"""Noticing that a model's folder holds other weights than those its cached targets were made with.

The cache is keyed by a model's name as typed, so that it works where the weights are absent.
"""

import hashlib
from pathlib import Path

from teachers.settings import CUSTOM, Identity
from utils.atomic_write import write_bytes
from utils.user_error import UserError, reading

SAMPLES, SAMPLE_BYTES = 256, 4096  # read from each weights file, evenly spread


def check_weights(identity: Identity, cache: Path, *, stamp: bool) -> None:
    """Refuse a cache that other weights filled. With `stamp`, record the present ones in a cache that names none."""
    for key in ("model", "mask_model", "detector"):
        if key not in identity or identity["name"] == CUSTOM:
            continue
        folder = Path(str(identity[key])).expanduser()
        files = sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")])
        if not files:
            continue
        stamp_file, fingerprint = cache / f"{key}.stamp", _fingerprint(files)
        if stamp_file.exists():
            if stamp_file.read_bytes() != fingerprint:
                raise UserError(
                    f"teacher.{key} is '{identity[key]}', whose weights have changed since its targets were cached; "
                    f"delete '{cache}', or rename the model's folder."
                )
        elif stamp:
            write_bytes(stamp_file, fingerprint)


def _fingerprint(files: list[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in files:
        with reading(path):
            size = path.stat().st_size
            with path.open("rb") as file:
                for index in range(SAMPLES):
                    file.seek(size * index // SAMPLES)
                    digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest().encode()
