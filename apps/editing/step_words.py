"""One step of the `edit` key, from its words."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from apps.asking.views import rejoin_clicks
from apps.editing.edit_file import EditFile, read_edit_file
from apps.editing.motion import Motion
from apps.editing.paint import Color, named_color
from semantics.grammar import read_vector
from utils.user_error import UserError

WHOLE_SCENE_STEPS = ("clean", "upright")
FILE_SUFFIXES = (".yaml", ".yml")
_VERBS = "extract|delete|recolou?r|move|rotate|scale|duplicate|crop|(?:re)?name|dismiss|insert|clean|upright"
_STEP = re.compile(rf"({_VERBS})[\s:]+(\S.*)", re.I | re.DOTALL)
_ANGLE = re.compile(r"(\S+?)\s*(?:degrees|degree|deg|°)?(?:\s+(?:about|around)\s+(\[.*\]|[xyz]|up))?", re.I)
_NAMED_AS = re.compile(r"(.+?)\s+as\s+(?!seen from|viewed from)(.+)", re.I)
_RENAMED_TO = re.compile(r"(.+)\s+to\s+(.+)", re.I)
_AT = re.compile(r"\s+(?:at|on top of|onto|on)\s+", re.I)
_SCALED = re.compile(r"(.+?),?\s+scaled by\s+(.+?)(\s+as\s.+|)", re.I)
_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0), "up": None}
_ENDINGS = {"move": "[0.3,0,0]", "duplicate": "[0.3,0,0]", "rotate": "90 about [0,0,1]", "scale": "1.5"}


@dataclass(frozen=True)
class EditStep:
    operation: str  # its verb; to rotate or to scale is to move
    target: str  # a selection in words
    color: Color = (0.0, 0.0, 0.0)
    motion: Motion = field(default_factory=Motion)
    fill: bool = True
    centered: bool = False
    name: str = ""


@dataclass(frozen=True)
class Insertion:
    run: str  # its path
    place: str  # a point, a click or a selection, in words
    scale: float
    name: str | None


def rejoined(items: Sequence[str]) -> list[str]:
    """A list that was typed without quotes arrives cut at the commas of each click and each [X,Y,Z]."""
    joined: list[str] = []
    for item in rejoin_clicks(items):
        if joined and joined[-1].count("[") > joined[-1].count("]") and not _STEP.match(item):
            joined[-1] += f",{item}"
        else:
            joined.append(item)
    return joined


def read_step(text: str) -> EditStep | Insertion | EditFile:
    text = text.strip()
    if text.lower() in WHOLE_SCENE_STEPS:
        return EditStep(text.lower(), "")
    found = _STEP.fullmatch(text)
    if text.lower().endswith(FILE_SUFFIXES) or (found is None and os.path.isfile(text)):  # noqa: PTH113 (never raises)
        return read_edit_file(Path(text).expanduser())
    if found is None:
        raise UserError(
            f'edit is \'{text[:200]}\'; write "delete PHRASE", "extract PHRASE", "recolor PHRASE to COLOUR", '
            '"name PHRASE as NAME", "dismiss PHRASE", "move PHRASE by [X,Y,Z]", or the like with rotate, scale, '
            'duplicate or crop; "insert RUN at PLACE", clean or upright; or give an edit YAML file.'
        )
    operation, (target, unfilled) = found[1].lower(), re.subn(r"\s+without fill(?:ing)?$", "", found[2], flags=re.I)
    if operation in WHOLE_SCENE_STEPS:
        raise UserError(f"edit is '{text}', but {operation} is for the whole scene; write it alone.")
    if operation == "insert":
        return _insertion(found[2], text)
    if operation == "delete":
        return EditStep(operation, target, fill=not unfilled)
    if operation == "extract":
        target, centered = re.subn(r",?\s+(?:centered|centred)(?: and upright)?$", "", target, flags=re.I)
        return EditStep(operation, target, centered=bool(centered))
    if operation == "crop":
        return EditStep(operation, re.sub(r"^to\s+", "", target, flags=re.I))
    if operation == "dismiss":
        return EditStep(operation, target)
    if operation in ("name", "rename"):
        parts = _NAMED_AS.fullmatch(found[2]) or (_RENAMED_TO.fullmatch(found[2]) if operation == "rename" else None)
        if parts is None:
            raise UserError(f"edit is '{text}'; end it as in \"name object 12 as printer\".")
        return EditStep("name", parts[1], name=_unquoted(parts[2]))
    if operation in _ENDINGS:
        parts = re.fullmatch(r"(.+)\s+by\s+(.+)", target, re.I)
        if parts is None or (motion := _motion(operation, parts[2])) is None:
            raise UserError(f"edit is '{text}'; end it as in \"{operation} PHRASE by {_ENDINGS[operation]}\".")
        return EditStep("duplicate" if operation == "duplicate" else "move", parts[1], motion=motion, fill=not unfilled)
    target, _, color = target.rpartition(" to ")
    if not target or (rgb := named_color(color)) is None:
        raise UserError(f'edit is \'{text}\'; end it with a colour, as in "to blue" or "to #ff8800".')
    return EditStep("recolor", target, rgb)


def verb_of(text: str) -> str:
    """What a step, or such a verb, does."""
    found = _STEP.fullmatch(f"{text.strip()} -")
    return "file" if found is None or text.strip().lower().endswith(FILE_SUFFIXES) else found[1].lower()


def _insertion(words: str, text: str) -> Insertion:
    """The run's path may hold "at" or "on" itself, so the shortest that exists is taken."""
    splits = [(_unquoted(words[: each.start()]), words[each.end() :]) for each in _AT.finditer(words)]
    if not splits:
        raise UserError(f'edit is \'{text}\'; write "insert RUN at [X,Y,Z]" or "insert RUN on PHRASE".')
    run, place = next((each for each in splits if Path(each[0]).expanduser().exists()), splits[0])
    place, factor = (scaled[1] + scaled[3], scaled[2]) if (scaled := _SCALED.fullmatch(place)) else (place, "1")
    place, name = named.groups() if (named := _NAMED_AS.fullmatch(place)) else (place, None)
    if (scale := _number(factor)) is None:
        raise UserError(f"edit is '{text}'; end it as in \"scaled by 0.5 as printer\".")
    return Insertion(run, place, Motion(scale=scale).scale, name and _unquoted(name))


def _unquoted(text: str) -> str:
    return text[1:-1] if text[:1] + text[-1:] in ('""', "''", "\u201c\u201d", "\u2018\u2019") else text


def _motion(operation: str, amount: str) -> Motion | None:
    if operation in ("move", "duplicate"):
        return Motion(translation=read_vector(amount))
    if operation == "scale":
        return None if (factor := _number(amount)) is None else Motion(scale=factor)
    if (found := _ANGLE.fullmatch(amount)) is None or (degrees := _number(found[1])) is None:
        return None
    axis = (found[2] or "up").lower()
    return Motion(degrees=degrees, axis=_AXES[axis] if axis in _AXES else read_vector(axis))


def _number(text: str) -> float | None:
    try:
        return value if math.isfinite(value := float(text.replace("\N{MINUS SIGN}", "-"))) else None
    except ValueError:
        return None
