"""The one way from a question to its Gaussians: `select(index, parse("red bicycle - object 12"))`."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from semantics.grammar import (
    Combined,
    Example,
    InBox,
    Instance,
    Invented,
    MaskFile,
    ObjectId,
    Phrase,
    Pixel,
    Placed,
    Question,
    parse,
)
from semantics.index import SceneIndex
from semantics.mask_files import rows_in_file, rows_under_mask
from semantics.objects.boxes import rows_inside
from semantics.objects.catalog import SceneObject
from semantics.relations.placed import placed, sentence_of
from semantics.selection import Selection
from semantics.sentences import Unanswerable, with_names_joined
from semantics.settings import THRESHOLD
from utils.user_error import UserError

T = TypeVar("T")
OPERATORS = {"+": operator.or_, "-": operator.sub, "&": operator.and_}
_MOSTLY = 0.5


def select(index: SceneIndex, question: Question | SceneObject | Selection, threshold: float = THRESHOLD) -> Selection:
    """Lower thresholds select more. One of several terms that matches nothing is an error."""
    if not isinstance(question, Question):
        return index.own(question)
    return replace(index.own(_answer(index, _as_meant(index, question), threshold)), words=question.words)


def label(index: SceneIndex, phrases: Sequence[str], threshold: float = THRESHOLD) -> Tensor:
    """int64 [N]: of the phrases that select each Gaussian, the number of the one that suits it best, or -1."""
    embed_together(index, questions := [parse(phrase) for phrase in phrases])
    best = torch.zeros_like(index.model.opacity_logits)
    labels = torch.full_like(best, -1, dtype=torch.int64)
    for number, question in enumerate(questions):
        selection, subject = select(index, question, threshold), next(_phrases(index, question), None)
        strengths = selection.rows * (1e6 if subject is None else index.field.strengths(subject, selection))
        labels, best = labels.masked_fill(strengths > best, number), best.maximum(strengths)
    return labels


def embed_together(index: SceneIndex, questions: Iterable[Question]) -> None:
    """In one batch, which is quicker than one by one as they are asked."""
    asked = (phrase for question in questions for phrase in _phrases(index, question))
    if phrases := [phrase for phrase in asked if not (index.field.only_names or index.field.is_name(phrase))]:
        index.field.embed_queries(phrases)


def _as_meant(index: SceneIndex, question: T) -> T | Question:
    """Read again if it holds a name that masks or the user gave, such as "salt & pepper" or "cart on wheels"."""
    if isinstance(question, Placed):
        return replace(question, subject=_as_meant(index, question.subject))
    if isinstance(question, Phrase | Combined) and index.objects is not None:
        words = with_names_joined(question.words, index.misread_names)
        return question if words == question.words else parse(words, view=question.view)
    return question


def _answer(index: SceneIndex, question: Question, threshold: float) -> Selection | SceneObject | Tensor:
    model = index.model
    match question:
        case Phrase() | Placed():
            return placed(index, question, threshold, partial(select, index))
        case Example(value):
            return index.field.match(index.field.embed_example(value), threshold)
        case ObjectId():
            return _object(index, question, threshold)
        case Instance():
            return _instance(index, question, threshold)
        case Pixel(view, x, y, is_pick):
            camera = index.camera_named(view) if isinstance(view, str) else view
            return index.field.pick(camera, x, y) if is_pick else index.field.click(camera, x, y, threshold)
        case InBox(box):
            rows = rows_inside(model, box)
            return Selection(model, rows.float(), pinned=torch.ones_like(rows), region=box)
        case Invented():
            return Selection(model, model.invented.float(), pinned=torch.ones_like(model.invented), is_exact=True)
        case MaskFile(path, None):
            return rows_in_file(index.run, path)
        case MaskFile(path, str(drawn_on)):
            return rows_under_mask(model, index.camera_named(drawn_on), path)
        case Combined(left, sign, right):
            operands = [select(index, each, threshold) for each in (left, right)]
            if empty := [each.words for each in operands if not each.operands and not each.matched]:
                raise Unanswerable(
                    f"nothing matched '{empty[0]}' in '{question.words}'. Try other words, or leave it out."
                )
            return OPERATORS[sign](*operands)
    raise TypeError(f"{question} is no question of the grammar")


def _phrases(index: SceneIndex, question: object) -> Iterator[str]:
    """Those that answering it embeds, its subject first."""
    if isinstance(question := _as_meant(index, question), Phrase):
        try:
            sentence = sentence_of(index, question.words)
        except Unanswerable:  # which is said when it is asked
            return
        if sentence.subject is not None:
            yield sentence.subject
        for place in (place for clause in sentence.clauses for place in clause.places):
            yield from _phrases(index, parse(place, files=False))
    elif isinstance(question, Question):
        for part in vars(question).values():
            yield from _phrases(index, part)


def _object(index: SceneIndex, question: ObjectId, threshold: float) -> SceneObject:
    """A name before the id is the object's own, or a phrase that finds it, or one of the two is a slip."""
    number, name = question.id, "" if question.name == "object" else question.name
    thing = index.field.needs_objects("an object's id").catalog.with_id(number)
    if thing is not None and name in ("", (thing.name or "").lower()):
        return thing
    found = select(index, Phrase(words=name), threshold) if name else None
    if thing is None and found is not None:
        thing = next((each for each in found.instances if each.id == number), None)
    if thing is None or found is None:
        raise UserError(
            f"this run has no object {number}. scripts/objects.py lists those that it has; "
            f"an instance's id goes with the phrase that found it, as in 'chair #{number}'."
        )
    if found.rows[thing.rows].float().mean() > _MOSTLY:
        return thing
    named = "" if thing.name is None else f"is named '{thing.name}', and "
    raise UserError(
        f"object {number} {named}does not match '{name}'. Correct the id, or write 'object {number}' to take it."
    )


def _instance(index: SceneIndex, question: Instance, threshold: float) -> Selection:
    index.field.needs_objects("an instance")
    found, number = select(index, question.of, threshold), question.number
    if not 1 <= number <= len(found.instances):
        have = f"give a number from 1 to {len(found.instances)}" if found.instances else "nothing matched those words"
        raise Unanswerable(f"there is no instance {number} of '{question.of.words}'; {have}.")
    return Selection.of_objects(index.model, [found.instances[number - 1]], found.confidence)
