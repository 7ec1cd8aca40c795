"""What a user typed, as overrides that Hydra's grammar reads the way they were meant."""

import difflib
import os
import re
from collections.abc import Collection, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from feature3dgs.cli.schema_keys import Key
from utils.user_error import UserError

_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle)\(.*\)")
_QUOTED = r"""'(?:\\.|[^\\])*?'|"(?:\\.|[^\\])*?"|\u2018.*?\u2019|\u201c.*?\u201d"""
# A quote ends an item only before a separator, so 'kid's toy' is one. "],[" starts the next list of a sweep.
_LIST_ITEM = re.compile(rf"\s*(?:({_QUOTED})|(.*?))\s*(\]\s*,\s*\[|,|\Z)", re.DOTALL)
_SCALAR = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|(?!\s)(?:\$\{[^{}]*\}|[^\[\]{},:])+""")
_BARE_NUMBERS = re.compile(r"\d+x\d+|\(?(?: *[-+]?\.?\d[\d.e-]* *,)+ *[-+]?\.?\d[\d.e-]* *\)?")  # 640x480, or 0,0,1
_OBJECT_KINDS = (list[Any], dict[str, Any], Any)
_DEEPEST_NESTING = 20


def is_override(argument: str) -> bool:
    return re.match(r"~[\w.]+$|[+~]*\w[\w./@-]*=", argument) is not None


def prepare_override(typed: str, keys: Mapping[str, Key], groups: Collection[str], *, multirun: bool) -> str:
    """Check the key of `key=value`, and quote the value if it is a path or text."""
    left, equals, value = typed.partition("=")
    name = left.lstrip("+~")
    _check_nesting(name, value)
    if name.startswith(("hydra.", "hydra/")):
        return typed
    if name.partition("@")[0] in groups:
        return left + equals + (_readable_scalars(value) if value.startswith("{") else value)
    if equals and _holds_objects(name, value, keys):
        # Such keys have no schema, so any entry may be added.
        return f"{left if left.startswith('~') else '++' + name}={_readable_scalars(value)}"
    check_key(name, keys, groups)
    if name not in keys:
        return left + equals + _readable_scalars(value)
    kind = keys[name].kind
    if kind in (list[int], list[float]) and equals and not (multirun or value.strip().startswith(("[", "${", "null"))):
        if not _BARE_NUMBERS.fullmatch(value):
            raise UserError(f"{name} is '{value}'; give a list of numbers, in brackets ({keys[name].comment()}).")
        return f"{left}=[{value.strip('( )').replace('x', ',')}]"
    if kind not in (str, Any, list[str]) or not equals or value == "null":
        return typed
    if value.startswith(("'", '"')) and parse_override(typed):
        return f"{left}=[{_readable_scalars(value)}]" if kind == list[str] else f"{left}={_readable_scalars(value)}"
    if kind is not str and value.startswith("[") and value.endswith("]"):
        return f"{left}=" + ",".join(f"[{','.join(map(quote, items))}]" for items in _text_lists(value))
    if multirun and _SWEEP_FUNCTION.fullmatch(value):
        return f"{left}={literal(value)}"
    choices = value.split(",") if multirun and not os.path.exists(value) else [value]  # noqa: PTH110 (never raises)
    return f"{left}=" + ",".join(f"[{quote(text)}]" if kind == list[str] else quote(text) for text in choices)


def quote(text: str) -> str:
    if text.startswith("~/"):  # the shell does not expand it after a dotted key
        text = str(Path(text).expanduser())
    return QuotedString(literal(text), Quote.single).with_quotes()


def literal(text: str) -> str:
    """What OmegaConf reads as `text`, with no `${...}` expanded."""
    if text == "???":  # its mark for a missing value, which nothing escapes
        return "??? "
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def parse_override(override: str) -> Override | None:
    """None where Hydra's grammar refuses it."""
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _check_nesting(name: str, value: str) -> None:
    """Hydra's parser would take minutes, or overflow the stack."""
    steps = (1 if bracket in "[{(" else -1 for bracket in re.findall(r"[\[\]{}()]", value))
    if max(accumulate(steps), default=0) + name.count(".") > _DEEPEST_NESTING:
        raise UserError(f"{name[:40]} is nested more than {_DEEPEST_NESTING} deep. Check its brackets.")


def _text_lists(value: str) -> list[list[str]]:
    """The items of `[a,'b c']`, or of each list in `[a],[b]`. All are text, whether quoted or not."""
    lists: list[list[str]] = [[]]
    for quoted, bare, separator in _LIST_ITEM.findall(value[1:-1]):
        if quoted or bare:
            lists[-1].append(quoted[1:-1].replace(f"\\{quoted[0]}", quoted[0]) if quoted else bare)
        if separator.startswith("]"):
            lists.append([])
    return lists


def _holds_objects(name: str, value: str, keys: Mapping[str, Key]) -> bool:
    """Whether the key takes free-form dictionaries, such as Hydra's `_target_`, or is an entry of one that does."""
    if name in keys and keys[name].kind is Any:
        return re.match(r"\{.*\}$|\[\s*[\[{]", value, re.DOTALL) is not None  # anything else is text
    return any(described.kind in _OBJECT_KINDS and f"{name}.".startswith(f"{key}.") for key, described in keys.items())


def _readable_scalars(value: str) -> str:
    """Of a dictionary or a list. Hydra's grammar takes only ASCII without quotes."""

    def readable(scalar: re.Match[str]) -> str:
        text = scalar[0]
        if text.startswith(("'", '"')):
            return quote(text[1:-1]) if text[1:-1] == "???" else literal(text)
        is_readable = text.isascii() and not re.search("['~]", text) and literal(text) == text
        return text if is_readable else quote(text.strip())

    return _SCALAR.sub(readable, value)


def check_key(name: str, keys: Mapping[str, Key], groups: Collection[str] = ()) -> None:
    """It may also be a section such as `scene`, or an entry of a list or dictionary."""
    for key, described in keys.items():
        has_entries = described.kind is Any or get_origin(described.kind) in (dict, list)
        if f"{key}.".startswith(f"{name}.") or (has_entries and name.startswith(f"{key}.")):
            return
    same_leaf = [key for key in keys if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = same_leaf or difflib.get_close_matches(name, [*keys, *groups], n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise UserError(f"there is no key '{name}'. {hint}--help lists the keys.")
