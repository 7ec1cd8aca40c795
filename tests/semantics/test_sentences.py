import pytest

from semantics.grammar import Phrase, parse
from semantics.sentences import by_size, canonical, read_sentence
from teachers.vocabulary import nouns
from utils.user_error import UserError


def read(text):
    """The subject, then each clause as its relation and its places."""
    sentence = read_sentence(text)
    return " | ".join(
        [sentence.subject or "*", *(", ".join([each.relation, *each.places]) for each in sentence.clauses)]
    )


WAYS_OF_ASKING = {
    "* | on, desk": "What is on the desk?; what\u2019s sitting on top of my desk; everything on the desk; "
    "what stands on the desk; show me all the objects on the desk; is there anything on the desk; on the desk",
    "mug | on, desk": "The mug on the desk; mug that is lying on top of a  desk; is there a mug on the desk?; "
    "which mug stands on the desk; can you find the mug on the desk, please",
    "chairs": "how many chairs are there in the room?; where are the chairs; all chairs",
    "*": "everything; what is in the room",
    "* | on, ceiling": "what hangs from the ceiling; what is hanging from the ceiling",
    "* | holding_up, mug": "what is the mug on; what is the mug standing on?; what does the mug stand on",
    "* | inside, bowl": "what is in the bowl; what is in a bowl; things inside of the bowl",
    "* | under, table #3": "what is under table #3; what lies beneath table #3",
    "wall hanging | above, sofa": "wall hanging above the sofa; the wall hanging over the sofa",
    "lamp | between, bed, door": "lamp between the bed and the door; lamp in between bed and door",
    "lamp | between, beds": "lamp between the two beds",
    "table | largest": "the largest table; which table is the biggest?; what is the largest table in the room",
    "* | on, table | tallest": "the tallest thing on the table",
    "chair | nearest, door": "chair nearest to the door; the closest chair to the door; chair closest the door",
    "chair | farthest, door": "the chair furthest away from the door; farthest chair from the door",
    "chair | farthest": "the farther chair; the further chair",
    "chair | nearest": "nearest chair; the chair closest to me",
    "plant | near, window": "plant by the window; plant right next to a window",
    "mug | left_of, laptop": "mug to the left of the laptop; mug on left side of laptop; mug to the laptop's left",
    "* | right_of, sofa": "what is right of the sofa; what's to the right of the sofa",
    "chair | on_the_left": "the chair on the left; chair to my left",
    "mug | in_front_of, laptop": "mug in front of the laptop; mug infront of the laptop",
    "mug | on, table behind the sofa": "mug on the table behind the sofa",
    "mug | on, table | nearest, sink": "the mug on the table closest to the sink; nearest mug on the table to the sink",
    "* | on, table closest to the sink": "what is on the table closest to the sink",
    "* | on, shelf": "what does the shelf hold; what can be seen on the shelf; what's there on the shelf",
    "* | inside, box": "what does the box contain; the contents of the box",
    "desk | holding_up, mug": "the desk with a mug on it; the desk that the mug is on; desk on which the mug stands",
    "* | holding_up, tv": "what supports the tv; what is holding the tv",
    "cup | near, sink": "pick up the cup by the sink; I'm looking for a cup nearby the sink",
    "chair | leftmost": "the left chair; the first chair from the left",
    "desk | largest": "the larger desk; which desk is bigger?",
    "mug | on, leftmost table": "the mug on the left table",
    "mug | on, table | behind, laptop": "mug on the table and behind the laptop",
}  # fmt: skip


@pytest.mark.parametrize("meaning", WAYS_OF_ASKING)
def test_the_ways_of_asking_are_read_alike(meaning):
    texts = WAYS_OF_ASKING[meaning].split("; ")
    assert {text: read(text) for text in texts} == dict.fromkeys(texts, meaning)
    assert all(parse(text) == Phrase(words=text) for text in texts)


@pytest.mark.parametrize(
    ("text", "ranks"),
    [
        ("the second largest chair", [1]),
        ("the third chair from the left", [2]),
        ("the 2 biggest chairs", [0, 1]),
        ("three mugs nearest the sink", [0, 1, 2]),
    ],
)
def test_a_superlative_may_count(text, ranks):
    assert list(read_sentence(text).clauses[0].ranks) == ranks


@pytest.mark.parametrize(
    "text",
    [
        *(
            "tea in a glass",
            "bag of cookies",
            "onion",
            "slip-on shoe",
            "left shoe",
            "toy-under-glass",
            "painting by monet",
        ),
        *("under armour shirt", "front of the train", "whatsapp logo", "object", "one way sign", "list"),
        *("grab bar", "pick up truck", "name tag", "upper cabinet", "surround speaker", "2 m cable"),
    ],
)
def test_the_name_of_one_thing_is_left_whole(text):
    assert read(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "mug not on the table",
        "chair opposite the door",
        "chair in the corner",
        "the middle chair",
        "what is facing the door",
        "what's not on the desk",
        "what is taller than the sofa",
        "plant taller than the sofa",
        "chairs within 1.5 m of the door",
        "chair on the other side of the desk",
        "cup on the desk or the shelf",
    ],
)
def test_a_relation_that_is_not_understood_is_refused(text):
    with pytest.raises(UserError, match="Ask for 'X on Y'"):
        read_sentence(text)


def test_a_size_can_be_read_as_its_superlative():
    assert by_size(read_sentence("the big table on the rug")) == read_sentence("the biggest table on the rug")
    assert not any(by_size(read_sentence(text)) for text in ("big tables", "red table", "long"))


def test_a_view_may_be_named_in_words_but_no_file_from_a_browser():
    assert parse("mug left of the cup, as seen from IMG_1.JPG") == Phrase("IMG_1.JPG", words="mug left of the cup")
    assert parse("car seen from above").view is None
    with pytest.raises(UserError, match="no file is read from here"):
        parse("mug left of the cup seen from /some/path.json:3", files=False)


def test_only_the_first_and_after_between_is_part_of_it():
    question = parse("lamp between the bed and the door and the rug")
    assert (question.left.words, question.right.words) == ("lamp between the bed and the door", "rug")


@pytest.mark.parametrize(
    ("plain", "spellings"),
    [
        ("chair", ["The  chair", "chairs", "the chairs", "a chair"]),
        ("red box", ["red boxes"]),
        ("shelf", ["shelves"]),
        ("computer mouse", ["computer mice"]),
        ("glasses", ["the glasses"]),
        ("bus", ["buses"]),
        ("bag of apples", ["a bag of apples"]),
    ],
)
def test_articles_and_plurals_make_no_other_question(plain, spellings):
    assert {canonical(text, set(nouns())) for text in [plain, *spellings]} == {plain}


def test_every_noun_of_the_vocabulary_is_asked_as_itself():
    assert all(parse(noun) == Phrase(words=noun) and read(noun) == noun for noun in nouns())
