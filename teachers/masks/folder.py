"""Telling what a folder of masks holds: a picture, a subfolder or a JSON file for each photo."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import partial
from pathlib import Path, PurePosixPath

from scene.file_finder import natural_order
from scene.photo_file import PHOTO_SUFFIXES
from teachers.masks.coco import open_coco
from teachers.masks.named_masks import MaskReader
from teachers.masks.pairing import paired_by_name, paired_by_number
from teachers.masks.pictures import read_id_file, read_mask_folder
from utils.text_file import read_text
from utils.user_error import UserError

NAMES_FILE = "names.json"
_PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".npy")  # none that loses values
_HIDDEN = (".", "__MACOSX", "@eaDir")
_OUTLINES = re.compile(r'"segmentation"\s*:\s*[\[{]')
_NUMBERED = re.compile(r"(^|/|[0-9]{2})[0-9]+$")  # a folder such as 7 or frame_007, and not sam3


def open_folder(folder: Path, photos: list[str]) -> dict[str, MaskReader]:
    """By a name that may be a photo's."""
    found = sorted((path.relative_to(folder).as_posix() for path in folder.rglob("*")), key=natural_order)
    files = [file for file in map(PurePosixPath, found) if not any(part.startswith(_HIDDEN) for part in file.parts)]
    pictures = [file for file in files if file.suffix.lower() in _PICTURE_SUFFIXES]
    tables = {file for file in files if file.suffix.lower() == ".json"}
    if not pictures and not tables and (lossy := [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]):
        raise UserError(f"'{folder / lossy[0]}' is stored as a photo, which blurs ids. Save the masks as PNG.")
    if not pictures:
        return _from_json_files(folder, [file for file in tables if file.name != NAMES_FILE])
    if outlined := [file for file in tables if _OUTLINES.search(read_text(folder / file))]:
        return _from_json_files(folder, outlined)  # and the pictures are the photos, or overlays
    stems, with_pictures = Counter(file.stem for file in tables), {file.parent for file in pictures}
    elsewhere = {file.stem: file for file in tables if stems[file.stem] == 1 and file.parent not in with_pictures}
    subfolders = _subfolders_of_masks(pictures, photos)
    readers: dict[str, MaskReader] = {
        name: partial(read_mask_folder, [folder / file for file in inside]) for name, inside in subfolders.items()
    }
    for file in (file for file in pictures if str(file.parent) not in subfolders):
        own = file.with_suffix(".json")
        nearest_first = own, elsewhere.get(file.stem, own), file.with_name(NAMES_FILE), PurePosixPath(NAMES_FILE)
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


def _from_json_files(folder: Path, files: Collection[PurePosixPath]) -> dict[str, MaskReader]:
    readers: dict[str, MaskReader] = {}
    for file in sorted(files):
        listed = open_coco(folder / file)
        if twice := sorted(listed.keys() & readers.keys()):
            raise UserError(f"two files in '{folder}' have masks for '{twice[0]}'; give teacher.masks one of them.")
        readers |= listed
    return readers
