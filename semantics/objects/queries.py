"""Queries as embeddings, with what the everyday nouns say of a phrase's grammar."""

from collections.abc import Container
from dataclasses import dataclass

from torch import Tensor

from semantics.things.nouns import Vocabulary

_AFTER_HEAD = ("of", "with", "without", "in", "for", "wearing")  # a "duck with hat" is a duck


@dataclass(frozen=True)
class Queries:
    embeddings: Tensor  # unit-length [Q, C]
    heads: Tensor  # likewise, of the noun that each phrase is about; or else the same
    is_qualified: bool = False  # they are more than a noun, as "red chair" is
    wholes: Tensor | None = None  # [Q, C]: of a noun that stands before the head, as in "bicycle wheel"
    attributes: Tensor | None = None  # [Q, C]: what any other words add to the head, as in "red chair"

    @staticmethod
    def of_phrase(phrase: str, embedding: Tensor, vocabulary: Vocabulary | None) -> "Queries":
        """Of one canonical phrase, and its embedding [C]."""
        (words, embeddings), own = vocabulary or ([], embedding), embedding[None]
        parts = phrase.split()
        ends = (
            [len(parts)]
            if phrase in words
            else [place for place, word in enumerate(parts) if word in _AFTER_HEAD] + [len(parts)]
        )
        before, noun = next((each for end in ends if (each := _last_noun(parts[:end], words))[1]), ([], None))
        if noun is None:
            return Queries(own, own, " " in phrase)
        head = embeddings[words.index(noun), None].to(own)
        if noun == phrase:
            return Queries(own, head)
        if whole := _last_noun(before, words)[1]:
            return Queries(own, head, True, wholes=embeddings[words.index(whole), None].to(own))
        return Queries(own, head, True, attributes=own - head * (own @ head.T))


def _last_noun(words: list[str], nouns: Container[str]) -> tuple[list[str], str | None]:
    """The words before the longest noun that ends them, and that noun; or else no words and None."""
    endings = ((words[:start], " ".join(words[start:])) for start in range(len(words)))
    return next((each for each in endings if each[1] in nouns), ([], None))
