"""The names of class ids: given as a list, in Replica's info_semantic.json, or in a file of the user's."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from utils.json_file import read_json
from utils.list_file import UNLABELLED, NameList, read_list
from utils.user_error import UserError

_REPLICA_FILE = "info_semantic.json"
_FILES = ("classes.txt", "classes.json", _REPLICA_FILE)
_TITLE = r"\b(class(es)?|labels|names|categories|ids|list|semantic|segmentation|data ?set)\b"
_MOST_TITLES = 3

ClassNames = dict[int, str | None]  # None for an id that stands for no class


class CountedNames(ClassNames):
    """Names whose ids are only their places in a list."""


def given_names(classes: Sequence[str]) -> ClassNames:
    """`classes` is one file, or the names from id 0 on."""
    return read_names(Path(classes[0]).expanduser()) if len(classes) == 1 else _counted(classes)


def given_phrases(classes: Sequence[str]) -> list[str]:
    """The distinct names, where their ids do not matter."""
    if len(classes) == 1 and not classes[0].lower().endswith(".json"):
        names = _counted(read_list(Path(classes[0]).expanduser()).names)
    else:
        names = given_names(classes)
    return list(dict.fromkeys(filter(None, names.values())))


def check_counted_from_zero(names: ClassNames, ids: Sequence[int]) -> None:
    """`ids` are those of the class images."""
    if isinstance(names, CountedNames) and names.get(0) and max(ids, default=0) == len(names):
        raise UserError(
            f"the {len(names)} class names stand for the ids 0 to {len(names) - 1}, but the images' ids go up to "
            f"{len(names)}. If '{names[0]}' is id 1, put void before it; if not, add ignore as the last name."
        )


def find_names(images: Path) -> Path | None:
    """Beside the class images or above them, or where Replica and Semantic-NeRF keep a room's."""
    sequence = images.absolute().parent
    room = sequence.parent
    places = [folder / name for folder in (images, sequence, room) for name in _FILES]
    for folder in (sequence, room):
        places += [folder / "habitat" / _REPLICA_FILE, folder.parent / "semantic_info" / folder.name / _REPLICA_FILE]
    return next((place for place in places if place.is_file()), None)


def read_names(file: Path) -> ClassNames:
    if file.suffix.lower() != ".json":
        return _from_text(file)
    try:
        return _from_json(file)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise UserError(
            f"classes '{file}' does not give a name for each id ({error}). Write a list of names, "
            'or JSON such as {"1": "wall", "2": "floor"}.'
        ) from error


def _from_text(file: Path) -> ClassNames:
    listed = read_list(file)
    if listed.ids is not None:
        return _by_id(file, zip(listed.ids, listed.names, strict=True))
    if doubt := _doubt_about_places(listed):
        raise UserError(
            f"classes '{file}' has its names in the order of their ids, but {doubt}. Write the names alone, from id 0 "
            "on and with void for an id without a class; or put each one's id before it, as in '1 wall'."
        )
    return _counted(listed.names)


def _doubt_about_places(listed: NameList) -> str | None:
    """Whatever might shift the ids."""
    names, lines = listed.names, listed.lines
    unlabelled = [place for place, name in enumerate(names[:-1][:_MOST_TITLES]) if _phrase(name) is None]
    if listed.has_unclear_numbers:
        return "it is unclear which of its numbers are the ids"
    if gaps := [gap for gap in listed.gaps if gap > lines[0] or unlabelled[:1] != [0]]:
        return f"line {gaps[0]} has no name, and may or may not stand for an id"
    if (unlabelled and unlabelled[0] > 0) or re.search(_TITLE, names[0].lower().replace("_", " ")):
        return f"line {lines[0]}, '{names[0]}', looks like a title"
    return None


def _from_json(file: Path) -> ClassNames:
    content = read_json(file)
    classes = content.get("classes", content) if isinstance(content, dict) else content
    if isinstance(classes, dict):
        return _by_id(file, classes.items())
    if not isinstance(classes, list):
        raise TypeError("it holds no list")
    if any(isinstance(item, dict) for item in classes):
        return _by_id(file, ((item["id"], item["name"]) for item in classes))
    return _counted(classes)


def _counted(names: Sequence[str]) -> ClassNames:
    return CountedNames(enumerate(map(_phrase, names)))


def _by_id(file: Path, pairs: Iterable[tuple[Any, str]]) -> ClassNames:
    names: ClassNames = {}
    for number, name in pairs:
        if names.setdefault(int(number), _phrase(name)) != _phrase(name):
            raise UserError(f"classes '{file}' has id {number} for '{names[int(number)]}' and for '{name}'; keep one.")
    return names


def _phrase(name: str | None) -> str | None:
    """Replica writes indoor-plant."""
    phrase = " ".join((name or "").lower().replace("-", " ").replace("_", " ").split())
    return None if phrase in ("", *UNLABELLED) else phrase
