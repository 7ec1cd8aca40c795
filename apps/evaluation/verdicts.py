"""A run's answers to the phrases of one evaluation."""

from typing import Any

from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.select import select
from semantics.selection import Selection
from semantics.sentences import Unanswerable


class Verdicts:
    """Keeps each phrase's verdict, but not its score for every Gaussian."""

    def __init__(self, index: SceneIndex, threshold: float, notes: list[str]) -> None:
        self.index, self._threshold, self._notes = index, threshold, notes
        self._verdicts: dict[str, dict[str, Any]] = {}
        self.refused: set[str] = set()

    def select(self, phrase: str, view: str | None = None) -> Selection:
        """Left, right, in front and behind are meant from `view`."""
        try:
            found = select(self.index, parse(phrase, view=view), self._threshold)
        except Unanswerable as error:
            self._notes.append(f"'{phrase}' counts as not found: {error}")
            self.refused.add(phrase)
            found = Selection.of_objects(self.index.model, [], None)
        self._verdicts[phrase] = {"matched": found.matched, "confidence": found.confidence}
        self._verdicts[phrase]["instances"] = len(found.instances)
        return found

    def verdict(self, phrase: str) -> dict[str, Any]:
        """`matched`, `confidence` and the number of `instances`."""
        if phrase not in self._verdicts:
            self.select(phrase)
        return self._verdicts[phrase]
