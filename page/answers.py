"""All that the page can find, worked out beforehand by the query that scripts/query.py uses."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from runs.run import Run
from semantics.asking import Query, ask, sentence_of
from semantics.field import NEGATIVES, FeatureField
from semantics.objects.catalog import PICK_SMALLER, SceneObject
from semantics.objects.search import ObjectSearch
from teachers.phrases import has_text_space
from teachers.vocabulary import vocabulary_of
from utils.user_error import UserError

LISTED_OBJECTS = 60


@dataclass
class Answers:
    """Every object and every answer is a *region*: a set of pieces. The page finds a region by its number."""

    pieces: Tensor  # int64 [N]
    objects: list[dict[str, Any]] = field(default_factory=list)
    listed: list[int] = field(default_factory=list)  # rows of `objects`, clearest first
    words: list[dict[str, Any]] = field(default_factory=list)  # one without a region is not in the scene
    missing: str | None = None  # what the page cannot do, and why

    def __post_init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._piece_count = int(self.pieces.max()) + 1

    def region_of(self, rows: Tensor) -> int:
        """For the Gaussians at `rows`, a boolean mask or indices."""
        members = np.zeros(self._piece_count, bool)
        members[self.pieces.numpy()[rows.numpy()]] = True
        return self._numbers.setdefault(np.packbits(members, bitorder="little").tobytes(), len(self._numbers))

    @property
    def regions(self) -> np.ndarray:
        """uint8 [R, ceil(P / 8)]: piece p is bit p % 8 of byte p // 8."""
        return np.frombuffer(b"".join(self._numbers), np.uint8).reshape(-1, -(-self._piece_count // 8))


def find_answers(run: Run, phrases: Sequence[str]) -> Answers:
    """For the vocabulary, which the objects' names come from, and for `phrases`."""
    no_pieces = torch.zeros(len(run.model), dtype=torch.int64)
    if run.model.features is None and not phrases:
        return Answers(no_pieces, missing="This scene has no features, so there is no search and no list of objects.")
    feature_field = FeatureField.of(run)
    search, queries = feature_field.objects, _queries(run, feature_field, phrases)
    if search is None and not queries:
        return Answers(no_pieces, missing="This scene has no objects and no words, so there is no list and no search.")

    if search is None:
        missing = "This scene has no objects, so there is no list and nothing to click."
        answers = Answers(feature_field.parts.of_gaussian, missing=missing)
    else:
        missing = "This scene has no words, so there is no search, and its objects have no names."
        answers = Answers(search.catalog.table.pieces, missing=None if queries else missing)
        _add_objects(answers, search)
    for text, query in tqdm(queries.items(), "Answering", unit="word", leave=False, disable=None):
        selection, word = ask(feature_field, query), dict[str, Any](text=text)
        if selection.matched:
            word["region"] = answers.region_of(selection.rows)
            word["instances"] = [answers.region_of(each.indices) for each in selection.instances]
            word["confidence"] = selection.confidence and round(selection.confidence, 2)
        elif isinstance(query, str):
            print(f"'{text}' matches nothing; the page will say that it is not in this scene.")
        answers.words.append(word)
    return answers


def _queries(run: Run, feature_field: FeatureField, phrases: Sequence[str]) -> dict[str, Query]:
    """By their text, the user's first."""
    queries: dict[str, Query] = {text: text for phrase in phrases if (text := " ".join(phrase.split()))}
    sentences = [sentence_of(feature_field, text) for text in queries] if feature_field.objects else []
    if parts := [part for each in sentences for part in (each.subject, each.other) if part] or list(queries):
        feature_field.embed(parts)  # in one batch
    if not has_text_space(run.teacher):
        return queries
    try:
        words, embeddings = vocabulary_of(run.teacher, run.folder)
        if embeddings.shape[1] != feature_field.channels:
            raise UserError("the text encoder's embeddings are not as wide as the features.")
        if feature_field.objects is None:
            feature_field.embed(NEGATIVES)  # which the features answer against, and which may need the text encoder
    except UserError as error:
        print(f"warning: the page's search has no vocabulary: {error}", file=sys.stderr)
        return queries
    return queries | {word: embedding for word, embedding in zip(words, embeddings, strict=True) if word not in queries}


def _add_objects(answers: Answers, search: ObjectSearch) -> None:
    catalog = search.catalog
    rows: dict[SceneObject | None, int] = {each: row for row, each in enumerate(catalog.objects)}
    merits = (catalog.confidences * catalog.areas**-PICK_SMALLER).tolist()  # as Catalog.pick weighs them
    for each, merit in zip(catalog.objects, merits, strict=True):
        entry = {"id": each.id, "name": each.name, "parent": rows.get(each.parent), "merit": round(merit, 4)}
        answers.objects.append(entry | {"region": answers.region_of(each.indices)})
    answers.listed = [rows[each] for each in search.distinct[:LISTED_OBJECTS]]
