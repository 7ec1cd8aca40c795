"""Lists of names as people type them and spreadsheets save them: one a line, perhaps with ids or other columns."""

import csv
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from utils.text_file import read_text
from utils.user_error import UserError

MOST_CHARACTERS = 2**23
UNLABELLED = ("void", "undefined", "unlabeled", "unlabelled", "unknown", "ignore")  # no names of anything
_NAME_HEADING = r"((class|label|category|object) ?)?names?|class(es)?|labels?|categor(y|ies)|words?|nouns?|vocabulary"
_ID_HEADING = r"((class|label|category) ?)?(id|idx|index)|class|label|value|no\.?|nr\.?|number"
_WHOLE = r"[-+]?\d{1,9}(?:[.,]0+)?"
_NUMBER = r"[-+]?[\d.,]*\d%?"
_ID_THEN_NAME = rf"[(\[]?({_WHOLE})(?:\s*[.)\]:=](?!\d)\s*|\s+(?:[-\u2013\u2014]>?\s+)?)(.*)"
_NAME_THEN_NUMBERS = r"(.*[^\s\d:=])((?:[\s:=]+\d{1,9})+)"
_COLOR_COLUMNS = 3
_MOST_TITLES = 5

Row = list[str]


@dataclass(frozen=True)
class NameList:
    names: list[str]
    lines: list[int]  # of each name, from 1
    ids: list[int] | None
    has_unclear_numbers: bool  # some column might hold the ids
    gaps: list[int]  # the empty lines before the last name, and the comments between two names


def read_list(path: Path) -> NameList:
    """Comments, headings and the columns beside the names are left out."""
    text = {number: _without_comment(line) for number, line in enumerate(_read_lines(path), 1)}
    filled = {number: line for number, line in text.items() if line and re.search(r"[^\s,;|\"]", line)}
    rows = _split(path, filled)
    start = _first_of_body(rows)
    heading, lines, rows = rows[start - 1] if start else [], list(filled)[start:], rows[start:]
    if rows and _says("total|sum", rows[-1][0]) and any(map(_is_number, rows[-1])):
        del lines[-1], rows[-1]
    if not rows:
        raise UserError(f"'{path}' has no name in it; write one on each line.")
    if len(rows) == 1 and not any(heading[1:]) and not any(map(_is_number, rows[0])):  # all on one line
        rows = [[cell] for cell in rows[0]]
        lines *= len(rows)
    names, ids, is_unclear = _from_columns(path, heading, _with_numbers_apart(rows), lines)
    gaps = [number for number in range(1, lines[-1]) if number not in filled]
    return NameList(names, lines, ids, is_unclear, [gap for gap in gaps if text[gap] is not None or gap > lines[0]])


def _read_lines(path: Path) -> list[str]:
    text = read_text(path, MOST_CHARACTERS + 1)
    if "\0" in text or len(text) > MOST_CHARACTERS:
        raise UserError(f"'{path}' is not a list in plain text; save it as text or CSV, with a name on each line.")
    return re.sub("[\ufeff\u200b\x1a]", "", text).split("\n")


def _without_comment(line: str) -> str | None:
    """None for a line that is all comment, Markdown's fence or rule, or Excel's note of its separator."""
    if re.match(r"""\s*(["']?#|//|```|sep=.\s*$|[\s|:+]*[-=]{3}[-=\s|:+]*$)""", line):
        return None
    return re.sub(r"\s+(#|//)\s.*|[\s,;]+#[0-9a-fA-F]{6}\s*$", "", line)


def _split(path: Path, lines: dict[int, str]) -> list[Row]:
    separator = max("\t;|,", key=lambda mark: sum(mark in line.strip() for line in lines.values()))
    is_table, rows = any(separator in line.strip() for line in lines.values()), []
    for number, line in lines.items():
        reader = csv.reader([line if is_table else line.strip(), ""], delimiter=separator, skipinitialspace=True)
        try:
            rows.append(list(map(_plain, next(reader))))
        except csv.Error as error:
            raise UserError(f"cannot read line {number} of '{path}': {error}. Write a name on each line.") from error
        if reader.line_num > 1:
            raise UserError(f"line {number} of '{path}' opens a quote and does not close it; keep a name on one line.")
    return rows


def _plain(cell: str) -> str:
    """Without a bullet, or the quotes around it."""
    cell = re.sub(r"^[-*\u2022]\s", "", " ".join(cell.split()))
    return re.sub(r"""^["'\u2018\u201c](.*)["'\u2019\u201d]$""", r"\1", cell)


def _first_of_body(rows: list[Row]) -> int:
    """After the last heading at the top, or after the titles above a list whose rows all start with an id."""
    if headings := [place for place, row in enumerate(rows[:_MOST_TITLES]) if _is_heading(row, place)]:
        return headings[-1] + 1
    titles = max((place + 1 for place, row in enumerate(rows) if not _starts_with_id(row)), default=0)
    if len(rows) - titles >= min(titles, 2):
        return titles
    is_over_numbers = len(rows) > 1 and all(any(map(_is_number, row)) for row in rows[1:])
    return int(is_over_numbers and len(rows[0]) > 1 and all(cell and not _is_number(cell) for cell in rows[0]))


def _starts_with_id(row: Row) -> bool:
    first = next(filter(None, row), "")
    return _is_number(first) or re.fullmatch(_ID_THEN_NAME, first) is not None


def _is_heading(row: Row, place: int) -> bool:
    cells = list(filter(None, row))
    if len(cells) == 1:
        return cells[0].endswith(":") or (place == 0 and _says(_NAME_HEADING, cells[0]))
    return any(_says(_NAME_HEADING, cell) for cell in cells) and not any(map(_is_number, cells))


def _with_numbers_apart(rows: list[Row]) -> list[Row]:
    """`1. wall` and `wall: 1` as two cells, if every row has that form."""
    if all(found := [re.fullmatch(_ID_THEN_NAME, row[0]) for row in rows]):
        rows = [[match[1], _plain(match[2]), *row[1:]] for match, row in zip(filter(None, found), rows, strict=True)]
    elif len(rows) > 1 and all(found := [re.fullmatch(_NAME_THEN_NUMBERS, row[0]) for row in rows]):
        pairs = zip(filter(None, found), rows, strict=True)
        rows = [[_plain(match[1]), *re.findall(r"\d+", match[2]), *row[1:]] for match, row in pairs]
    return rows


def _from_columns(path: Path, heading: Row, rows: list[Row], lines: list[int]) -> tuple[Row, list[int] | None, bool]:
    """The names, their ids, and whether there are numbers that might be ids."""
    columns = dict(enumerate(map(list, zip_longest(*rows, fillvalue=""))))
    wholes = [place for place, cells in columns.items() if all(re.fullmatch(_WHOLE, cell) for cell in cells)]
    texts = [place for place, cells in columns.items() if any(cell and not _is_number(cell) for cell in cells)]
    numbered = [any(map(_is_number, row)) or _starts_with_id(row) for row in rows]
    if not texts:
        raise UserError(f"'{path}' holds numbers, but no name; write one on each line.")

    def headed(places: list[int], pattern: str) -> list[int]:
        return [place for place in places if place < len(heading) and _says(pattern, heading[place])]

    is_numbered = all(numbered) or sum(numbered) >= max(2, len(rows) / 2)
    if named := headed(texts, _NAME_HEADING) or (wholes and texts):
        place, names = named[0], columns[named[0]]
    elif is_numbered and not all(numbered):
        raise UserError(f"most lines of '{path}' have a number, but line {lines[numbered.index(False)]} has none.")
    elif sum(all(columns[place]) for place in texts) > 1:
        raise UserError(
            f"'{path}' has several columns of text, such as '{', '.join(rows[0])}'; put the heading 'name' above the "
            "one to read, or write one name on each line."
        )
    else:
        place = texts[0]
        names = [", ".join(filter(None, cells)) for cells in zip(*map(columns.get, texts), strict=True)]
    before = [column for column in wholes if column < place]
    likely = headed(wholes, _ID_HEADING) or before or wholes
    if len(likely) == 1:
        return names, [int(re.split("[.,]", cell)[0]) for cell in columns[likely[0]]], False
    is_color = not before and len(wholes) == _COLOR_COLUMNS
    return names, None, is_numbered and not is_color


def _is_number(cell: str) -> bool:
    return re.fullmatch(_NUMBER, cell) is not None


def _says(pattern: str, cell: str) -> bool:
    return re.fullmatch(pattern, cell.lower().replace("_", " ")) is not None
