import torch

from semantics.objects.choice import choose, presence

WEIGHTS = {
    "claim": {"looks": 4.0},
    "extent": {"size": 1.0},
    "keep": {"bias": 1.0, "behind": -1.0},
    "presence": {"bias": -3.0, "looks": 1.0, "not given": 9.0},
}


def terms_of(looks, sizes=None):
    looks = torch.tensor([looks])
    return {"bias": torch.ones_like(looks), "looks": looks, "size": torch.tensor([sizes]) if sizes else 0 * looks}


def answers(terms, overlapping=(), barred=()):
    is_allowed = terms["bias"].bool().index_fill(1, torch.tensor(barred, dtype=torch.int64), False)
    pairs = torch.tensor([*overlapping, *(pair[::-1] for pair in overlapping)], dtype=torch.int64).view(-1, 2)
    return (choose(terms, is_allowed, pairs.T, WEIGHTS)[0] > 0).nonzero()[:, 0].tolist()


def test_the_best_answers_however_poor_and_others_only_if_near_it():
    assert answers(terms_of([-9.0, -5.0, -5.5, -6.5])) == [1, 2]


def test_an_object_that_lost_suppresses_nothing():
    assert answers(terms_of([5.0, 4.9, 4.8, 4.7]), [(0, 1), (1, 2), (2, 3)]) == [0, 2]


def test_of_equal_objects_that_overlap_only_the_first_answers():
    assert answers(terms_of([5.0, 5.0]), [(0, 1)]) == [0]


def test_a_whole_beats_its_slightly_likelier_part_but_no_object_elsewhere():
    assert answers(terms_of([5.0, 4.8], [0.0, 2.0]), [(0, 1)]) == [1]
    assert answers(terms_of([5.0, 3.0], [0.0, 20.0])) == [0]


def test_a_barred_object_neither_answers_nor_suppresses_nor_makes_a_thing_present():
    terms = terms_of([5.0, 2.0])
    assert answers(terms, [(0, 1)], barred=[0]) == [1] and answers(terms, barred=[0, 1]) == []
    assert presence(terms, torch.tensor([[False, True]]), WEIGHTS) < 0 < presence(terms, terms["bias"].bool(), WEIGHTS)
