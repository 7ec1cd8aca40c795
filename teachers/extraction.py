"""Running a teacher's model over the photos that the cache lacks."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from scene.capture import Photo, View
from teachers.cache import write_record
from teachers.masks.given import GivenMasks
from teachers.masks.named_masks import NamedMasks
from teachers.records import TargetRecord, packed, rotated
from teachers.settings import CUSTOM, DEFAULT_MODELS, Identity, TeacherSettings
from utils.device_memory import usable_memory
from utils.user_error import UserError

# From uint8 photos [B, H, W, 3] on its device, and their NamedMasks if those are given, to one record each.
Teacher = Callable[..., list[TargetRecord]]
Loaded = tuple[Photo, NamedMasks | None]

DEFAULT_LONG_SIDES = {"dinov2": 798, "regions": 1024}
SMALL_CARD_BYTES = 5 * 10**9  # eight photos at once do not fit a card of 4 GB
DEFAULT_TILES = {"siglip2": 3, "regions": 9}
DEFAULT_OVERLAPS = {"regions": 5}
DEFAULT_SCALES = 3
DEFAULT_CROPS = 64


def model_identity(name: str, settings: TeacherSettings) -> Identity:
    """Every setting that changes what the teacher `name` computes, and no other."""
    identity: Identity = {"name": name, "model": settings.model or DEFAULT_MODELS[name]}
    if name == CUSTOM and settings.fingerprint:
        identity["fingerprint"] = settings.fingerprint
    if name == "dinov2":
        identity["long_side"] = settings.long_side or DEFAULT_LONG_SIDES[name]
    if name in DEFAULT_TILES:
        identity["tiles"] = settings.tiles or DEFAULT_TILES[name]
        overlap = DEFAULT_OVERLAPS.get(name) if settings.overlap is None else settings.overlap
        if overlap is not None and overlap < int(identity["tiles"]):  # older caches name none
            identity["overlap"] = overlap
    if name == "regions":
        if crops := DEFAULT_CROPS if settings.crops is None else settings.crops:  # caches of format 1 name none
            identity["crops"] = crops
        if (scales := settings.scales or DEFAULT_SCALES) > 1:
            identity["scales"] = scales
        identity |= {"masks": "given"} if settings.masks else _masks_identity(settings)
    return identity


def _masks_identity(settings: TeacherSettings) -> Identity:
    identity: Identity = {"long_side": settings.long_side or DEFAULT_LONG_SIDES["regions"]}
    identity |= {"mask_model": settings.mask_model, "mask_points": settings.mask_points}
    if extra_points := 4 * settings.mask_points**2 // 3 if settings.extra_points is None else settings.extra_points:
        identity["extra_points"] = extra_points
    if settings.skip_prompts is not False:
        identity["skip_prompts"] = True
    if settings.detector is not None:
        words = dict.fromkeys(" ".join(word.lower().split()) for word in settings.words or [])
        identity |= {"detector": settings.detector, "words": "\n".join(words)}
    if settings.threshold is not None:
        identity["threshold"] = settings.threshold
    return identity


def extract(
    teacher: Teacher,
    turns: dict[View, int],  # each view's quarter turns to upright
    files: dict[str, Path],
    batch_size: int | None,
    device: torch.device,
    given: GivenMasks | None = None,
) -> Generator[int, None, None]:
    """Write each view's record to its file as soon as it is ready, so that an interruption loses one batch.

    After each batch it yields how many more files are written.
    """
    batch_size = batch_size or usual_batch_size(device)
    writes: list[Future[None]] = []
    with ThreadPoolExecutor(8) as pool:
        for number, (batch, loaded) in enumerate(_read_ahead(_batches(turns, batch_size), given, pool)):
            records, earlier = _records(teacher, loaded, turns[batch[0]], batch_size, device), writes
            writes = [
                pool.submit(_store, files[view.name], record, turns[view], photo)
                for view, (photo, _), record in zip(batch, loaded, records, strict=True)
            ]
            if number == 0:  # at once: a caller may be waiting to see one, and a cache may be unwritable
                earlier, writes = writes, []
            yield len([write.result() for write in earlier])
        yield len([write.result() for write in writes])


def usual_batch_size(device: torch.device) -> int:
    if device.type != "cuda":
        return 1
    return 8 if usable_memory(device) > SMALL_CARD_BYTES else 2


def progress_bar(name: str, photos: int, **options: Any) -> tqdm:
    return tqdm(total=photos, desc=f"Extracting {name}", unit="photo", dynamic_ncols=True, **options)


def load_teacher(identity: Identity, device: torch.device) -> Teacher:
    from teachers.models.detector import Detector
    from teachers.models.dinov2 import Dinov2Teacher
    from teachers.models.regions import RegionsTeacher
    from teachers.models.sam import SamTeacher
    from teachers.models.sam_masks import load_mask_finder
    from teachers.models.sam_prompts import Prompts
    from teachers.models.siglip2 import Siglip2Teacher

    name, model = identity["name"], str(identity["model"])
    if name == "dinov2":
        return Dinov2Teacher(model, int(identity["long_side"]), device)
    if name == "sam":
        return SamTeacher(model, device)
    language = Siglip2Teacher(model, int(identity["tiles"]), device, int(identity.get("overlap", identity["tiles"])))
    if name == "siglip2":
        return language
    describing = language, int(identity.get("scales", 1)), int(identity.get("crops", 0))
    if "masks" in identity:
        return RegionsTeacher(None, *describing)
    detector = None
    if "detector" in identity:
        threshold = float(identity["threshold"]) if "threshold" in identity else None
        detector = Detector(str(identity["detector"]), str(identity["words"]).splitlines(), threshold, device)
    prompts = Prompts(int(identity["mask_points"]), int(identity.get("extra_points", 0)), "skip_prompts" in identity)
    find_masks = load_mask_finder(str(identity["mask_model"]), int(identity["long_side"]), prompts, device)
    return RegionsTeacher(find_masks, *describing, detector)


@torch.inference_mode()
def _records(
    teacher: Teacher, loaded: list[Loaded], turn: int, batch_size: int, device: torch.device
) -> list[TargetRecord]:
    try:
        photos = torch.stack([photo.rgb.to(device) for photo, _ in loaded]).rot90(turn, (1, 2))
        given = [replace(each, masks=each.masks.to(device).rot90(turn, (1, 2))) for _, each in loaded if each]
        return teacher(photos, given) if given else teacher(photos)
    except torch.cuda.OutOfMemoryError as error:
        raise UserError(
            f"the GPU ran out of memory with teacher.batch_size={batch_size}; lower it, or use device=cpu."
        ) from error


def _store(file: Path, record: TargetRecord, turn: int, photo: Photo) -> None:
    write_record(file, packed(rotated(record, -turn), photo.valid))


def _batches(turns: dict[View, int], batch_size: int) -> list[list[View]]:
    def shape(view: View) -> tuple[int, int, int]:
        return view.camera.height, view.camera.width, turns[view]

    groups = [list(group) for _, group in groupby(sorted(turns, key=shape), shape)]
    return [group[start : start + batch_size] for group in groups for start in range(0, len(group), batch_size)]


def _read_ahead(
    batches: list[list[View]], given: GivenMasks | None, pool: ThreadPoolExecutor
) -> Iterator[tuple[list[View], list[Loaded]]]:
    """Each batch with its photos, while the next batch's are being decoded."""
    loads = [pool.submit(_load, view, given) for view in batches[0]]
    for batch, following in zip(batches, [*batches[1:], []], strict=True):
        photos = [load.result() for load in loads]
        loads = [pool.submit(_load, view, given) for view in following]
        yield batch, photos


def _load(view: View, given: GivenMasks | None) -> Loaded:
    """A border depends on the other photos, so it is no part of a cached file. It is masked when one is read."""
    return replace(view, recipe=replace(view.recipe, border=None)).load_photo(), given.load(view) if given else None
