"""A teacher that the user wrote: an object with a `name`, a call and perhaps `embed_text` and `masks`.

A run stores its name and fingerprint. The object comes from the user each time, and all that it returns is checked.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.fingerprint import fingerprint_of, has_values_of, staying_itself
from teachers.masks.returned import checked_masks
from teachers.records import TargetRecord, dense_record, region_record, to_target
from teachers.settings import CUSTOM, Identity, TeacherChoice, TeacherSettings
from utils.instantiate import instantiated
from utils.seeded import seeded
from utils.user_error import UserError

Known = TypeVar("Known", bound=Identity | None)

_LARGEST = torch.finfo(torch.float16).max
_HOW_TO_GIVE = "feature3dgs.load(RUN, teacher=...), or teacher._target_=module.Class for query, edit and evaluate"


class CustomTeacher(Protocol):
    name: str

    def __call__(self, photos: Tensor) -> Tensor: ...


class MissingTeacher(UserError):
    """Something is not cached, and the teacher that could compute it was not given."""


class _PresentIdentity(dict[str, Any]):
    """An identity that also holds the teacher that it names. Only its entries are ever stored."""

    def __init__(self, identity: Identity, teacher: CustomTeacher) -> None:
        super().__init__(identity, has_text=callable(getattr(teacher, "embed_text", None)))
        self.teacher = teacher


def checked_teacher(given: Any) -> CustomTeacher:
    if isinstance(given, type):
        raise UserError(f"teacher is the class {given.__name__}; give an instance, as in teacher={given.__name__}().")
    kind, name = type(given).__name__, getattr(given, "name", None)
    if not callable(given):
        raise UserError(f"teacher is of type {kind}, which cannot be called; give an object with __call__(photos).")
    if not isinstance(name, str) or not name.strip():
        raise UserError(f'the teacher {kind} has no name, by which a run knows it; add name = "mine-1" to it.')
    return given


def chosen_teacher(keys: TeacherChoice | TeacherSettings) -> CustomTeacher | None:
    """From keys that the user gave just now, and never from a run's."""
    if keys._target_ is None:
        return None
    with seeded(0):  # so that a layer with random weights is the same one in every command
        teacher = checked_teacher(instantiated({**(keys.arguments or {}), "_target_": keys._target_}))
    if keys.fingerprint is not None:
        getattr(teacher, "__dict__", {})["fingerprint"] = keys.fingerprint
    return teacher


def settings_for(teacher: CustomTeacher | None, settings: TeacherSettings) -> TeacherSettings:
    if teacher is None:
        return settings
    if settings.name not in ("auto", CUSTOM) or settings.model not in (None, teacher.name):
        key = "name" if settings.name not in ("auto", CUSTOM) else "model"
        raise UserError(
            f"teacher.{key} is '{getattr(settings, key)}', but a teacher of your own is given too; drop that key. "
            "Its constructor's arguments go in teacher.arguments."
        )
    return replace(settings, name=CUSTOM, model=teacher.name, fingerprint=fingerprint_of(teacher, settings.arguments))


def is_taught_by(identity: Identity | None, teacher: CustomTeacher) -> bool:
    return identity is not None and (identity["name"], identity.get("model")) == (CUSTOM, teacher.name)


def with_teacher(identity: Known, teacher: CustomTeacher | None) -> Known | Identity:
    """The identity, from which `teacher_of` gets the teacher back."""
    if teacher is None:
        return identity
    if identity is None or identity["name"] != CUSTOM:
        name = "none" if identity is None else identity["name"]
        raise UserError(f"the run has teacher={name}, so it takes no teacher of your own; leave '{teacher.name}' out.")
    if not is_taught_by(identity, teacher):
        raise UserError(f"the run's teacher is '{identity.get('model')}', not '{teacher.name}'; give the run's own.")
    if (fingerprint := identity.get("fingerprint")) and not has_values_of(teacher, str(fingerprint)):
        raise UserError(
            f"the teacher '{teacher.name}' has other arguments or weights than the run's had. Give it those of the "
            f"run's config.yaml. If it gives the same features all the same, add teacher.fingerprint={fingerprint}, "
            "or set its attribute fingerprint to that."
        )
    return _PresentIdentity(identity, teacher)


def holding(identity: Identity, teacher: CustomTeacher | None) -> Identity:
    """For an identity that was made from this teacher."""
    return identity if teacher is None else _PresentIdentity(identity, teacher)


def teacher_of(identity: Identity | None) -> CustomTeacher | None:
    return identity.teacher if isinstance(identity, _PresentIdentity) else None


def as_records(teacher: CustomTeacher, channels: int | None) -> Callable[[Tensor], list[TargetRecord]]:
    """`channels` are those of the targets that are already cached under its name."""
    find_masks = getattr(teacher, "masks", None)

    def records(photos: Tensor) -> list[TargetRecord]:
        nonlocal channels
        with torch.inference_mode(False), torch.no_grad():  # so that it may keep tensors, or turn autograd on
            given = teacher(photos.clone(memory_format=torch.contiguous_format))
            masks = find_masks(photos.clone(memory_format=torch.contiguous_format)) if callable(find_masks) else None
        maps = _checked_maps(given, photos, f"teacher '{teacher.name}' returned")
        if channels not in (None, maps.shape[1]):
            raise UserError(
                f"teacher '{teacher.name}' returned {maps.shape[1]} channels, but {channels} for earlier photos; "
                "keep to one width."
            )
        channels = maps.shape[1]
        dense = [dense_record(values) for values in maps.permute(0, 2, 3, 1)]
        if callable(find_masks):
            checked = checked_masks(masks, photos, f"masks of teacher '{teacher.name}' returned")
            for record, named in zip(dense, checked, strict=True):
                found = named.described_by(to_target(record))
                record |= region_record(found.ids, found.members, found.embeddings, named.names)
        return dense

    return records


def embed_text(identity: Identity, phrases: list[str]) -> Tensor:
    """Unit-length float32 [P, C] on the CPU."""
    teacher, name = teacher_of(identity), identity.get("model")
    if teacher is None and identity.get("has_text", True):
        raise MissingTeacher(
            f"'{phrases[0]}' is not among the run's cached phrases, and a run does not load its teacher '{name}' by "
            f"itself. Give it again: {_HOW_TO_GIVE}."
        )
    if not callable(embed := getattr(teacher, "embed_text", None)):
        raise UserError(
            f"teacher '{name}' has no embed_text, so it cannot answer '{phrases[0]}'; add one, or select by a click."
        )
    what = f"embed_text of teacher '{name}' returned"
    with torch.no_grad(), staying_itself(teacher):
        rows = _floats(embed(list(phrases)), what, f"[{len(phrases)}, C]", len(phrases), axes=2).cpu().double()
    if not rows.any(dim=1).all():
        raise UserError(f"{what} only zeros for '{phrases[int(rows.any(dim=1).byte().argmin())]}'; give a direction.")
    if rows.shape[1] != identity.get("channels", rows.shape[1]):
        raise UserError(f"{what} {rows.shape[1]} channels, but its maps have {identity['channels']}; make them agree.")
    return F.normalize(rows, dim=1, eps=0).float()


def _checked_maps(given: Any, photos: Tensor, what: str) -> Tensor:
    count, height, width, _ = photos.shape
    maps = _floats(given, what, f"[{count}, C, h, w] for photos {list(photos.shape)}", count, axes=4)

    def is_like_a_photo(size: torch.Size, tolerance: float) -> bool:
        rows, columns = size
        return rows == columns or abs(math.log(rows * width / (columns * height))) < math.log(tolerance)

    if is_like_a_photo(maps.shape[1:3], tolerance=1.25) and not is_like_a_photo(maps.shape[2:], tolerance=2):
        raise UserError(
            f"{what} {list(maps.shape)} for photos {list(photos.shape)}, which has its channels last; "
            "return [B, C, h, w], with permute(0, 3, 1, 2)."
        )
    largest = maps.abs().max()
    if float(largest) > _LARGEST or (largest > 0 and largest.half() == 0):
        raise UserError(f"{what} values up to {float(largest):.3g}, which float16 cannot hold; scale them to about 1.")
    return maps


def _floats(given: Any, what: str, wanted: str, count: int, axes: int) -> Tensor:
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        given = torch.from_numpy(given.copy())
    if not isinstance(given, Tensor):
        raise UserError(f"{what} a value of type {type(given).__name__}; return a float tensor {wanted}.")
    if not given.is_floating_point() or given.ndim != axes or len(given) != count or not given.numel():
        raise UserError(f"{what} {given.dtype} {list(given.shape)}; return a float tensor {wanted}.")
    if not given.isfinite().all():
        raise UserError(f"{what} NaN or infinity; look for a division by zero, or an overflow in half precision.")
    return given.detach()
