"""Extracted targets on disk: one folder per teacher, one file per photo, and no path of this machine in a name."""

import hashlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError

from scene.capture import Capture, View
from teachers.records import Record, to_target
from teachers.settings import Identity
from teachers.targets import Target
from utils.atomic_write import atomic_write
from utils.cache_folder import cache_folder
from utils.user_error import UserError

FORMAT_VERSION = 1  # raise it when a teacher's recipe or the records change


def teacher_folder(identity: Identity) -> Path:
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, identity], sort_keys=True).encode()).hexdigest()
    return cache_folder() / "targets" / f"{identity['name']}-{digest[:12]}"


def target_files(folder: Path, capture: Capture, views: list[View]) -> dict[str, Path]:
    """Each view's file, by view name. It is named for what the teacher sees, so a changed photo gets a new one."""
    with ThreadPoolExecutor(4) as pool:
        digests = pool.map(lambda view: _photo_digest(view, capture.background), views)
        return {view.name: folder / f"{digest}.safetensors" for view, digest in zip(views, digests, strict=True)}


def write_record(file: Path, record: Record) -> None:
    with atomic_write(file) as partial:
        partial.write_bytes(safetensors.torch.save(record))


def read_target(file: Path) -> Target:
    try:
        return to_target(safetensors.torch.load(file.read_bytes()))
    except (OSError, SafetensorError, zlib.error) as error:
        raise UserError(
            f"cannot read the cached target '{file}' ({error}); delete it, and it will be extracted again."
        ) from error


def _photo_digest(view: View, background: tuple[float, float, float]) -> str:
    camera = view.camera
    framing = (camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy, *background)
    digest = hashlib.sha256(" ".join(f"{value:.2f}" for value in framing).encode())
    try:
        digest.update(view.path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read photo '{view.path}': {error.strerror}. Restore it or remove it.") from error
    return digest.hexdigest()[:32]
