"""Selections in words: phrases, objects, boxes, clicks and files, joined by +, - and &."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from editing.mask_files import rows_in_file, rows_under_mask
from editing.motion import read_vector
from gaussian_model.model import INVENTED
from runs.run import Run
from semantics.asking import ask
from semantics.field import FeatureField
from semantics.objects.boxes import Box
from semantics.views import find_view, is_click, read_click
from utils.user_error import UserError

_JOINER = re.compile(r"\s+(\+|plus|and(?= the )|-|minus|except|&)\s+", re.IGNORECASE)
_OBJECT = re.compile(r"(?:[^#]*#|object )\s*(\d{1,9})", re.IGNORECASE)
_PICK = re.compile(r"object at (.+@.+)", re.IGNORECASE)
_INSTANCE = re.compile(r"instance (\d{1,9}) of (.+)", re.IGNORECASE)
_BOX = re.compile(r"box\s*(\[[^\]]*\])\s*(?:to|,)?\s*(\[[^\]]*\])", re.IGNORECASE)
_MASK = re.compile(r"(.+?)@(.+\.(?:png|jpe?g|tiff?|bmp|webp|npy))", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    rows: Tensor  # bool [N]
    spared: Tensor  # bool [N]: what the user ruled out, which completing the outline must not bring back
    box: Box | None = None  # if it is just a box
    is_exact: bool = False  # it is no thing, and has no outline

    @staticmethod
    def of(rows: Tensor) -> "Choice":
        return Choice(rows, torch.zeros_like(rows))

    def __or__(self, other: "Choice") -> "Choice":
        rows, by_box = self.rows | other.rows, self.box is not None or other.box is not None
        return Choice(rows, (self.spared & other.spared if by_box else self.spared | other.spared) & ~rows)

    def __sub__(self, other: "Choice") -> "Choice":
        return Choice(self.rows & ~other.rows, self.spared | other.rows)

    def __and__(self, other: "Choice") -> "Choice":
        return Choice(self.rows & other.rows, self.spared | other.spared | (self.rows ^ other.rows))


class Chooser:
    def __init__(self, run: Run, threshold: float, field: Callable[[], FeatureField] | None = None) -> None:
        """`field` gives the run's own, if the caller keeps one. A box or a file needs none."""
        self._run, self._threshold, self._given_field = run, threshold, field

    def choose(self, text: str) -> Choice:
        """From left to right. One of several terms that matches nothing is an error."""
        first, *others = [text] if _is_file(text) else _JOINER.split(text.strip())
        if not others:
            return self._term(first.strip())
        choice = self._matched(first, text)
        for joiner, term in zip(others[::2], others[1::2], strict=True):
            other = self._matched(term.removeprefix("the ") if joiner.lower() == "and" else term, text)
            is_union = joiner.lower() in ("+", "plus", "and")
            choice = choice | other if is_union else choice & other if joiner == "&" else choice - other
        return choice

    @cached_property
    def _field(self) -> FeatureField:
        return self._given_field() if self._given_field else FeatureField.of(self._run)

    def _matched(self, term: str, text: str) -> Choice:
        if not (choice := self._term(term)).rows.any():
            raise UserError(f"nothing matched '{term}' in '{text}'. Try other words, or leave it out.")
        return choice

    def _term(self, text: str) -> Choice:
        model = self._run.model
        if text.lower() == INVENTED:
            return Choice(model.invented, ~model.invented, is_exact=True)
        if re.match(r"box\s*\[", text, re.IGNORECASE):
            return self._box(text)
        if (found := _MASK.fullmatch(text)) and not _is_file(text):
            return Choice.of(rows_under_mask(model, find_view(self._run, found[1]).camera, Path(found[2]).expanduser()))
        if text.lower().endswith(".npy"):
            return Choice.of(rows_in_file(model, Path(text).expanduser()))
        if found := _OBJECT.fullmatch(text):
            for thing in self._field.needs_objects("an object's id").catalog.objects:
                if thing.id == int(found[1]):
                    return Choice.of(thing.rows)
            raise UserError(f"this run has no object {found[1]}. scripts/objects.py lists those that it has.")
        if found := _INSTANCE.fullmatch(text):
            self._field.needs_objects("an instance")
            instances = ask(self._field, found[2], self._threshold).instances
            if not 1 <= int(found[1]) <= len(instances):
                have = f"give a number from 1 to {len(instances)}" if instances else "nothing matched those words"
                raise UserError(f"there is no instance {found[1]} of '{found[2]}'; {have}.")
            return Choice.of(instances[int(found[1]) - 1].rows)
        if found := _PICK.fullmatch(text):
            return Choice.of(self._field.pick(*read_click(self._run, found[1])).rows)
        if is_click(text):
            return Choice.of(self._field.click(*read_click(self._run, text), self._threshold).rows)
        return Choice.of(ask(self._field, text, self._threshold).rows)

    def _box(self, text: str) -> Choice:
        if (found := _BOX.fullmatch(text)) is None:
            raise UserError(f"the box is '{text}'; give two opposite corners, as in box [0,0,0] to [1,2,0.5].")
        corners = torch.tensor([read_vector(found[1]), read_vector(found[2])], dtype=torch.float64)
        box = Box(corners.mean(dim=0), (corners[1] - corners[0]).abs(), torch.eye(3, dtype=torch.float64))
        means = self._run.model.means.double()
        offsets = means + (box.center.new_tensor(self._run.model.origin) - box.center).to(means)
        rows = (offsets.abs() <= box.size.to(means) / 2).all(dim=1)
        return Choice(rows, ~rows, box)


def _is_file(text: str) -> bool:
    """Its name may hold a joiner or an @."""
    try:
        return "." in text and Path(text.strip()).expanduser().is_file()
    except (OSError, ValueError, RuntimeError):
        return False
