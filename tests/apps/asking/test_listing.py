import json

import pytest

from apps.asking.listing import list_objects
from apps.asking.settings import ListingSettings
from tests.made_objects import with_objects

OBJECTS = [("teapot", [0, 1], 0.9), ("books", [2], 0.8), ("apple", [0], 0.9)]


@pytest.fixture
def listed(saved_run, still_life, capsys):
    """The table's rows by id, and objects.json."""
    model = still_life()
    run = saved_run(model=with_objects(model, model.means[:, 0].round().long() + 1, OBJECTS, (0.0, -1.0, 0.0)))

    def with_keys(**keys):
        folder = list_objects(run, ListingSettings(**keys))
        rows = {int(line[:5]): line[7:] for line in capsys.readouterr().out.splitlines() if line[:5].strip().isdigit()}
        return rows, json.loads((folder / "objects.json").read_text())

    return with_keys


def test_parts_are_listed_on_request_under_their_thing(listed):
    rows, listing = listed()
    assert sorted(rows) == [each["id"] for each in listing["objects"]] == [0, 1]
    rows, listing = listed(parts=True)
    assert list(rows) == listing["listed"] and list(rows).index(2) == list(rows).index(0) + 1
    assert rows[2].startswith("  apple") and listing["objects"][2]["parent"] == 0
    assert all(each.keys() >= {"on", "carries"} for each in listing["objects"])


def test_a_thing_that_no_word_suits_gets_none_and_comes_last(listed):
    rows, listing = listed(vocabulary=["books", "giraffe"])
    assert [each["name"] for each in listing["objects"]] == [None, "books"]
    assert list(rows) == [1, 0] and rows[0].startswith("none of these")
