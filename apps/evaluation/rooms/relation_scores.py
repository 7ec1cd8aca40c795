"""Questions with relations, whose answers are labelled boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from apps.evaluation.rooms.box_file import BOXES_FILE, Room
from apps.evaluation.rooms.box_scores import ious_in
from apps.evaluation.verdicts import Verdicts
from utils.user_error import UserError
from utils.yaml_file import read_yaml

RELATIONS_FILE = "relations.yaml"
SAME_THING_IOU = 0.1  # which thing was meant is scored here, and not how well its box fits
_KEYS = {"text": str, "answer": list, "optional": list, "relation": str, "view": str}


@dataclass(frozen=True)
class RelationQuestion:
    text: str
    answer: Sequence[str]
    optional: Sequence[str] = ()
    relation: str | None = None
    view: str | None = None


def read_relations(file: Path, room: Room) -> list[RelationQuestion]:
    content, ids = read_yaml(file), [each.id for each in room.boxes]
    form = "Write questions: [{text: the mug on the desk, answer: [mug_1]}]."
    if not (isinstance(content, dict) and isinstance(entries := content.get("questions"), list) and entries):
        raise UserError(f"'{file}' has no list of questions. {form}")
    for number, entry in enumerate(entries, 1):
        where = f"question {number} in '{file}'"
        if not (isinstance(entry, dict) and entry.get("text") and "answer" in entry):
            raise UserError(f"{where} needs a text and an answer. {form}")
        if wrong := [key for key, value in entry.items() if type(value) is not _KEYS.get(key)]:
            raise UserError(f"{where} has {wrong[0]}: {entry[wrong[0]]!r}, which is not understood. {form}")
        if unknown := [each for each in (*entry["answer"], *entry.get("optional", ())) if each not in ids]:
            raise UserError(f"{where} has the id '{unknown[0]}', which {BOXES_FILE} lacks. Correct one of the two.")
    return [RelationQuestion(**entry) for entry in entries]


def score_relations(asked: Verdicts, room: Room, questions: Sequence[RelationQuestion]) -> dict[str, Any]:
    """Each instance stands for the box that it overlaps most. A refused question is wrong, even if nothing is right."""
    rows: list[dict[str, Any]] = []
    for question in questions:
        instances = asked.select(question.text, question.view).instances
        found = [
            room.boxes[row.argmax()].id if row.max() > SAME_THING_IOU else thing.title
            for thing, row in zip(instances, ious_in(room, instances), strict=True)
            if row.max() > SAME_THING_IOU or thing.name not in room.not_all_boxed
        ]
        is_right = set(found) - set(question.optional) == set(question.answer) and question.text not in asked.refused
        rows.append(vars(question) | {"found": found, "right": is_right})
    return {"relations_right": fmean(row["right"] for row in rows), "relations": rows}
