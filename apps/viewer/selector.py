"""What is selected in one model, and how it came about."""

from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from apps.asking.views import index_of
from apps.viewer.questions import OVERLAP, REPLACE, SIGNS, TAKE_AWAY, NamedQuestion, object_question, text_question
from apps.viewer.selected import Selected
from apps.viewer.sight import piece_at
from rasterizer import Camera
from runs.run import Run
from semantics.objects.catalog import SceneObject
from semantics.select import OPERATORS, select
from semantics.selection import Selection
from semantics.settings import THRESHOLD
from utils.user_error import UserError


@dataclass(frozen=True)
class Asked:
    """The last question, which a new threshold asks again."""

    question: NamedQuestion
    answer: Selection
    how: str  # it combines with `earlier`
    earlier: Selected | None  # which stays if nothing matches


class Selector:
    def __init__(self, run: Run, threshold: float = THRESHOLD, phrase: str | None = None) -> None:
        """`phrase` is the one whose instances are listed."""
        self.run, self.index, self.threshold, self.phrase = run, index_of(run), threshold, phrase
        self.selected: Selected | None = None  # never empty
        self.asked: Asked | None = None

    @cached_property
    def objects(self) -> list[SceneObject]:
        """The things, clearest first, and then the structure."""
        return [] if (search := self.index.objects) is None else [*search.things, *search.structure]

    @property
    def thing(self) -> SceneObject | None:
        """What the last question asked for, if that was one object."""
        return None if self.asked is None else self.asked.question.thing

    @cached_property
    def search(self) -> NamedQuestion | None:
        """The last phrase. Its instances stay at hand while objects are chosen and edited."""
        return text_question(self.index, self.phrase, self.threshold) if self.phrase and self.index.objects else None

    @cached_property
    def instances(self) -> tuple[SceneObject, ...]:
        try:
            return () if self.search is None else self._ask(self.search).instances
        except UserError:  # an edit has removed the table of "mug on the table"
            return ()

    def find(self, phrase: str, how: str = REPLACE, view: Camera | None = None) -> bool:
        """Whether it matches anything. One that does not, or is refused, leaves the selection as it was."""
        answer = self.select(question := text_question(self.index, phrase, self.threshold, view), how)
        if question.thing is None and answer.instances:
            self.phrase, self.search, self.instances = phrase, question, answer.instances
        elif answer.matched and how == REPLACE:
            self.phrase, self.search, self.instances = None, None, ()
        return answer.matched

    def pick(self, camera: Camera, x: int, y: int, how: str = REPLACE) -> bool:
        """False where no object is."""
        thing = self.index.field.needs_objects("pick").catalog.pick(camera, x, y)
        if how == TAKE_AWAY and (piece := self._stray_piece(thing, camera, x, y)) is not None:
            self.select(NamedQuestion("piece", self.index.own(piece)), how)
            return True
        if thing is not None:
            self.select(object_question(thing), how)
        elif how == REPLACE:
            self.take(None)
        return thing is not None

    def select(self, question: NamedQuestion, how: str = REPLACE) -> Selection:
        answer = self._ask(question)
        self._combine(Asked(question, answer, how, self.selected))
        return answer

    def step_to(self, question: NamedQuestion) -> None:
        """In the last question's place, as from an object to its parent."""
        assert self.asked is not None
        self._combine(replace(self.asked, question=question, answer=self._ask(question)))

    def take(self, selected: Selected | None) -> None:
        self.selected, self.asked = selected if selected and selected.rows.any() else None, None

    def clear(self) -> None:
        self.take(None)
        self.phrase, self.search, self.instances = None, None, ()

    def set_threshold(self, threshold: float) -> None:
        self.threshold = threshold
        if self.asked is not None and self.asked.question.has_threshold:
            self.step_to(self.asked.question)
            if self.asked.question is self.search:
                self.instances = self.asked.answer.instances

    def _stray_piece(self, thing: SceneObject | None, camera: Camera, x: int, y: int) -> Tensor | None:
        """What is selected in that pixel, if it is the lesser part of `thing` and lies apart from the rest."""
        if self.selected is None:
            return None
        rows = self.selected.rows if thing is None else self.selected.rows & thing.rows
        piece = piece_at(self.run.model, rows, camera, x, y)
        return piece if piece is not None and (thing is None or piece.sum() < rows.sum() / 2) else None

    def _ask(self, question: NamedQuestion) -> Selection:
        return select(self.index, question.content, self.threshold)

    def _combine(self, asked: Asked) -> None:
        name, answer, earlier = asked.question.name, asked.answer, asked.earlier
        if earlier is None or (asked.how == REPLACE and answer.matched):
            self.take(None if asked.how == TAKE_AWAY else Selected.of(name, answer))
        elif answer.matched or asked.how == OVERLAP:
            sign = SIGNS[asked.how]
            self.take(
                Selected.of(f"{earlier.name} {sign} {name}", OPERATORS[sign](earlier.within(answer.model), answer))
            )
        else:
            self.take(earlier)
        self.asked = asked
