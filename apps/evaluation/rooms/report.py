"""All the scores of a folder of 3D labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apps.evaluation.labels import read_labels
from apps.evaluation.rooms.box_file import BOXES_FILE, read_boxes
from apps.evaluation.rooms.box_scores import score_names, score_things
from apps.evaluation.rooms.relation_scores import RELATIONS_FILE, read_relations, score_relations
from apps.evaluation.rooms.structure_scores import STRUCTURE_FOLDER, score_structure
from apps.evaluation.settings import EvaluateSettings
from apps.evaluation.verdicts import Verdicts
from scene.capture import View
from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.select import embed_together


def score_room(
    index: SceneIndex, folder: Path, views: Mapping[str, View], settings: EvaluateSettings, notes: list[str]
) -> dict[str, Any]:
    protocol, room = settings.protocol_among(("query",)), read_boxes(folder / BOXES_FILE)
    questions = read_relations(file, room) if (file := folder / RELATIONS_FILE).is_file() else []
    structure = read_labels(masks, index.run.cameras)[1] if (masks := folder / STRUCTURE_FOLDER).is_dir() else []
    objects, asked = index.field.needs_objects("scoring boxes"), Verdicts(index, settings.threshold, notes)
    names = list(dict.fromkeys(each.name for each in room.boxes))
    embed_together(index, map(parse, [*names, *(question.text for question in questions)]))
    selections = {name: asked.select(name) for name in names}

    result = {"label_format": "Boxes", **settings.described(protocol)}
    result |= score_names(room, {name: selection.instances for name, selection in selections.items()})
    result |= score_things(room, objects.things if hasattr(objects, "things") else objects.distinct)
    if structure and (furniture := {each.name: selections[each.name] for each in room.boxes if each.is_furniture}):
        result |= score_structure(index.field, furniture, structure, views)
    return result | (score_relations(asked, room, questions) if questions else {})
