"""What a user typed, as overrides that Hydra's grammar reads the way they were meant."""

import difflib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from configs.schema_keys import Key
from utils.user_error import UserError

_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle)\(.*\)")


def is_override(argument: str) -> bool:
    return re.match(r"~[\w.]+$|[+~]*\w[\w./@-]*=", argument) is not None


def prepare_override(typed: str, keys: Mapping[str, Key], groups: Collection[str], *, multirun: bool) -> str:
    """Check the key of `key=value`, and quote the value if it is a path or text."""
    left, equals, value = typed.partition("=")
    name = left.lstrip("+~")
    if name.partition("@")[0] in groups or name.startswith(("hydra.", "hydra/")):
        return typed
    if name not in keys:
        _check_is_part_of_a_key(name, keys, groups)
        return typed
    kind = keys[name].kind
    is_text = kind in (str, Any, list[str])
    if not is_text or not equals or value == "null" or (value.startswith(("'", '"')) and parse_override(typed)):
        return f"{left}=[{value}]" if kind == list[str] and value.startswith(("'", '"')) else typed
    if kind is not str and value.startswith("[") and value.endswith("]"):
        has_own_quotes = re.search(r"""[\[,]\s*["']|\]\s*,\s*\[""", value) and parse_override(typed)
        items = [item.strip().strip('"') for item in re.findall(r'\s*"[^"]*"|[^,]+', value[1:-1])]
        return typed if has_own_quotes else f"{left}=[{','.join(quote(item) for item in items if item)}]"
    if multirun and _SWEEP_FUNCTION.fullmatch(value):
        return typed
    choices = value.split(",") if multirun and not os.path.exists(value) else [value]  # noqa: PTH110 (never raises)
    return f"{left}=" + ",".join(f"[{quote(text)}]" if kind == list[str] else quote(text) for text in choices)


def quote(text: str) -> str:
    if text.startswith("~/"):  # the shell does not expand it after a dotted key
        text = str(Path(text).expanduser())
    return QuotedString(text, Quote.single).with_quotes()


def parse_override(override: str) -> Override | None:
    """None where Hydra's grammar refuses it."""
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _check_is_part_of_a_key(name: str, keys: Mapping[str, Key], groups: Collection[str]) -> None:
    """A section such as `scene`, or an entry of a list or dictionary, is left to Hydra."""
    for key, described in keys.items():
        if key.startswith(f"{name}.") or (name.startswith(f"{key}.") and get_origin(described.kind) in (dict, list)):
            return
    same_leaf = [key for key in keys if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = same_leaf or difflib.get_close_matches(name, [*keys, *groups], n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise UserError(f"there is no key '{name}'. {hint}--help lists the keys.")
