"""All that the page can find, worked out beforehand by `select`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from apps.asking.views import index_of
from runs.run import Run
from semantics.field import NEGATIVES
from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.objects.catalog import SceneObject
from semantics.objects.search import ObjectSearch
from semantics.select import embed_together, select
from semantics.selection import INSIDE, Selection
from teachers.phrases import has_text_space
from utils.user_error import UserError


@dataclass
class PageAnswers:
    """Every object and every answer is a *region*: a set of superpoints. The page finds a region by its number."""

    superpoints: Tensor  # int64 [N], on the run's device
    objects: list[dict[str, Any]] = field(default_factory=list)
    listed: list[int] = field(default_factory=list)  # rows of `objects`: the things, and then the structure
    words: list[dict[str, Any]] = field(default_factory=list)  # one without a region was not found
    missing: str | None = None  # what the page cannot do, and why

    def __post_init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        rows = torch.arange(len(self.superpoints), device=self.superpoints.device)
        self.examples = rows.new_zeros(int(self.superpoints.max()) + 1)  # a Gaussian of each superpoint
        self.examples.scatter_reduce_(0, self.superpoints, rows, "amax")

    def region_of(self, members: Tensor) -> int:
        """`members` is bool [P]."""
        bits = np.packbits(members.cpu().numpy(), bitorder="little")
        return self._numbers.setdefault(bits.tobytes(), len(self._numbers))

    @property
    def regions(self) -> np.ndarray:
        """uint8 [R, ceil(P / 8)]: superpoint p is bit p % 8 of byte p // 8."""
        return np.frombuffer(b"".join(self._numbers), np.uint8).reshape(-1, -(-len(self.examples) // 8))


def find_answers(run: Run, phrases: Sequence[str]) -> PageAnswers:
    """For the vocabulary, which the objects' names come from, and for `phrases`, which may be any selections."""
    index, undivided = index_of(run), run.model.means.new_zeros(len(run.model), dtype=torch.int64)
    if run.model.features is None and not phrases:
        return PageAnswers(
            undivided, missing="This scene has no features, so there is no search and no list of objects."
        )
    questions = {text: parse(text) for phrase in phrases if (text := " ".join(phrase.split()))}
    embed_together(index, questions.values())
    asked = {text: select(index, question) for text, question in questions.items()}
    search, nouns = index.field.objects, [noun for noun in _nouns(index) if noun not in asked]
    if search is None and not (asked or nouns):
        return PageAnswers(
            undivided, missing="This scene has no objects and no words, so there is no list and no search."
        )

    groups = index.field.superpoints.of_gaussian if search is None else search.catalog.table.superpoints
    groups = groups.unique(return_inverse=True)[1]
    for selection in asked.values():  # a box or a file cuts through superpoints
        groups = (2 * groups + selection.rows).unique(return_inverse=True)[1]
    if search is None:
        answers = PageAnswers(groups, missing="This scene has no objects, so there is no list and nothing to click.")
    else:
        answers = PageAnswers(groups)
        _add_objects(answers, search)
    absent = search.absent_nouns() if search and nouns else set()
    for text in tqdm([*asked, *nouns], "Answering", unit="word", leave=False, disable=None):
        if text in absent and text not in asked:
            answers.words.append({"text": text})
            continue
        selection, word = asked.get(text) or select(index, parse(text)), dict[str, Any](text=text)
        if (members := selection.scores[answers.examples] > INSIDE).any():
            word["region"] = answers.region_of(members)
            word["instances"] = [_region_of_object(answers, search, each) for each in selection.instances if search]
            word["confidence"] = selection.confidence and round(selection.confidence, 2)
        elif text in asked:
            print(f"'{text}' matches nothing; the page will say that nothing was found.")
        answers.words.append(word)
    if search is not None:
        _add_given_names(answers, search)
        if not answers.words:
            answers.missing = "This scene has no words, so there is no search, and its objects have no names."
    return answers


def _nouns(index: SceneIndex) -> list[str]:
    if not has_text_space(index.run.teacher):
        return []
    try:
        if index.objects is None:
            index.field.embed(NEGATIVES)  # which the features answer against, and which may need the text encoder
        return index.field.vocabulary[0]
    except UserError as error:
        print(f"warning: the page's search has no vocabulary: {error}", file=sys.stderr)
        return []


def _region_of_object(answers: PageAnswers, search: ObjectSearch, thing: SceneObject) -> int:
    return answers.region_of(thing.superpoints[search.catalog.table.superpoints[answers.examples]])


def _add_given_names(answers: PageAnswers, search: ObjectSearch) -> None:
    """Those of corrections and masks, which may be any text, and need no text encoder."""
    known, namesakes = {word["text"].lower() for word in answers.words}, dict[str, list[SceneObject]]()
    for each in (*search.things, *search.structure):
        if each.name is not None and each.name.lower() not in known:
            namesakes.setdefault(each.name.lower(), []).append(each)
    for things in namesakes.values():
        members = Selection.of_objects(search.catalog.model, things, None).rows[answers.examples]
        instances = [_region_of_object(answers, search, each) for each in things]
        word = {"text": things[0].name, "region": answers.region_of(members), "instances": instances}
        answers.words.append(word | {"confidence": None})


def _add_objects(answers: PageAnswers, search: ObjectSearch) -> None:
    catalog = search.catalog
    rows: dict[SceneObject | None, int] = {each: row for row, each in enumerate(catalog.objects)}
    members = catalog.members.bool()[:, catalog.table.superpoints[answers.examples]].cpu()
    for each, merit, own in zip(catalog.objects, catalog.pick_merits.tolist(), members, strict=True):
        entry = {"id": each.id, "name": each.name, "parent": rows.get(each.parent), "merit": round(merit, 4)}
        answers.objects.append(entry | {"isGuess": each.is_guess, "region": answers.region_of(own)})
    answers.listed = [rows[each] for each in (*search.things, *search.structure)]
