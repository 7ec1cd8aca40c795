"""Which of a user's files, folders or records belongs to which photo."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from scene.photo_file import PHOTO_SUFFIXES
from utils.user_error import UserError

_SUFFIXES = re.compile(f"({'|'.join(map(re.escape, (*PHOTO_SUFFIXES, '.npy', '.json')))})+$")
_TAG = re.compile(r"[._-](masks?|instances?|seg)$")
Parts = tuple[str, ...]


def paired_by_name(given: Iterable[str], photos: Sequence[str]) -> dict[str, str]:
    """By photo. Extensions and letter case may differ, and either name may have more folders in front."""
    whole, tails = defaultdict(list), defaultdict(list)
    for photo in photos:
        whole[parts := _parts(photo)].append(photo)
        for start in range(1, len(parts)):
            tails[parts[start:]].append(photo)

    def fitting(name: str) -> list[str]:
        for parts in (_parts(name), _parts(_TAG.sub("", "/".join(_parts(name))))):
            longest_first = (whole[parts[start:]] for start in range(len(parts)))
            if found := whole[parts] or tails[parts] or next(filter(None, longest_first), []):
                return found
        return []

    return _one_to_one({name: fitting(name) for name in given})


def paired_by_number(given: Iterable[str], photos: Sequence[str]) -> dict[str, str]:
    """As trackers and simulators name them: "mask_00012.png" goes with "frame_000012.jpg"."""
    numbered = defaultdict(list)
    for photo in photos:
        numbered[_number(photo)].append(photo)
    numbers = {name: number for name in given if (number := _number(name)) is not None}
    found = sorted(numbers.values())
    if found in ([*range(len(photos))], [*range(1, len(photos) + 1)]) and set(found) != numbered.keys():
        raise UserError(
            f"the masks count the photos, from {found[0]} to {found[-1]}, but the photos' names have other numbers, as "
            f"in '{photos[0]}' and '{photos[-1]}'. Name each mask after its photo."
        )
    return _one_to_one({name: numbered[number] for name, number in numbers.items()})


def _one_to_one(fitting: dict[str, list[str]]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, photos in fitting.items():
        if len(photos) > 1:
            raise UserError(
                f"the masks '{name}' could belong to photo '{photos[0]}' or '{photos[1]}'; name them after their "
                "photo's whole name, with its subfolder."
            )
        if photos and pairs.setdefault(photos[0], name) != name:
            raise UserError(
                f"the masks '{pairs[photos[0]]}' and '{name}' both fit photo '{photos[0]}'; give teacher.masks a "
                "folder with only one of them."
            )
    return pairs


def _parts(name: str) -> Parts:
    folded = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return tuple(part for part in _SUFFIXES.sub("", folded).split("/") if part not in ("", "."))


def _number(name: str) -> int | None:
    digits = re.findall(r"[0-9]{1,30}", "".join(_parts(name)[-1:]))
    return int(digits[-1]) if digits else None
