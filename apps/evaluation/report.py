"""A run's scores, as evaluation.json holds them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from apps.asking.views import index_of
from apps.evaluation.class_images import CLASS_FOLDER
from apps.evaluation.class_names import ClassNames, find_names, given_names, given_phrases, read_names
from apps.evaluation.class_references import image_references, teacher_references
from apps.evaluation.class_scores import classifier, score_classes
from apps.evaluation.find_labels import given_labels, own_labels
from apps.evaluation.label_scores import score_labels
from apps.evaluation.labels import read_labels
from apps.evaluation.photo_scores import SCORES, score_photos
from apps.evaluation.questions import QUESTIONS_FILE, read_questions, score_questions
from apps.evaluation.rooms.box_file import BOXES_FILE
from apps.evaluation.rooms.scan_files import scans_in
from apps.evaluation.run_capture import open_capture, open_targets, scene_name, scored_views, views_of_run
from apps.evaluation.settings import CLASS_PROTOCOLS, MASK_PROTOCOLS, EvaluateSettings
from apps.evaluation.verdicts import Verdicts
from runs.run import Run
from scene.capture import Capture, View
from semantics.field import FeatureField
from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.select import embed_together
from teachers.custom import MissingTeacher
from teachers.phrases import has_text_space
from utils.user_error import UserError

EVALUATION_FILE = "evaluation.json"


@torch.no_grad()
def evaluate(run: Run, settings: EvaluateSettings | None = None, field: FeatureField | None = None) -> dict[str, Any]:
    """Plain values that JSON can hold. A score that cannot be had is None, and `notes` says why.

    Give the run's `field` if it is at hand, and its Gaussians are not grouped again.
    """
    settings = settings or EvaluateSettings()
    notes: list[str] = []
    capture, views = _capture_and_views(run, settings, notes)
    scene = scene_name(run, capture)
    result = {"run": str(run.folder), "scene": scene, "iteration": run.iteration, "miou": None, **dict.fromkeys(SCORES)}

    if settings.labels == "teacher":
        assert capture is not None
        result |= _against_teacher(run, field or FeatureField.of(run), capture, views, settings)
    elif folder := _label_folder(run, capture, scene, settings, notes):
        score, index = _scorer(folder, settings), index_of(run, field)
        try:
            result |= {"labels": str(folder)} | score(index, folder, views, settings, notes)
        except MissingTeacher as error:
            if not settings.photos:
                raise
            notes.append(f"No label scores: {error}")
    if settings.photos and capture is not None:
        result |= score_photos(run, capture, views, notes, align=settings.align)
    if run.config.get("init"):
        notes.append(f"Held out refers to the features; the Gaussians come from '{run.config['init']}'.")
    pairs = result.pop("pairs", [])
    return result | {"notes": notes, "pairs": pairs}


def _capture_and_views(
    run: Run, settings: EvaluateSettings, notes: list[str]
) -> tuple[Capture | None, dict[str, View]]:
    """A folder of labels can be scored without the capture."""
    try:
        capture = open_capture(run, settings.capture)
        return capture, views_of_run(run, capture)
    except UserError as error:
        reason = str(error).rstrip(".")
        if settings.capture is not None or not run.cameras:
            raise UserError(f"{reason}.") from error
        if settings.labels in (None, "none", "teacher"):
            raise UserError(f"{reason}. Give the capture's folder as capture=DIR.") from error
        notes.append(f"No photo scores, and labels are taken to be undistorted: {reason}. Give capture=DIR.")
        return None, {}


def _label_folder(
    run: Run, capture: Capture | None, scene: str | None, settings: EvaluateSettings, notes: list[str]
) -> Path | None:
    only_classes = bool(settings.classes) or settings.protocol == "argmax"
    if settings.labels is not None:
        return None if settings.labels == "none" else given_labels(settings.labels, scene, only_classes=only_classes)
    assert capture is not None
    folder = own_labels(capture.root, only_classes=only_classes)
    if folder is None:
        reason = f"'{capture.root}' has no {'class images' if only_classes else 'labels'}. Give labels=DIR."
    elif not has_text_space(run.teacher):
        reason = f"this run cannot answer the phrases of '{folder}'. Train with teacher=regions."
    elif folder.name == CLASS_FOLDER and not (settings.classes or find_names(folder)):
        reason = f"the ids in '{folder}' have no names. Give classes=FILE."
    else:
        return folder
    if only_classes or not settings.photos:
        raise UserError(f"there is nothing to score: {reason}")
    notes.append(f"No label scores: {reason}")
    return None


def _scorer(folder: Path, settings: EvaluateSettings) -> Callable[..., dict[str, Any]]:
    if (is_room := (folder / BOXES_FILE).is_file()) or scans_in(folder):
        from apps.evaluation.rooms.report import score_room, score_scan  # which import SciPy

        return score_room if is_room else score_scan
    return _against_classes if folder.name == CLASS_FOLDER or settings.classes else _against_masks


def _against_masks(
    index: SceneIndex, folder: Path, views: Mapping[str, View], settings: EvaluateSettings, notes: list[str]
) -> dict[str, Any]:
    protocol, field = settings.protocol_among(MASK_PROTOCOLS), index.field
    label_format, labels = read_labels(folder, index.run.cameras)
    phrases, questions = [label.phrase for label in labels], None
    if (folder / QUESTIONS_FILE).is_file():
        present = list(dict.fromkeys(label.phrase for label in labels if label.mask.any()))
        questions = read_questions(folder / QUESTIONS_FILE, present)
        phrases += [*questions.absent, *questions.counts]
    embed_together(index, map(parse, phrases))
    asked = Verdicts(index, settings.threshold, notes)
    result = {"label_format": label_format, **settings.described(protocol)}
    result |= score_labels(asked, labels, views, protocol)
    if questions is not None:
        result |= score_questions(asked, questions, has_objects=field.objects is not None)
        if questions.counts and field.objects is None:
            notes.append("No counts: this run has no objects.")
    return result


def _against_classes(
    index: SceneIndex, folder: Path, views: Mapping[str, View], settings: EvaluateSettings, notes: list[str]
) -> dict[str, Any]:
    protocol = settings.protocol_among(CLASS_PROTOCOLS)
    classes, references = image_references(index.run, folder, _class_names(folder, settings), views, notes)
    scores = score_classes(classifier(index, classes, protocol, settings.threshold), classes, references)
    return {"label_format": "Replica", **settings.described(protocol), **scores}


def _against_teacher(
    run: Run, field: FeatureField, capture: Capture, views: Mapping[str, View], settings: EvaluateSettings
) -> dict[str, Any]:
    protocol = settings.protocol_among(CLASS_PROTOCOLS)
    classes = given_phrases(settings.classes)
    embeddings, chosen = field.embed(classes), scored_views(views)
    targets = open_targets(run, capture, chosen)
    assert targets is not None  # a run without a teacher has no embeddings either
    references = teacher_references(run, chosen, targets, embeddings)
    scores = score_classes(classifier(index_of(run, field), classes, protocol, settings.threshold), classes, references)
    return {"labels": "teacher", "label_format": "Teacher", **settings.described(protocol), **scores}


def _class_names(folder: Path, settings: EvaluateSettings) -> ClassNames:
    if settings.classes:
        return given_names(settings.classes)
    if file := find_names(folder):
        return read_names(file)
    raise UserError(f"the ids in '{folder}' have no names. Give classes=FILE, such as Replica's info_semantic.json.")
