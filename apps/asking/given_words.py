"""The words of the key `vocabulary`: given as they are, or in files."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from utils.json_file import read_json
from utils.list_file import read_list
from utils.user_error import UserError

MOST_WORDS = 20_000


def vocabulary_words(given: Sequence[str]) -> list[str]:
    if len(given) == 1 and not os.path.exists(given[0]):  # noqa: PTH110 (never raises)
        given = given[0].split(",")  # vocabulary=a,b arrives as one item
    is_alone = len(given) == 1
    listed = (word for item in given for word in (_read(item) if _is_path(item, is_alone) else [item]))
    words = list(dict.fromkeys(filter(None, (" ".join(unicodedata.normalize("NFC", word).split()) for word in listed))))
    if len(words) > MOST_WORDS:
        raise UserError(f"the vocabulary has {len(words):,} words; give {MOST_WORDS:,} at most.")
    return words


def _is_path(item: str, is_alone: bool) -> bool:
    """One word is no vocabulary, so alone a slash or a file of that name is enough. In a list, tv/monitor is a word."""
    if re.search(r"\w\.[A-Za-z]\w{1,4}$|^(~|\.{0,2})[/\\]", item):
        return True
    return is_alone and ("/" in item or "\\" in item or os.path.isfile(item))  # noqa: PTH113 (never raises)


def _read(item: str) -> list[str]:
    path = Path(item).expanduser()
    if path.suffix.lower() != ".json":
        return read_list(path).names
    words = read_json(path)
    if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
        raise UserError(f"""the vocabulary '{path}' is not a list of words; write it as ["chair", "table"].""")
    return words
