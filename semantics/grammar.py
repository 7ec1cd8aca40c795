"""Questions, and the one way from words to them.

question = term, { ("+" | "plus" | "and the" | "-" | "minus" | "except" | "&"), term }    from left to right
term     = SENTENCE ["seen from" VIEW] | "object" ID | [NAME] "#" ID
         | "instance" N "of" term | "object at" VIEW@X,Y | VIEW@X,Y | "box" [X,Y,Z] "to" [X,Y,Z]
         | "invented" | PICTURE.jpg | VIEW@MASK.png | SELECTION.npy

sentences.py reads a SENTENCE: a phrase, with or without relations.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from gaussian_model.model import INVENTED
from rasterizer import Camera
from semantics.objects.boxes import Box
from semantics.objects.catalog import SceneObject
from semantics.selection import Selection
from semantics.sentences import canonical, has_relation, read_sentence
from teachers.pictures import Picture
from utils.user_error import UserError

_JOINER = re.compile(r"\s+(\+|plus|and(?= the )|-|minus|except|&)\s+", re.IGNORECASE)
_OPEN_BETWEEN = re.compile(r"between (?!.* and )", re.IGNORECASE)
_SEEN_FROM = re.compile(r"(.+?),? (?:as )?(?:seen|viewed) from (.+?)\??", re.IGNORECASE)
_SIGNS = {"plus": "+", "and": "+", "minus": "-", "except": "-"}
_OBJECT = re.compile(r"(?:([^#]*)#|object )\s*(\d{1,9})", re.IGNORECASE)
_INSTANCE = re.compile(r"instance (\d{1,9}) of (.+)", re.IGNORECASE)
_PIXEL = re.compile(r"(object at )?(.+)@\s*(-?\d+)\s*,\s*(-?\d+)\s*", re.IGNORECASE)
_BOX = re.compile(r"box\s*(\[[^\]]*\])\s*(?:to|,)?\s*(\[[^\]]*\])", re.IGNORECASE)
_MASK = re.compile(r"(.+?)@(.+\.(?:png|jpe?g|tiff?|bmp|webp|npy))", re.IGNORECASE)
_FRAME_OF_FILE = re.compile(r".*[./\\].*:\d+")
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic")


@dataclass(frozen=True)
class Question:
    words: str = field(default="", kw_only=True)  # as it was typed


@dataclass(frozen=True)
class Phrase(Question):
    """Its words may hold a relation, which only a model with objects understands."""

    view: str | Camera | None = None  # from which left, right, front and behind are meant


@dataclass(frozen=True)
class Example(Question):
    value: Picture  # an array of one axis is an embedding


@dataclass(frozen=True)
class ObjectId(Question):
    id: int
    name: str  # or a phrase that finds it; empty if none stood before the id


@dataclass(frozen=True)
class Instance(Question):
    number: int  # from 1
    of: Question


@dataclass(frozen=True)
class Pixel(Question):
    view: str | Camera
    x: int
    y: int
    is_pick: bool = False  # the one object there, and not all that resembles it


@dataclass(frozen=True)
class InBox(Question):
    box: Box


@dataclass(frozen=True)
class MaskFile(Question):
    path: Path
    view: str | None = None  # that it is drawn on; None for a value for each Gaussian


@dataclass(frozen=True)
class Invented(Question):
    """What fills made up."""


@dataclass(frozen=True)
class Placed(Question):
    """With both places, the nearest instance among those on the first."""

    subject: Question
    on_top_of: Place | None = None
    nearest_to: Place | None = None
    view: str | Camera | None = None


@dataclass(frozen=True)
class Combined(Question):
    left: Question
    sign: str  # +, - or &
    right: Question
    view: str | Camera | None = None  # that its terms were read with


Place = str | Question | SceneObject | Selection | Tensor | tuple[float, float, float]


def parse(text: str, *, files: bool = True, view: str | Camera | None = None) -> Question:
    """Without `files`, as for words from a browser, a term that would read one is refused."""
    text = text.strip()
    first, *others = [text] if files and _is_file(text) else _split(text)
    question = _term(first, files, view)
    for joiner, term in zip(map(str.lower, others[::2]), others[1::2], strict=True):
        right = _term(term[len("the ") :] if joiner == "and" else term, files, view)
        question = Combined(question, _SIGNS.get(joiner, joiner), right, view, words=text)
    return question


def is_misread(name: str) -> bool:
    """Whether a question would find a sign or a relation in it."""
    plain = canonical(name, ())
    forms = plain, f"the {plain}"
    return len(_split(plain)) > 1 or any(has_relation(form) or read_sentence(form).subject != plain for form in forms)


def parse_pixel(text: str, *, is_pick: bool = False) -> Pixel:
    if (found := _PIXEL.fullmatch(text)) is None:
        raise UserError(f"click is '{text}'; give a view and a pixel from its top left, as in IMG_0001@400,250.")
    return Pixel(found[2], int(found[3]), int(found[4]), is_pick or bool(found[1]), words=text)


def is_pixel(text: str) -> bool:
    return _PIXEL.fullmatch(text) is not None


def read_vector(text: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, re.split(r"\s*,\s*|\s+", text.replace("\N{MINUS SIGN}", "-").strip("[]() ")))
        if math.isfinite(x + y + z):
            return x, y, z
    except ValueError:
        pass
    raise UserError(f"'{text}' is not a vector; give three numbers, such as [0.3,0,0].")


def _split(text: str) -> list[str]:
    """Terms, with the joiners between them. The "and" of "between the bed and the door" is none."""
    first, *others = _JOINER.split(text)
    parts = [first]
    for joiner, term in zip(others[::2], others[1::2], strict=True):
        if joiner.lower() == "and" and _OPEN_BETWEEN.search(parts[-1]):
            parts[-1] += f" {joiner} {term}"
        else:
            parts += [joiner, term]
    return parts


def _term(text: str, files: bool, view: str | Camera | None) -> Question:
    if text.lower() == INVENTED:
        return Invented(words=text)
    if re.match(r"box\s*\[", text, re.IGNORECASE):
        return _box(text)
    if found := _INSTANCE.fullmatch(text):
        return Instance(int(found[1]), _term(found[2], files, view), words=text)
    seen = found if (found := _SEEN_FROM.fullmatch(text)) and has_relation(found[1]) else None
    names_file = not seen and text.lower().endswith((".npy", *_PICTURE_SUFFIXES))
    if not files and (names_file or _FRAME_OF_FILE.fullmatch(seen[2] if seen else text.rpartition("@")[0].strip())):
        raise UserError(f"'{text}' names a file, and no file is read from here. Upload a selection.npy, or use words.")
    if seen:
        return Phrase(seen[2], words=seen[1])
    if (found := _MASK.fullmatch(text)) and not _is_file(text):
        return MaskFile(Path(found[2]).expanduser(), found[1], words=text)
    if names_file:
        return (MaskFile if text.lower().endswith(".npy") else Example)(Path(text).expanduser(), words=text)
    if (found := _OBJECT.fullmatch(text)) and not has_relation(text):  # in "mug on desk #4", the id is the desk's
        return ObjectId(int(found[2]), " ".join((found[1] or "").lower().split()), words=text)
    return parse_pixel(text) if is_pixel(text) else Phrase(view, words=text)


def _box(text: str) -> InBox:
    if (found := _BOX.fullmatch(text)) is None:
        raise UserError(f"the box is '{text}'; give two opposite corners, as in box [0,0,0] to [1,2,0.5].")
    corners = torch.tensor([read_vector(found[1]), read_vector(found[2])], dtype=torch.float64)
    box = Box(corners.mean(dim=0), (corners[1] - corners[0]).abs(), torch.eye(3, dtype=torch.float64))
    return InBox(box, words=text)


def _is_file(text: str) -> bool:
    """Its name may hold a joiner or an @."""
    try:
        return "." in text and Path(text).expanduser().is_file()
    except (OSError, ValueError, RuntimeError):
        return False
