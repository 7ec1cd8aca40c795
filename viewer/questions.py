"""The ways to ask for Gaussians, and how an answer combines with what is selected."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rasterizer import Camera
from runs.run import Run
from semantics.asking import ask, sentence_of
from semantics.field import FeatureField
from semantics.objects.boxes import Box
from semantics.objects.catalog import SceneObject
from semantics.objects.search import Chosen
from semantics.selection import Selection
from utils.user_error import UserError

REPLACE, ADD, TAKE_AWAY, OVERLAP = "Replaces", "Adds", "Takes away", "Keeps the overlap"
COMBINATIONS: dict[str, tuple[str, Callable[[Tensor, Tensor], Tensor]]] = {  # the sign in a name, and the rows
    ADD: ("+", torch.logical_or),
    TAKE_AWAY: ("-", lambda rows, others: rows & ~others),
    OVERLAP: ("&", torch.logical_and),
}


@dataclass(frozen=True)
class Question:
    name: str  # the phrase, "click", "box", a file's name, or an object's name and id
    ask: Callable[[float], Selection]  # at a threshold
    has_threshold: bool = True
    thing: SceneObject | None = None  # if it asks for just that one


def phrase_question(field: FeatureField, phrase: str) -> Question:
    """What a page sends is only ever words: `ask` would take some of them for the name of a picture's file."""
    if found := re.fullmatch(r"#(\d+)", phrase):
        things = [thing for thing in field.needs_objects("an id").catalog.objects if thing.id == int(found[1])]
        if not things:
            raise UserError(f"the scene has no object {phrase}; choose one under In the scene.")
        return object_question(things[0])
    sentence = sentence_of(field, phrase)
    embedding = field.embed([sentence.subject])[0]
    places = {sentence.relation: sentence.other} if sentence.relation else {}
    return Question(phrase, lambda threshold: ask(field, embedding, threshold, **places))


def click_question(field: FeatureField, camera: Camera, x: int, y: int) -> Question:
    return Question("click", lambda threshold: field.click(camera, x, y, threshold))


def object_question(thing: SceneObject) -> Question:
    name = f"{thing.name or 'object'} #{thing.id}"
    return Question(name, lambda _: Chosen(thing.rows, [thing], thing.confidence), False, thing)


def box_question(run: Run, box: Box) -> Question:
    means = run.model.means
    center = (box.center - box.center.new_tensor(run.model.origin)).to(means)
    return rows_question(
        "box", (((means - center) @ box.rotation.to(means)).abs() <= box.size.to(means) / 2).all(dim=1)
    )


def file_question(run: Run, name: str, content: bytes) -> Question:
    try:
        rows = np.lib.format.read_array(io.BytesIO(content))
    except ValueError as error:
        raise UserError(f"cannot read '{name}': {error}. Give a selection.npy, as the query command writes.") from error
    if rows.dtype != bool or rows.shape != (len(run.model),):
        raise UserError(
            f"'{name}' holds {rows.dtype} {list(rows.shape)}; give bool [{len(run.model)}], for this model."
        )
    return rows_question(name, torch.tensor(rows, device=run.model.means.device))


def rows_question(name: str, rows: Tensor) -> Question:
    return Question(name, lambda _: Selection(rows.float()), False)
