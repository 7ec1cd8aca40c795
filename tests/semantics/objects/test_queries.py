import pytest
import torch
import torch.nn.functional as F

from semantics.field import FeatureField
from semantics.objects.queries import Queries
from semantics.things.nouns import head_nouns
from tests.semantics.things.room import PIECES, TEACHER, room

WORDS = ["bicycle", "wheel", "chair", "office chair"]
VOCABULARY = WORDS, torch.eye(5)[:4]
PHRASE = F.normalize(torch.tensor([0.0, 0, 0, 2, 1]), dim=0)


@pytest.mark.parametrize(
    ("phrase", "head", "whole", "is_qualified", "has_attribute"),
    [
        ("office chair", 3, None, False, False),
        ("red office chair", 3, None, True, True),
        ("old bicycle wheel", 1, 0, True, False),
        ("chair with wheel", 2, None, True, True),
        ("set of wheel", 1, None, True, True),
        ("baby yoda", None, None, True, False),
        ("yoda", None, None, False, False),
    ],
)
def test_a_phrase_is_read_by_its_last_nouns(phrase, head, whole, is_qualified, has_attribute):
    queries, nouns = Queries.of_phrase(phrase, PHRASE, VOCABULARY), VOCABULARY[1]
    assert queries.heads[0].equal(PHRASE if head is None else nouns[head]) and queries.is_qualified == is_qualified
    assert queries.wholes is None if whole is None else queries.wholes[0].equal(nouns[whole])
    assert (queries.attributes is not None) == has_attribute
    assert not has_attribute or queries.attributes[0].allclose(PHRASE * (1 - nouns[head]))


def test_an_office_chair_is_a_chair():
    assert head_nouns([*WORDS, "bean bag"]).tolist() == [0, 1, 2, 2, -1]


def test_an_attribute_leaves_out_another_thing_that_lacks_it_but_no_part_of_the_one_that_has_it(ring_cameras):
    model, pieces = room()
    chair, (seat, back, other_seat) = FeatureField(model, TEACHER).embed_queries(["chair"])[0], (7, 8, 9)
    red = F.normalize(torch.randn(len(chair), generator=torch.Generator().manual_seed(0)), dim=0)
    model.objects.pooled[seat] = F.normalize(model.objects.pooled[seat] + 0.3 * red, dim=0)
    search = FeatureField(model, TEACHER, cameras=ring_cameras(12, radius=0.8, elevation=1.5)).objects
    phrase = F.normalize(chair + 0.3 * red, dim=0)
    lacks = search.terms.of(search.queries("red chair", phrase)).terms["lacks_attribute"][0]
    assert lacks[seat] == lacks[back] == 0 and lacks[other_seat] > 1
    rows = search.find("red chair", phrase, 1.0).rows
    assert rows[pieces["seat -1"] | pieces["back -1"]].all() and not rows[pieces["seat -0.4"]].any()


def test_the_whole_thing_answers_for_a_part_that_is_too_small_for_the_noun(ring_cameras):
    model, pieces = room(
        pieces=PIECES | {"corner": ((0.9, 0.9, 0.75), (1.0, 1.0, 0.75), "desk")}, groups=[("desk", "top", "corner")]
    )
    field = FeatureField(model, TEACHER, cameras=ring_cameras(12, radius=0.8, elevation=1.5))
    search, corner = field.objects, 11
    deputy = search.catalog.objects[search.deputies(search.terms.of(field.queries("desk")))[corner]]
    assert deputy in search.things and deputy.rows.equal(pieces["top"] | pieces["corner"])
    assert search.deputies(search.terms.of(field.queries("mug")))[corner] == corner
