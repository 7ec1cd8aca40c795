"""All the scores of a folder of 3D labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apps.evaluation.class_names import given_phrases
from apps.evaluation.labels import read_labels
from apps.evaluation.questions import QUESTIONS_FILE, read_questions, score_questions
from apps.evaluation.rooms.box_file import BOXES_FILE, plain_name, read_boxes
from apps.evaluation.rooms.box_scores import score_names, score_things
from apps.evaluation.rooms.relation_scores import RELATIONS_FILE, read_relations, score_relations
from apps.evaluation.rooms.scan_files import read_scan
from apps.evaluation.rooms.scan_scores import (
    CLASSES,
    NEAR_METRES,
    STRUCTURE,
    nearest_gaussians,
    room_of,
    score_instances,
    score_points,
    with_class_names,
)
from apps.evaluation.rooms.structure_scores import STRUCTURE_FOLDER, score_structure
from apps.evaluation.settings import CLASS_PROTOCOLS, EvaluateSettings
from apps.evaluation.verdicts import Verdicts
from scene.capture import View
from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.select import embed_together
from utils.listed import listed
from utils.user_error import UserError


def score_room(
    index: SceneIndex, folder: Path, views: Mapping[str, View], settings: EvaluateSettings, notes: list[str]
) -> dict[str, Any]:
    protocol, room = settings.protocol_among(("query",)), read_boxes(folder / BOXES_FILE)
    questions = read_relations(file, room) if (file := folder / RELATIONS_FILE).is_file() else []
    structure = read_labels(masks, index.run.cameras)[1] if (masks := folder / STRUCTURE_FOLDER).is_dir() else []
    objects, asked = index.field.needs_objects("scoring boxes"), Verdicts(index, settings.threshold, notes)
    if "upright" in index.run.config.get("edits", ()):
        notes.append("edit=upright rotated this run, so boxes in the capture's frame miss it. Score the run before it.")
    names = list(dict.fromkeys(each.name for each in room.boxes))
    others = read_questions(file, names) if (file := folder / QUESTIONS_FILE).is_file() else None
    phrases = [
        *names,
        *(question.text for question in questions),
        *((*others.absent, *others.counts) if others else ()),
    ]
    embed_together(index, map(parse, phrases))
    selections = {name: asked.select(name) for name in names}

    result = {"label_format": "Boxes", **settings.described(protocol)}
    result |= score_names(room, {name: selection.instances for name, selection in selections.items()})
    result |= score_things(room, objects.things)
    if structure and (furniture := {each.name: selections[each.name] for each in room.boxes if each.is_furniture}):
        result |= score_structure(index.field, furniture, structure, views)
    if others is not None:
        result |= score_questions(asked, others, has_objects=True)
    return result | (score_relations(asked, room, questions) if questions else {})


def score_scan(
    index: SceneIndex, folder: Path, views: Mapping[str, View], settings: EvaluateSettings, notes: list[str]
) -> dict[str, Any]:
    """Instances go by ScanNet's classes where the scan has them, unless `classes` picks some of its own names."""
    protocol, scan = settings.protocol_among(CLASS_PROTOCOLS), read_scan(folder)
    names = list(dict.fromkeys(map(plain_name, given_phrases(settings.classes)) if settings.classes else scan.names))
    if names and not set(names) & set(scan.names):
        has = f"such as {listed(scan.names)}" if scan.names else "which are in its aggregation.json"
        raise UserError(f"classes has none of the names of the scan in '{folder}', {has}. Give some, or leave it out.")
    rows, near = nearest_gaussians(index.model, scan)
    if near < 0.5:
        notes.append(
            f"Only {near:.0%} of the scan's points have a Gaussian within {NEAR_METRES} m, and all count. "
            "Was the run trained on the whole scan, with its own poses?"
        )
    embed_together(index, map(parse, [*names, *(CLASSES.values() if scan.classes is not None else ())]))
    result = {"label_format": "ScanNet", **settings.described(protocol), "points": len(rows), "points_near": near}
    result |= score_points(index, scan, rows, names, protocol, settings.threshold)

    whole_room = room_of(scan, [name for name in scan.names if name not in STRUCTURE])
    if index.objects is not None and whole_room.boxes:
        result |= score_things(whole_room, index.objects.things)
    if scan.classes is not None and not settings.classes:
        scan, names = with_class_names(scan), list(CLASSES.values())
    names = [name for name in names if name in scan.names and name not in STRUCTURE]
    if not names or index.objects is None:
        notes.append(f"No instances or boxes: {'this run has no objects' if names else 'the scan lists none'}.")
        return result
    asked, room = Verdicts(index, settings.threshold, notes), room_of(scan, names)
    instances = {name: asked.select(name).instances for name in names}
    return result | score_instances(scan, rows, instances) | score_names(room, instances)
