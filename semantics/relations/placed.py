"""The answer to a phrase, with its relations."""

import sys
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rasterizer import Camera
from semantics.grammar import Phrase, Pixel, Place, Placed, Question, parse
from semantics.index import SceneIndex
from semantics.objects.catalog import SceneObject
from semantics.relations.clauses import Clauses
from semantics.relations.shape import Shape
from semantics.relations.viewpoint import Observer
from semantics.selection import Selection
from semantics.sentences import (
    Clause,
    Sentence,
    Unanswerable,
    by_size,
    canonical,
    has_relation,
    is_plural,
    read_sentence,
)
from semantics.up_direction import up_of
from utils.command_line import as_installed
from utils.user_error import UserError

Select = Callable[[Question | SceneObject | Selection, float], Selection]
_NEAREST_FIRST = ("above", "under", "left_of", "right_of", "in_front_of", "behind")


def sentence_of(index: SceneIndex, text: str) -> Sentence:
    """A name that the user gave is no sentence, and without objects words are taken for their looks."""
    if index.objects is None:
        return Sentence(text if has_relation(text) else read_sentence(text).subject or text)
    names = {name.lower() for name in index.objects.catalog.table.names.values()}
    return Sentence(text) if canonical(text, ()) in names else read_sentence(text)


def placed(index: SceneIndex, question: Phrase | Placed, threshold: float, select: Select) -> Selection:
    """`select` answers the questions within it."""
    question = Placed(question) if isinstance(question, Phrase) else question
    subject, view = question.subject, question.view
    if isinstance(subject, Phrase):
        sentence, view = sentence_of(index, subject.words), subject.view or view
        found = _subject(index, sentence, threshold)
        if (sized := by_size(sentence)) and index.objects is not None and not found.matched:
            sentence, found = sized, _subject(index, sized, threshold)
    else:
        sentence, found = Sentence(subject.words), select(subject, threshold)
    steps = _steps(question, sentence, view)
    if not steps:
        return found

    catalog, settings = index.field.needs_objects("a place").catalog, index.field.settings.relations
    camera = index.camera_named(view) if isinstance(view, str) else view
    clauses = Clauses(catalog, sentence, Observer(index.run, up_of(index.run), camera), settings)
    things = list(found.instances)
    for clause, places in steps:
        # "The round table" means the surest such tables, unless only the others have such a thing.
        surest = [1 - (1 - threshold) / settings.surer_place if _is_one(place) else threshold for place in places]
        kept: list[SceneObject] = []
        for thresholds in dict.fromkeys([(*surest,), (threshold,) * len(places)]) if things else ():
            shapes = [_shapes(index, clauses, select, *each) for each in zip(places, thresholds, strict=True)]
            if kept := clauses.kept(things, clause, shapes):
                break
        things = kept[:1] if sentence.is_one and clause.relation in _NEAREST_FIRST else kept
    confidence = found.confidence if things or not found.matched else 0.0
    return Selection.of_objects(index.model, things, confidence)


def _subject(index: SceneIndex, sentence: Sentence, threshold: float) -> Selection:
    if sentence.subject is None:
        return Selection.of_objects(index.model, index.field.needs_objects("a place").things, 1.0)
    if index.objects is None and has_relation(sentence.subject):
        how = as_installed(index.field.NO_OBJECTS)
        print(
            f"warning: without objects, the relation in '{sentence.subject}' is not understood. {how}", file=sys.stderr
        )
    return index.field.find(sentence.subject, threshold)


def _steps(question: Placed, sentence: Sentence, view: str | Camera | None) -> list[tuple[Clause, list[Place]]]:
    """The sentence's clauses with their places, and the keys'. What lies on something is chosen first."""
    steps: list[tuple[Clause, list[Place]]] = [
        (clause, [parse(place, files=False, view=view) for place in clause.places]) for clause in sentence.clauses
    ]
    for key, relations, at in (("on_top_of", ("on",), 0), ("nearest_to", ("nearest", "near"), len(steps) + 1)):
        if (place := getattr(question, key)) is not None:
            if any(clause.relation in relations for clause in sentence.clauses):
                raise UserError(f"'{question.subject.words}' names a place, and so does {key}; give only one of them.")
            steps.insert(at, (Clause(relations[0]), [parse(place, view=view) if isinstance(place, str) else place]))
    return steps


def _is_one(place: Place) -> bool:
    return isinstance(place, Phrase) and not is_plural(place.words)


def _shapes(index: SceneIndex, clauses: Clauses, select: Select, place: Place, threshold: float) -> list[Shape]:
    if not isinstance(place, Question | SceneObject | Selection):
        return [clauses.shape_at(_point(place))]
    other = select(replace(place, is_pick=True) if isinstance(place, Pixel) else place, threshold)
    if not other.matched:
        name = f"'{other.words}'" if other.words else "the other thing"
        raise Unanswerable(f"nothing matched {name}, so it cannot serve as a place. Try other words.")
    catalog = index.field.needs_objects("a place").catalog
    if other.instances:
        return [catalog.graph.shape(each) for each in other.instances]
    indices = other.rows.nonzero()[:, 0].cpu()
    return [clauses.shape_at(catalog.points_at(indices), indices)]


def _point(place: object) -> Tensor:
    try:
        return torch.from_numpy(
            np.asarray_chkfinite(place.tolist() if isinstance(place, Tensor) else place, float)
        ).view(1, 3)
    except (TypeError, ValueError, RuntimeError):
        raise UserError(f"the place is {place!r}; give a phrase, an object, a match or a point (x, y, z).") from None
