"""The English of a phrase: what it asks for, how that lies to other things, and its article and number."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from utils.user_error import UserError

_TO, _OF = r"(?:(?:to|on|at) (?:the )?)?", r"(?:[- ]hand)?(?: side)? (?:of|from|to)"
_AT_SIDE = r"(?:on|to|at) (?:the|my|your) (?:far )?{}(?:[- ]hand)?(?: side)?$"
_DEFINITE = r"(?= (?:the|my|our|this|that|object \d+)\b|.*#)"  # "tea in a glass" is a name, "tea in the glass" a place
_RELATIONS = {  # where two begin at one word, the first counts
    "left_of": rf"{_TO}left{_OF}",
    "right_of": rf"{_TO}right{_OF}",
    "on_the_left": _AT_SIDE.format("left"),
    "on_the_right": _AT_SIDE.format("right"),
    "in_front_of": rf"in ?front of|ahead of|before{_DEFINITE}",
    "behind": rf"behind|in back of|beyond{_DEFINITE}",
    "between": r"(?:in ?)?between",
    "on": r"(?:on ?|on the )top of|on|upon|atop|(?:hanging|hangs?|suspended) from|attached to",
    "holding_up": r"holding up|supporting|carrying(?= the )",
    "under": r"under|underneath|beneath|below",
    "above": rf"above|over{_DEFINITE}",
    "inside": rf"inside(?: of)?|within|in{_DEFINITE}",
    "nearest": r"(?:nearest|nearer|closest|closer)(?: to)?",
    "near": rf"(?:near|close)(?: to| ?by)?|(?:next|adjacent) to|beside|alongside|against|touching|"
    rf"(?:by|at|around|surround(?:s|ing)?){_DEFINITE}",
    "farthest": r"(?:(?:f[au]rthe(?:st|r)|far)(?: away)?|most distant|away) from",
}
_SUPERLATIVES = {
    "largest": "largest|biggest",
    "smallest": "smallest|tiniest",
    "tallest": "tallest",
    "shortest": "shortest",
    "longest": "longest|widest",
    "highest": "highest|top[- ]?most|uppermost",
    "lowest": "lowest|bottom[- ]?most",
    "leftmost": "left[- ]?most",
    "rightmost": "right[- ]?most",
    "nearest": "nearest|closest",
    "farthest": "farthest|furthest|most distant",
}
_SIZES = {"big": "largest", "large": "largest", "small": "smallest", "little": "smallest", "tall": "tallest"}
_SIZES |= {"long": "longest", "short": "shortest"}
_COMPARATIVES = {"left": "leftmost", "right": "rightmost", "upper": "highest"}  # after "the"
_COMPARATIVES |= {f"{stem}r": f"{stem}st" for stem in re.findall(r"(\w+e)st\b", "|".join(_SUPERLATIVES.values()))}
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_NUMBER = rf"(?:the )?(?P<number>{'|'.join(_COUNTS + _ORDINALS)}|[1-9]\d?(?:st|nd|rd|th)?)[- ]"
_ANY_RELATION, _ANY_SUPERLATIVE = "|".join(_RELATIONS.values()), "|".join(_SUPERLATIVES.values())
_RELATION = re.compile(rf"(?:^| )(?:{'|'.join(f'(?P<{name}>{words})' for name, words in _RELATIONS.items())})(?: |$)")
_SUPERLATIVE = re.compile(
    rf"(?:{_NUMBER}|the )?(?P<word>{_ANY_SUPERLATIVE})(?! (?:to|from|away)\b)(?: of)?(?: (?P<rest>.+))?"
)
_POSTURE = r"(?:lying|laying|standing|sitting|resting|(?<!wall )hanging|placed|located|mounted|parked|stored|kept)"
_VERB = r"(?:stand|lie|sit|rest|hang)s?"
_IS = r"(?:'s|s| is| are)"
_OTHER_RELATION = (
    r"outside|opposite|facing|not|(?:north|south|east|west) of|across from|(?:across|among|along) the|\w+ than"
)
_ERRAND = (
    r"show|list|count|name|get|grab|fetch|pick up|(?:go|point) (?:to|at)|(?:i'm |i am )?(?:look|search)(?:ing)? for|"
    r"i (?:need|want)|where did i (?:leave|put)"
)
_COMPARATIVE = rf"(?P<word>{'|'.join(_COMPARATIVES)})"
_REWRITES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (  # in turn, from a question to a noun phrase
    (r"^(?:please,? )?(?:(?:can|could) you )?(?:please )?|,? please$", ""),
    (rf"^(?:(?:show|tell|give|find|get|bring) me|(?:where (?:can|do) i )?find|select|locate|where{_IS}) ", ""),
    (rf"^(?:{_ERRAND}) (?=(?:the|an?|my|all) |every)", ""),
    (r" (?:in (?:the|this) (?:room|scene)|in here|in total)\b(?! divider)", ""),
    (r"(?<!to)(?<!from)(?<!near)(?<!of) here$| located$| does (?:the|this) (?:room|scene) have$", ""),
    (r"(?<=^what)'s there\b| can be (?:found|seen)\b| (?:do we have|have we got)\b", ""),
    (r"(?:^| )(?:(?:is|are) there|there (?:is|are)|(?:do|can) (?:you|i) (?:see|find))\b", ""),
    (r"^(?:how many|which(?: one)?(?: of)?|what(?: else| kinds? of)?)(?='s|s | |$)", "what"),
    # what is the mug standing on
    (rf"^what(?:{_IS}| does| do) (?!(?:{_ANY_RELATION}) )(.+?)(?: {_POSTURE}| {_VERB})? on$", r"things holding up \1"),
    # what supports the mug; the table that the mug is on; the table with a mug on it
    (rf"^what(?: supports| carries| holds|{_IS} holding)(?: up)? ", "things holding up "),
    (rf"(?<=\w)(?: that| which)? (the .+?) (?:is(?: {_POSTURE})?|{_VERB}) on$", r" holding up \1"),
    (rf" on which (.+?) (?:is(?: {_POSTURE})?|{_VERB})$", r" holding up \1"),
    (
        r"^(?!what.* do(?:es)? )(.+?) (?:with|(?:that |which )?ha(?:s|ve)) (.+) on (?:top of )?(?:it|them|top)$",
        r"\1 holding up \2",
    ),
    # what does the shelf hold; the contents of the box
    (rf"^what(?:{_IS}| (?:\w+ )?do(?:es)?) (.+) (?:(?:hold|carry)(?:ing)?|have on (?:it|them))$", r"things on \1"),
    (r"^what do(?:es)? (.+) contain$|^(?:the )?contents of (the .+)", r"things inside \1\2"),
    # the larger of the two tables; which table is larger; the left chair; the second chair from the left
    (r"^(what .+) is (?:the )?(\w+er)$", lambda found: f"{found[1]} is {_COMPARATIVES.get(found[2], found[2])}"),
    (
        rf"\bthe {_COMPARATIVE}(?: of the two)? (?!(?:of|to|from|and|but|side|hand|half|part|{_ANY_RELATION})\b)",
        lambda found: f"the {_COMPARATIVES[found['word']]} ",
    ),
    (rf"^((?:the )?(?:{'|'.join(_ORDINALS)}|\d(?:st|nd|rd|th))) (.+) (?:from|on) the (left|right)$", r"\1 \3most \2"),
    (rf"^(?:the )?top (?=\S+ (?:{_ANY_SUPERLATIVE}) )", ""),
    # which mug stands on the desk
    (rf"^(what\b.*?) {_VERB} (?=(?:{_ANY_RELATION})(?: |$))", r"\1 "),
    # what is the largest table; what is in a bowl; what is on the desk; what is the mug; is the mug on the desk
    (rf"^what{_IS}? (?=(?:the )?(?:\S+ )?(?:{_ANY_SUPERLATIVE})\b)", ""),
    (rf"^what{_IS} in (?=an? )", "things inside "),
    (rf"^what{_IS}?(?=$| (?:{_POSTURE}|right|just|directly|{_ANY_RELATION}|{_OTHER_RELATION})(?: |$))", "things"),
    (rf"^what{_IS}? |^(?:is|are) (?=the |an? |any)", ""),
    # to the laptop's left; the table that is the largest; the nearest chair to the door
    (r"\b(?:to|on) (.+)'s (left|right)(?: side)?$", r"\2 of \1"),
    (rf"^(.+?)(?: that| which)? (?:is|are) (?:the )?((?:\S+ )?(?:{_ANY_SUPERLATIVE}))(?: one)?$", r"\2 \1"),
    (r"^((?:the )?(?:\S+ )?(?:nearest|closest))(?= the )", r"\1 to"),
)
_FROM = re.compile(r"(?<!next)(?<!close)(?<!left)(?<!right) (?:to|(?:away )?from) (?!the (?:left|right)\b)")
_DETERMINER = re.compile(r"^(?:(?:all(?: of)?|every|each|any|some) )?(?:(?:the|an?|my|our|this|that|these|those) )?")
_LINK = re.compile(  # what stands between a noun and its relation
    rf",?(?: and)?(?: (?:that|which)(?:'s)?)?(?: is| are|(?<=that) \w+|(?<=which) \w+)?(?: {_POSTURE})?"
    r"(?: right| just| directly| immediately| the)?$"
)
_ANYTHING = re.compile(r"(?:every|any|some)?thing|(?:thing|object|item|one)s?|stuff|all|")
_PLURAL = re.compile(r"[^su]s$|people$|^(?:everything|anything|stuff|all|)$")
_AND = re.compile(rf",? (?:and|but) (?=(?:{_ANY_RELATION})(?: |$))")
_AND_OR_BEST = re.compile(
    rf"{_AND.pattern}|,?(?: (?:that|which) is)? (?=(?:nearest|closest|f[au]rthest) (?:to|from|away|the) )"
)
_VIEWER = ("me", "us", "here", "viewer")
_UNIT = r"(?:[cm]?m|(?:centi)?met(?:er|re)s?|f(?:oo|ee)?t|inch(?:es)?)"
_NOT_UNDERSTOOD = re.compile(
    rf"(?<=\S )(?:{_OTHER_RELATION})(?= \S)|"
    r"\b(?:in|at|on) the (?:middle|cent(?:er|re)|corner|front|back|top|bottom)$|"
    r"\bin the (?:middle|cent(?:er|re)|corner) of\b|^the middle(?= )|\bother side of\b|"
    r"\b(?:back|front|end|side|left|right) of the room$|"
    r"(?<=\S )(?:or the(?= )|(?:on|in|under) (?:it|them)$)|"
    rf"\bwithin (?:[\d.]+|an?|{'|'.join(_COUNTS)}) ?{_UNIT}\b|\b[\d.]+ ?{_UNIT} (?:away )?from\b|^(?:does|did)(?= )"
)
_MOST_CHARACTERS = 400  # no text encoder takes more, and each says so
_ENDINGS = (  # of a plural, and of its singular
    *(("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("people", "person"), ("children", "child")),
    *(("men", "man"), ("mice", "mouse"), ("feet", "foot"), ("teeth", "tooth"), ("geese", "goose"), ("cacti", "cactus")),
)


class Unanswerable(UserError):
    """A relation that is not understood, or one to a thing that is not in the scene."""


@dataclass(frozen=True)
class Clause:
    """It keeps some of the subject's instances."""

    relation: str  # a key of _RELATIONS or _SUPERLATIVES
    places: tuple[str, ...] = ()  # none stands for the viewer
    ranks: range = range(1)  # which ones a superlative takes, from 0


@dataclass(frozen=True)
class Sentence:
    subject: str | None  # None for any thing
    clauses: tuple[Clause, ...] = ()  # applied in turn
    is_plural: bool = False
    is_one: bool = False  # it says "the" of one thing


def read_sentence(text: str) -> Sentence:
    """Refuses a relation that is not understood, which would otherwise be answered as if it were not there."""
    if len(text) > _MOST_CHARACTERS:
        return Sentence(text)
    plain = _lowered(text).rstrip(".?! ")
    for pattern, replacement in _REWRITES:
        plain = re.sub(pattern, replacement, plain).strip()
    if unknown := _NOT_UNDERSTOOD.search(plain):
        raise Unanswerable(
            f"'{unknown[0]}' in '{text}' is not understood. Ask for 'X on Y', or with under, inside, above, between, "
            "near, left of, behind or the like; or join its words with hyphens to search for their looks."
        )
    last = []
    if found := _SUPERLATIVE.fullmatch(plain):
        name = next(name for name, words in _SUPERLATIVES.items() if re.fullmatch(words, found["word"]))
        rest = found["rest"] or "thing"
        plain, *places = _FROM.split(rest, maxsplit=1) if name in _RELATIONS else [rest]
        last.append(Clause(name, _places(places), _ranks(found["number"])))
    subject, clauses = _clauses(plain)
    is_many = is_plural(subject) or plain.startswith(("all ", "every "))
    if _ANYTHING.fullmatch(subject) and (clauses or last or (is_many and subject)):
        return Sentence(None, (*clauses, *last), is_many)
    return Sentence(subject or text, (*clauses, *last), is_many, plain.startswith("the ") and not is_many)


def is_plural(noun_phrase: str) -> bool:
    return _PLURAL.search(noun_phrase.partition(" of ")[0]) is not None


def by_size(sentence: Sentence) -> Sentence | None:
    """Reads "the big table" as "the biggest table". A crop does not show how large a thing is."""
    size, _, rest = (sentence.subject or "").partition(" ")
    if size not in _SIZES or not rest or sentence.is_plural:
        return None
    return Sentence(rest, (*sentence.clauses, Clause(_SIZES[size])))


def has_relation(text: str) -> bool:
    try:
        return bool(read_sentence(text).clauses)
    except Unanswerable:
        return True


def _clauses(plain: str) -> tuple[str, list[Clause]]:
    """A place keeps the words after it, as in "on the table near the door", unless they follow an "and".

    But "the mug on the table nearest to the sink" asks for one mug, so there the superlative is the subject's.
    """
    if (found := _relation_in(plain)) is None:
        return _DETERMINER.sub("", plain), []
    subject, relation = _LINK.sub("", f" {plain[: found.start()]}".rstrip()).strip(), str(found.lastgroup)
    place, *more = (_AND if _PLURAL.search(subject) else _AND_OR_BEST).split(plain[found.end() :], maxsplit=1)
    ranks = range(1)
    if relation in _SUPERLATIVES and (counted := re.match(_NUMBER, subject)):
        subject, ranks = subject[counted.end() :], _ranks(counted["number"])
    places = re.split(r" and |^(?:the )?two (?=\S+$)", place, maxsplit=1) if relation == "between" else [place]
    others = _clauses(f"things {more[0]}")[1] if more else []
    return _DETERMINER.sub("", subject), [Clause(relation, _places(places), ranks), *others]


def _relation_in(plain: str) -> re.Match[str] | None:
    """With nothing before it, as in "under armour shirt", or nothing after, as in "tv on", a word is part of a name."""
    for found in _RELATION.finditer(plain):
        before, after = plain[: found.start()], plain[found.end() :]
        has_subject = _DETERMINER.sub("", f"{before} ").strip() or re.match(_DEFINITE, f" {after}")
        if has_subject and (after or found.lastgroup in ("on_the_left", "on_the_right", *_SUPERLATIVES)):
            return found
    return None


def _places(words: list[str]) -> tuple[str, ...]:
    return tuple(place for each in words if (place := _DETERMINER.sub("", each)) not in ("", *_VIEWER))


def _ranks(number: str | None) -> range:
    if number is None or number in _COUNTS or number.isdecimal():
        return range(1 if number is None else int(number) if number.isdecimal() else _COUNTS.index(number) + 1)
    rank = _ORDINALS.index(number) if number in _ORDINALS else int(number[:-2]) - 1
    return range(rank, rank + 1)


def joined(name: str) -> str:
    """As one word, in which no relation and no sign is read."""
    return canonical(name, ()).rstrip(".?!").replace(" ", "_")


def with_names_joined(text: str, names: Iterable[str]) -> str:
    """So that "where is the cart on wheels" asks for the thing of that name, and not for what stands on wheels."""
    words = composed = unicodedata.normalize("NFC", text)
    for name in sorted((canonical(name, ()).rstrip(".?!") for name in names), key=lambda name: (-len(name), name)):
        spelt = r"\s+".join(map(re.escape, name.split())).replace("'", "['\u2019]")
        words = re.sub(rf"(?i)(?<!\S){spelt}(?![^\s.,?!'\u2019])", lambda found: joined(found[0]), words)
    return text if words == composed else words


def _lowered(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


def canonical(phrase: str, nouns: Container[str]) -> str:
    """One spelling for "chair", "the chair" and "Chairs". A plural that is itself a noun, as "glasses" is, stays."""
    words = _lowered(phrase).split()
    words = words[1:] if len(words) > 1 and words[0] in ("the", "a", "an") else words
    plain = " ".join(words)
    if not words or plain in nouns or words[-1] in nouns or {"of", "with", "in", "and", "for"} & set(words):
        return plain
    for plural, singular in _ENDINGS:
        form = plain.removesuffix(plural) + singular
        if plain.endswith(plural) and (form in nouns or form.rpartition(" ")[2] in nouns):
            return form
    return plain
