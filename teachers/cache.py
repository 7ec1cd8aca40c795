"""Extracted targets on disk: one folder per teacher, one file per photo, and no path of this machine in a name."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import safetensors.torch
from isal.isal_zlib import IsalError
from safetensors import SafetensorError

from scene.capture import View
from teachers.records import TargetRecord, to_masks, to_target
from teachers.settings import Identity
from teachers.targets import Masks, Target
from utils.atomic_write import write_bytes
from utils.cache_folder import cache_folder
from utils.thread_map import thread_map
from utils.user_error import UserError, reading

T = TypeVar("T")

FORMAT_VERSION = 1  # raise it when one identity would give other records


def teacher_folder(identity: Identity) -> Path:
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, identity], sort_keys=True).encode()).hexdigest()
    return cache_folder() / "targets" / f"{identity['name']}-{digest[:12]}"


def target_files(folder: Path, turns: dict[View, int], mask_digests: dict[View, str]) -> dict[str, Path]:
    """Each view's file, by view name. It is named for what the teacher sees, so a changed photo gets a new one."""
    digests = dict(zip(turns, thread_map(_photo_digest, turns), strict=True))
    digests |= {view: f"{digests[view]}-{digest}" for view, digest in mask_digests.items()}
    return {
        view.name: folder / f"{digests[view]}{f'-{turn}' if turn else ''}.safetensors" for view, turn in turns.items()
    }


def write_record(file: Path, record: TargetRecord) -> None:
    write_bytes(file, safetensors.torch.save(record))


def read_target(file: Path) -> Target:
    return _read(file, to_target)


def read_masks(file: Path) -> Masks:
    return _read(file, to_masks)


def holds_masks(file: Path) -> bool:
    return _read(file, lambda record: "ids" in record)


def _read(file: Path, unpack: Callable[[TargetRecord], T]) -> T:
    try:
        return unpack(safetensors.torch.load(file.read_bytes()))
    except (OSError, KeyError, SafetensorError, IsalError) as error:  # type: ignore[misc]
        raise UserError(
            f"cannot read the cached target '{file}' ({error}); delete it, and it will be extracted again."
        ) from error


def _photo_digest(view: View) -> str:
    recipe, lens = view.recipe, view.recipe.lens
    numbers = [view.camera.width, view.camera.height, recipe.orientation, recipe.ignore_transparent, *recipe.background]
    if lens is not None and lens.distorted:
        numbers += [lens.fx, lens.fy, lens.cx, lens.cy, *lens.coefficients]
    digest = hashlib.sha256(" ".join(f"{number:.6g}" for number in numbers).encode())
    digest.update((view.face or "").encode())
    for file in filter(None, (view.path, recipe.mask_path)):
        with reading(file):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:32]
