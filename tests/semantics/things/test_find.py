from dataclasses import replace

import pytest
import torch

from gaussian_model.object_table import Role
from gaussian_model.transform import moved
from semantics.field import FeatureField
from semantics.objects.catalog import Catalog
from semantics.things.find import Survey, find_things
from semantics.things.settings import ThingSettings
from semantics.things.weights import shipped_weights
from teachers.vocabulary import vocabulary_of
from tests.semantics.things.room import PIECES, TEACHER, room


@pytest.fixture
def opened(ring_cameras):
    def make(model, unit=1.0, device="cpu"):
        cameras = ring_cameras(12, radius=0.8 * unit, elevation=1.5 * unit)
        return FeatureField(model.to(torch.device(device)), TEACHER, cameras=cameras)

    return make


def rows_of(pieces, *starts):
    return torch.stack([rows for name, rows in pieces.items() if name.startswith(starts)]).any(dim=0)


@pytest.mark.parametrize("unit", [1.0, 1000.0])
def test_a_room_has_its_structure_and_each_thing_once_in_any_unit(opened, unit, device):
    model, pieces = room(unit)
    search = opened(model, unit, device).objects
    assert sorted(each.name for each in search.things) == ["chair", "chair", "desk", "mug", "painting"]
    assert sorted(each.name for each in search.structure) == ["floor", "wall", "wall"]
    covers = torch.stack([each.rows.cpu() for each in (*search.things, *search.structure)])
    assert (covers.sum(dim=0) == 1).all()
    assert covers[len(search.things) :].any(dim=0).equal(rows_of(pieces, "floor", "wall", "echo", "over"))


def test_chairs_are_whole_with_their_legs_and_furniture_reaches_the_floor(opened, device):
    model, pieces = room()
    field = opened(model, device=device)
    chairs = sorted(field.find("chairs").instances, key=lambda each: float(each.center[0]))
    for chair, x in zip(chairs, (-1, -0.4), strict=True):
        assert chair in field.objects.things and chair.rows.cpu().equal(
            rows_of(pieces, f"leg {x} ", f"seat {x}", f"back {x}")
        )
    bottoms = {each.name: float(each.box.center[2] - each.box.size[2] / 2) for each in field.objects.things}
    assert bottoms == pytest.approx({"chair": 0, "desk": 0, "mug": 0.77, "painting": 1.27}, abs=0.04)


def test_structure_answers_only_to_its_own_words(opened):
    model, pieces = room()
    field = opened(model)
    assert field.find("desk").rows.equal(pieces["top"])
    assert field.find("the walls").rows.equal(rows_of(pieces, "wall", "echo", "over"))
    assert field.find("wooden floor").rows.equal(pieces["floor"]) and field.find("picture").rows.equal(
        pieces["picture"]
    )


def test_a_fitting_that_the_structure_took_answers_to_its_name_but_never_as_furniture(opened):
    model, pieces = room()
    table = opened(model).objects.catalog.table
    wall = int((table.roles == Role.STRUCTURE).nonzero()[-1])
    table.members[wall] |= table.members[4]
    table.roles[4] = Role.PART
    field = opened(replace(model, objects=table))
    assert field.find("painting").rows.equal(pieces["picture"])
    table.pooled[4] = table.pooled[5]
    assert opened(replace(model, objects=table)).find("desk").rows.equal(pieces["top"])


@pytest.mark.parametrize("unit", [0.001, 1000.0])
def test_size_decides_between_two_things_that_look_alike_in_any_unit(opened, unit):
    model, (top, mug) = room(unit)[0], (5, 6)
    both = torch.nn.functional.normalize(model.objects.pooled[[top, mug]].sum(dim=0), dim=0)
    model.objects.pooled[[top, mug]] = both
    field = opened(model, unit)
    assert [field.find(phrase).instances[0].id for phrase in ("desk", "mug")] == [top, mug]


def test_a_chair_that_looks_much_like_its_desk_does_not_answer_to_it(opened):
    model, pieces = room()
    model.objects.pooled[7:9] = torch.nn.functional.normalize(
        model.objects.pooled[7] + 0.8 * model.objects.pooled[5], dim=0
    )
    assert opened(model).find("desk", threshold=0.05).rows[rows_of(pieces, "seat", "back")].sum() == 0


def test_structure_needs_no_mask(opened):
    bare = {name: (low, high, None) for name, (low, high, _) in list(PIECES.items())[:4]}
    search = opened(room(pieces=PIECES | bare)[0]).objects
    assert sorted(each.name for each in search.structure) == ["floor", "wall", "wall"] and len(search.things) == 5


def test_a_table_top_with_no_floor_in_sight_is_no_structure(opened):
    search = opened(room(pieces={"top": ((-2, -2, 0.7), (2, 2, 0.7), "table"), "mug": PIECES["mug"]})[0]).objects
    assert not search.structure and sorted(each.name for each in search.things) == ["mug", "table"]


def test_a_table_top_without_a_mask_is_no_floor_though_it_hides_the_floor(opened):
    skirts = {f"skirt {y}": ((-2, y, 0), (2, y, 0.6), None) for y in (-2, 2)}
    model, pieces = room(pieces={"top": ((-2, -2, 0.7), (2, 2, 0.7), None), "mug": PIECES["mug"], **skirts})
    assert not any(each.rows[pieces["top"]].float().mean() > 0.5 for each in opened(model).objects.structure)


@pytest.mark.parametrize(("other_looks", "answers"), [(0.0, True), (1.6, False)])
def test_a_large_patch_of_wall_answers_only_to_its_own_noun(opened, other_looks, answers):
    model, pieces = room()
    field, echo = opened(model), 2
    board, panel = field.embed_queries(["whiteboard", "panel"]) - 0.9 * field.vocabulary[1].mean(dim=0)
    table = field.objects.catalog.table
    table.pooled[echo] = table.crops[echo] = torch.nn.functional.normalize(board + other_looks * panel, dim=0)
    assert opened(replace(model, objects=table)).find("whiteboard").rows[pieces["echo"]].any() == answers


@pytest.mark.parametrize(("has_depth", "is_thing"), [(False, True), (True, False)])
def test_a_sure_armchair_in_a_wall_is_its_fog_unless_depth_says_that_it_is_wall(ring_cameras, has_depth, is_thing):
    model, pieces = room(pieces=PIECES | {"fog": ((-1.8, 1.97, 0.2), (-1.0, 2.07, 0.9), "armchair")})
    cameras, nouns = ring_cameras(12, radius=0.8, elevation=1.5), vocabulary_of(TEACHER, None)
    table = replace(model.objects, offsets=torch.zeros_like(model.means) if has_depth else None)
    survey = Survey(Catalog(model, table, lambda _: None), cameras, nouns, ThingSettings(), True)
    catalog = Catalog(model, survey.table(shipped_weights()), lambda _: None)
    assert any(each.rows[pieces["fog"]].all() for each in catalog.with_role(Role.THING)) == is_thing


def test_a_stool_whose_top_looks_like_a_mere_seat_stands_on_its_stand(opened):
    stool = {"top": ((-1, 1, 0.5), (-0.4, 1.4, 0.5), "bench"), "stand": ((-0.8, 1.2, 0.1), (-0.6, 1.2, 0.3), "stand")}
    model, pieces = room(pieces=dict(list(PIECES.items())[:4]) | stool)
    bench, base = opened(model).embed_queries(["bench", "base"]) - 0.9 * opened(model).vocabulary[1].mean(dim=0)
    model.objects.pooled[4] = torch.nn.functional.normalize(bench + 1.2 * base, dim=0)
    (thing,) = opened(model).objects.things
    assert thing.rows.equal(pieces["top"] | pieces["stand"])


def test_a_click_on_a_part_gives_its_thing(opened, ring_cameras):
    field, camera = opened(room()[0]), ring_cameras(1, width=200, height=200, radius=1.0, elevation=4.0)[0]
    x, y, z = camera.world_to_camera[:3] @ torch.tensor([-0.2, -0.8, 0.45, 1], dtype=torch.float64)
    (chair,) = field.pick(camera, int(camera.fx * x / z + camera.cx), int(camera.fy * y / z + camera.cy)).instances
    assert chair in field.objects.things and [part.id for part in chair.children] == [9, 10]


def test_a_vocabulary_names_only_what_it_suits(opened):
    field = opened(room()[0])
    words = ["chair", "desk"]
    names = field.objects.names((words, field.embed_queries(words)))
    assert {each.name: names[each] for each in field.objects.things} == dict(
        chair=("chair", False), desk=("desk", False), mug=(None, False), painting=(None, False)
    )


def test_a_word_of_a_vocabulary_is_a_guess_where_its_others_suit_as_well(opened):
    field, words = opened(room()[0]), ["my chair", "your chair", "our chair", "desk"]
    names = field.objects.names((words, field.embed_queries(["chair"] * 3 + ["desk"])))
    assert {each.name: names[each].is_guess for each in field.objects.things}.items() > {
        ("chair", True),
        ("desk", False),
    }


def test_a_name_that_other_nouns_suit_as_well_is_a_guess(opened):
    model = room()[0]
    nouns, mug = opened(model).embed_queries(["apple", "candle", "donut", "egg", "sponge", "wallet"]), 6
    mixed = torch.linalg.pinv(nouns - opened(model).vocabulary[1].mean(dim=0)).sum(dim=1)  # as like each as the others
    model.objects.pooled[mug] = torch.nn.functional.normalize(mixed, dim=0)
    assert {each.id: each.is_guess for each in opened(model).objects.things}.items() > {(5, False), (mug, True)}


def test_masks_names_are_kept_and_keep_two_things_apart(opened):
    model = room()[0]
    field = opened(replace(model, objects=replace(model.objects, names={7: "Gran's footstool", 8: "easel"})))
    assert [each.name for each in field.find("gran's footstool").instances] == ["Gran's footstool"]
    assert {"easel", "chair"} < {each.name for each in field.objects.things}


@pytest.mark.parametrize("names", [["floor"], ["floor", "wall"], ["mug"]])
def test_a_scene_may_have_no_thing_or_no_structure(opened, names):
    field = opened(room(pieces={name: PIECES[name] for name in names})[0])
    assert sorted(each.name for each in (*field.objects.things, *field.objects.structure)) == names
    assert not field.find("chair").matched


def test_the_front_of_a_tall_cupboard_that_hides_its_wall_is_no_wall(opened):
    walls = {"wall": ((-2, 2, 0.1), (-0.8, 2, 2.4), "wall"), "more": ((0.8, 2, 0.1), (2, 2, 2.4), "wall")}
    front = {
        "doors": ((-0.7, 1.4, 0.1), (0.7, 1.4, 1.9), "cupboard"),
        "top": ((-0.7, 1.4, 2), (0.7, 1.4, 2.3), "panel"),
    }
    model, pieces = room(pieces={name: PIECES[name] for name in ("floor", "mug")} | walls | front)
    assert opened(model).find("cupboard").rows[pieces["doors"]].all()


BARE = {name: PIECES[name] for name in ("floor", "wall", "mug")}


def test_two_screens_side_by_side_are_two_though_a_surer_mask_holds_both(opened):
    screens = {f"screen {x}": ((x, 1.8, 1.2), (x + 0.8, 1.8, 1.7), "television") for x in (-1.0, -0.1)}
    model, _ = room(pieces=BARE | screens, groups=[("television", *screens)])
    model.objects.support[-1] = 0.85
    assert [each.name for each in opened(model).objects.things].count("television") == 2


def test_an_office_chair_is_one_with_its_base_though_no_mask_holds_both(opened):
    parts = {
        "base": ((-1.1, -1.1, 0.1), (-0.5, -0.5, 0.1), "office chair"),
        "seat": ((-1, -1, 0.5), (-0.5, -0.5, 0.5), "office chair"),
        "back": ((-1, -1, 0.7), (-0.5, -1, 1.1), "office chair"),
    }
    model, pieces = room(pieces=BARE | parts)
    (chair,) = (each for each in opened(model).objects.things if "chair" in each.name)
    assert chair.rows[rows_of(pieces, *parts)].all()


def test_the_box_of_a_chair_whose_back_alone_shows_goes_on_under_its_table_and_turns_with_it(opened):
    back = {"back": ((0.7, -0.2, 0.5), (0.7, 0.2, 0.9), "chair"), "top": PIECES["top"]}
    model, pieces = room(pieces=BARE | back)
    model = replace(model, objects=opened(model).objects.catalog.table)
    turn = torch.diag(torch.tensor([-1.0, -1, 1, 1], dtype=torch.float64))
    for sign, each in ((1, model), (-1, moved(model, pieces["back"], turn))):
        (chair,) = (thing for thing in opened(each).objects.things if thing.name == "chair")
        assert chair.box.center.tolist() == pytest.approx([sign * 0.88, 0, 0.46], abs=0.06)


def test_things_stand_upright_on_the_floor_though_up_was_a_little_off(opened):
    model = room()[0]
    tilted = replace(model.objects, up=torch.tensor([0.04, 0, 0.9992]))
    assert opened(replace(model, objects=tilted)).objects.things[0].box.rotation[2, 2] > 0.99995


def test_a_detectors_name_makes_no_thing_of_the_floor_nor_of_a_part(opened):
    model, _ = room(groups=[("chair", "seat -1", "back -1")])
    named = replace(model.objects, names=dict.fromkeys([0, 7, 8, 11], "chair"))
    search = opened(replace(model, objects=named)).objects
    assert sorted(each.name for each in search.things) == ["chair", "chair", "desk", "mug", "painting"]
    assert "floor" in {each.name for each in search.structure}


def test_without_nouns_the_tops_of_walls_are_no_ceiling(ring_cameras):
    model = room()[0]
    table = find_things(model, model.objects, ring_cameras(12, radius=0.8, elevation=1.5), None)
    assert sorted(table.names.values()) == ["floor", "wall", "wall"]


def test_a_metric_room_is_found_alike_from_a_robots_height(ring_cameras):
    model = room()[0]
    field = FeatureField(model, TEACHER, cameras=ring_cameras(12, radius=0.8, elevation=0.5), is_metric=True)
    widths = [float(each.box.size[1]) for each in field.objects.things if each.name == "chair"]
    assert widths == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize(("corner", "support"), [((0, 0, 1), 0.8), ((0, 0.1, 1), 0.8), ((0.3, 0.3, 1), 0.01)])
def test_a_few_superpoints_or_no_sure_object_are_no_error(ring_cameras, corner, support, device):
    model = room(pieces={"mug": ((0, 0, 1), corner, "mug")})[0].to(torch.device(device))
    table = replace(model.objects, support=support * torch.ones_like(model.objects.support))
    found = find_things(model, table, ring_cameras(3), vocabulary_of(TEACHER, None), has_depth=True)
    assert found.roles.tolist() == [Role.THING if support > 0.1 else Role.PART]


def test_a_part_that_has_joined_its_thing_is_drawn_to_no_other(opened, ring_cameras):
    tree = {
        "box": ((0, 0, 0.2), (0.4, 0.4, 0.4), "cardboard box"),
        "trunk": ((0.1, 0.1, 0.5), (0.3, 0.3, 0.6), "bonsai tree"),
        "crown": ((0, 0, 0.7), (0.4, 0.4, 1.1), "blossom"),
    }
    field, cameras = opened(room(pieces=BARE | tree)[0]), ring_cameras(12, radius=0.8, elevation=1.5)
    catalog = Catalog(field.model, field.model.objects, lambda _: None)
    groups, seen = Survey(catalog, cameras, field.vocabulary, ThingSettings(), True).groups(shipped_weights()), []

    def joins_parts(smaller, larger):
        seen.append(groups.terms(smaller, larger)["part"])
        return seen[-1] - 0.5

    groups.merge(joins_parts)
    assert seen[0].max() > 0.9 and seen[1].tolist() == [0]
