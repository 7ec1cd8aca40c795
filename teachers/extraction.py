"""Running a teacher's model over the photos that the cache lacks."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from scene.capture import Photo, View
from teachers.cache import write_record
from teachers.records import Record, with_validity
from teachers.settings import DEFAULT_MODELS, Identity, TeacherSettings
from utils.user_error import UserError

Teacher = Callable[[Tensor], list[Record]]  # uint8 photos [B, H, W, 3] on its device, to one record each

DEFAULT_LONG_SIDES = {"dinov2": 798, "regions": 768}


def model_identity(name: str, settings: TeacherSettings) -> Identity:
    """Every setting that changes what the teacher `name` computes, and no other."""
    identity: Identity = {"name": name, "model": settings.model or DEFAULT_MODELS[name]}
    if name in DEFAULT_LONG_SIDES:
        identity["long_side"] = settings.long_side or DEFAULT_LONG_SIDES[name]
    if name in ("siglip2", "regions"):
        identity["tiles"] = settings.tiles
    if name == "regions":
        identity |= {"mask_model": settings.mask_model, "mask_points": settings.mask_points}
    return identity


def extract(
    teacher: Teacher, name: str, views: list[View], files: dict[str, Path], batch_size: int | None, device: torch.device
) -> None:
    """Write each view's record to its file as soon as it is ready, so that an interruption loses one batch."""
    batch_size = batch_size or (8 if device.type == "cuda" else 1)
    progress = tqdm(total=len(views), desc=f"Extracting {name}", unit="photo", dynamic_ncols=True)
    writes: list[Future[None]] = []
    with ThreadPoolExecutor(8) as pool, progress, torch.inference_mode():
        for batch, photos in _read_ahead(_batches(views, batch_size), pool):
            try:
                records = teacher(torch.stack([photo.rgb for photo in photos]).to(device))
            except torch.cuda.OutOfMemoryError as error:
                raise UserError(
                    f"the GPU ran out of memory with teacher.batch_size={batch_size}; lower it, or use device=cpu."
                ) from error
            for write in writes:
                write.result()
            writes = [
                pool.submit(write_record, files[view.name], with_validity(record, photo.valid))
                for view, photo, record in zip(batch, photos, records, strict=True)
            ]
            progress.update(len(batch))
        for write in writes:
            write.result()


def load_teacher(identity: Identity, device: torch.device) -> Teacher:
    from teachers.dinov2 import Dinov2Teacher
    from teachers.regions import RegionsTeacher
    from teachers.sam import SamTeacher
    from teachers.sam_masks import MaskFinder
    from teachers.siglip2 import Siglip2Teacher

    name, model = identity["name"], str(identity["model"])
    if name == "dinov2":
        return Dinov2Teacher(model, int(identity["long_side"]), device)
    if name == "sam":
        return SamTeacher(model, device)
    language = Siglip2Teacher(model, int(identity["tiles"]), device)
    if name == "siglip2":
        return language
    masks = MaskFinder(str(identity["mask_model"]), int(identity["long_side"]), int(identity["mask_points"]), device)
    return RegionsTeacher(masks, language)


def _batches(views: list[View], batch_size: int) -> list[list[View]]:
    def size(view: View) -> tuple[int, int]:
        return view.camera.height, view.camera.width

    groups = [list(group) for _, group in groupby(sorted(views, key=size), size)]
    return [group[start : start + batch_size] for group in groups for start in range(0, len(group), batch_size)]


def _read_ahead(batches: list[list[View]], pool: ThreadPoolExecutor) -> Iterator[tuple[list[View], list[Photo]]]:
    """Each batch with its photos, while the next batch's are being decoded."""
    loads = [pool.submit(view.load_photo) for view in batches[0]]
    for batch, following in zip(batches, [*batches[1:], []], strict=True):
        photos = [load.result() for load in loads]
        loads = [pool.submit(view.load_photo) for view in following]
        yield batch, photos
