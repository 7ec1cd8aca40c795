"""Finding the files that a capture lists, after it has moved between machines and operating systems."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scene.limits import MAX_NAME_BYTES
from scene.photo_file import DYNAMIC_MASK_PREFIX, HEIF_SUFFIXES, PHOTO_SUFFIXES, UNREAD_SUFFIXES, is_depth_map
from utils.listed import listed
from utils.text_file import readable
from utils.user_error import UserError

USUAL_PHOTO_FOLDERS = ("images", "images_2", "images_4", "images_8")
MASK_TAGS = (".mask", "_mask")  # between a photo's name or stem and its mask's extension
_NOT_PHOTO_FOLDER = re.compile(r"\..*|__MACOSX.*|@eaDir.*|_?(masks?|depths?|confidence)(_\d)?")


class FileFinder:
    """Looks names up under one folder. An exact name wins; then letter case and Unicode form may differ."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str) -> Path | None:
        path = self._walk(_parts(name))
        return path if path is not None and os.path.isfile(path) else None  # noqa: PTH113 (it takes any name)

    def find_folder(self, name: str) -> Path | None:
        path = self._walk(_parts(name))
        return path if path is not None and os.path.isdir(path) else None  # noqa: PTH112 (it takes any name)

    def find_photo(self, name: str) -> Path | None:
        """Also finds a photo listed with no extension or another one, or under the folders of another machine."""
        parts = _parts(name[-MAX_NAME_BYTES:])
        while len(parts) > 1 and self._walk(parts[:-1]) is None:
            parts = parts[1:]
        return next(filter(None, map(self.find, _photo_names("/".join(parts)))), None)

    def _walk(self, parts: list[str]) -> Path | None:
        path = self.folder
        for part in parts:
            if part not in ("/", ".."):
                matches = self._listing(path).get(_folded(part), [])
                if not matches:
                    return None
                if part not in matches and len(matches) > 1:
                    raise UserError(f"{part!r} could be any of {sorted(matches)} in '{path}'. Rename all but one.")
                part = part if part in matches else matches[0]
            path = path / part
        return path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            try:
                for entry in folder.iterdir() if folder.is_dir() else ():
                    listing.setdefault(_folded(entry.name), []).append(entry.name)
            except PermissionError:
                if folder.is_relative_to(self.folder):  # any other is just a place on the machine that solved the poses
                    raise
        return self._listings[folder]


def photo_folders(root: Path, images: str | None) -> list[Path]:
    """Where a capture's photos may be, likeliest first."""
    finder = FileFinder(root)
    if images is None:
        return [*filter(None, map(finder.find_folder, USUAL_PHOTO_FOLDERS)), root]
    if folder := finder.find_folder(images):
        return [folder]
    present = ", ".join(sorted(entry.name for entry in root.iterdir() if entry.is_dir())) or "none"
    raise UserError(f"scene.images is '{images}', which '{root}' does not have. Its folders: {present}.")


def list_photos(folder: Path) -> Iterator[str]:
    """The photos in and under a folder, by relative name.

    Hidden files, thumbnails, masks, depth maps and HEIC originals beside their converted copies do not count.
    """
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not _NOT_PHOTO_FOLDER.fullmatch(name)]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        stems = {
            name: name.rpartition(".")[0]
            for name in names
            if name.lower().endswith(PHOTO_SUFFIXES) and not name.startswith((".", DYNAMIC_MASK_PREFIX))
        }
        masks = {start + tag for start in (*stems, *stems.values()) for tag in MASK_TAGS}
        converted = {stem for name, stem in stems.items() if not name.lower().endswith(HEIF_SUFFIXES)}
        uses = Counter(stems.values())
        for name, stem in stems.items():
            is_original = name.lower().endswith(HEIF_SUFFIXES) and (name in converted or stem in converted)
            if not (stem in masks or is_original or is_depth_map(Path(parent, name), shares_stem=uses[stem] > 1)):
                yield prefix + name


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which rgb_2 comes before rgb_10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]{1,30})", name))], name


def examples(names: list[str]) -> str:
    return listed([f"{readable(name)!r:.200}" for name in names], 3)


def _photo_names(name: str) -> Iterator[str]:
    """What a listed photo may be called, best first: a converted copy, then a HEIC, then a format that is not read."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122 (the name may be no valid path)
    suffix = suffix.lower()
    if suffix not in HEIF_SUFFIXES + UNREAD_SUFFIXES:
        yield name
    if suffix in HEIF_SUFFIXES or suffix not in PHOTO_SUFFIXES:
        yield from (name + other for other in PHOTO_SUFFIXES)
    if suffix in PHOTO_SUFFIXES + UNREAD_SUFFIXES:
        yield from (stem + other for other in PHOTO_SUFFIXES)
    if suffix not in PHOTO_SUFFIXES:
        yield from (name + other for other in ("", *UNREAD_SUFFIXES))


def _folded(name: str) -> str:
    return name.strip().lower() if name.isascii() else unicodedata.normalize("NFC", readable(name)).strip().casefold()


def _parts(name: str) -> list[str]:
    name = name.replace("\\", "/")
    return ["/"] * name.startswith("/") + [part for part in name.split("/") if part not in ("", ".")]
