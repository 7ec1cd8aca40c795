"""Telling what a folder of masks holds: a picture, a subfolder or a JSON file for each photo."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePosixPath

from scene.file_finder import natural_order
from teachers.masks.coco import open_coco
from teachers.masks.named_masks import Reader
from teachers.masks.pairing import paired_by_name, paired_by_number
from teachers.masks.pictures import read_id_file, read_mask_folder
from utils.user_error import UserError

NAMES_FILE = "names.json"
_PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".npy")  # none that loses values
_HIDDEN = (".", "__MACOSX", "@eaDir")
_NUMBERED = re.compile(r"(^|/|[0-9]{2})[0-9]+$")  # a folder such as 7 or frame_007, and not sam3


def open_folder(folder: Path, photos: list[str]) -> dict[str, Reader]:
    """By a name that may be a photo's."""
    found = sorted((path.relative_to(folder).as_posix() for path in folder.rglob("*")), key=natural_order)
    files = [file for file in map(PurePosixPath, found) if not any(part.startswith(_HIDDEN) for part in file.parts)]
    pictures = [file for file in files if file.suffix.lower() in _PICTURE_SUFFIXES]
    tables = {file for file in files if file.suffix.lower() == ".json"}
    if not pictures:
        return _from_json_files(folder, tables)
    subfolders = _subfolders_of_masks(pictures, photos)
    readers: dict[str, Reader] = {
        name: partial(read_mask_folder, [folder / file for file in inside]) for name, inside in subfolders.items()
    }
    for file in (file for file in pictures if str(file.parent) not in subfolders):
        nearest_first = file.with_suffix(".json"), file.with_name(NAMES_FILE), PurePosixPath(NAMES_FILE)
        names = next((folder / table for table in nearest_first if table in tables), None)
        readers[str(file)] = partial(read_id_file, folder / file, names)
    return readers


def _subfolders_of_masks(pictures: list[PurePosixPath], photos: list[str]) -> dict[str, list[PurePosixPath]]:
    """Empty unless some subfolder is named after a photo. Those that the photos themselves lie in never are."""
    of_photos = {"", *(part for photo in photos for part in PurePosixPath(photo).parts[:-1])}
    subfolders = defaultdict(list)
    for file in pictures:
        if file.parent.name not in of_photos:
            subfolders[str(file.parent)].append(file)
    if paired_by_name(subfolders, photos):
        return subfolders
    if paired_by_name(map(str, pictures), photos):
        return {}
    return subfolders if paired_by_number(filter(_NUMBERED.search, subfolders), photos) else {}


def _from_json_files(folder: Path, files: Collection[PurePosixPath]) -> dict[str, Reader]:
    readers: dict[str, Reader] = {}
    for file in sorted(files):
        listed = open_coco(folder / file)
        if twice := sorted(listed.keys() & readers.keys()):
            raise UserError(f"two files in '{folder}' have masks for '{twice[0]}'; give teacher.masks one of them.")
        readers |= listed
    return readers
