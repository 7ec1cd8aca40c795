from dataclasses import replace

import pytest
import torch

from runs.objects_file import with_objects, write_objects
from runs.run import PLY_FILE
from semantics.field import FeatureField
from semantics.things.corrections import dismissed, named
from tests.made_objects import with_an_object_for_each_ball
from utils.user_error import UserError

TEACHER = {"name": "synthetic"}


@pytest.fixture
def model(still_life):
    return with_an_object_for_each_ball(still_life())


def field_of(model, table):
    return FeatureField(replace(model, objects=table), TEACHER)


def things_of(model, table):
    return {each.id: (each.name, int(each.rows.sum())) for each in field_of(model, table).objects.things}


def test_a_renamed_thing_keeps_its_id_and_answers_to_its_name(model):
    rows = model.objects.superpoints == 1
    table = named(model.objects, rows, "Donut")
    assert things_of(model, table) == {0: ("apple", 60), 1: ("Donut", 60), 2: ("books", 60)}
    assert field_of(model, table).find("donut").rows.equal(rows)


def test_merged_things_are_parts_of_the_new_one(model):
    table = named(model.objects, model.objects.superpoints < 2, "plate")
    assert things_of(model, table) == {2: ("books", 60), 3: ("plate", 120)}
    assert [part.id for part in field_of(model, table).objects.catalog.with_id(3).children] == [0, 1]


def test_a_thing_keeps_its_id_when_most_of_it_is_split_off(model):
    table = named(model.objects, torch.arange(180) < 40, "plate")
    assert things_of(model, table) == {0: ("apple", 20), 1: ("teapot", 60), 2: ("books", 60), 3: ("plate", 40)}


def test_a_thing_that_is_named_wall_is_structure(model):
    search = field_of(model, named(model.objects, model.objects.superpoints == 2, "Wall")).objects
    assert [(each.id, each.name) for each in search.structure] == [(2, "wall")] and len(search.things) == 2


def test_only_a_whole_thing_can_be_dismissed(model):
    assert things_of(model, dismissed(model.objects, model.objects.superpoints == 0)).keys() == {1, 2}
    with pytest.raises(UserError, match="no thing lies mostly in"):
        dismissed(model.objects, torch.arange(180) < 10)


def test_corrections_are_stored(model, tmp_path):
    table = dismissed(named(model.objects, torch.arange(180) < 40, 'my "café" <b>'), model.objects.superpoints == 2)
    write_objects(tmp_path, table)
    assert things_of(model, with_objects(model, tmp_path / PLY_FILE).objects) == things_of(model, table)


def test_the_things_of_another_model_join_with_their_names(model):
    rows = model.objects.superpoints == 1
    own, theirs = model.objects.beside(named(model.objects, rows, "plate").select(rows))
    both = replace(model, objects=own).joined(replace(model.select(rows), objects=theirs))
    assert things_of(both, both.objects) == things_of(model, model.objects) | {4: ("plate", 60)}


def test_a_given_name_needs_no_text_encoder(model):
    rows = model.objects.superpoints == 1
    assert field_of(model, named(model.objects, rows, "The Freds")).find("the freds").rows.equal(rows)


def test_a_corrected_thing_joins_its_namesakes_and_leaves_those_it_looks_like(model):
    field = field_of(model, named(model.objects, model.objects.superpoints == 1, "apples"))
    assert sorted(each.id for each in field.find("apple").instances) == [0, 1] and not field.find("teapot").matched


def test_a_dismissed_thing_answers_no_phrase(model):
    assert not field_of(model, dismissed(model.objects, model.objects.superpoints == 0)).find("apple").matched
