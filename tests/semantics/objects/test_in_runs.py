import json
import re
import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image

import feature3dgs
from runs.open import open_run
from tests.made_objects import with_an_object_for_each_ball
from tests.semantics.objects.conftest import PLACES, REPEATED, prop_at
from tests.training.conftest import after_step, model_bytes, run  # noqa: F401 (fixtures)
from tests.training.distributed import workers
from tests.training.distributed.launcher import on_ranks  # noqa: F401 (a fixture)
from utils.user_error import UserError

# ruff: noqa: F811

FEW_STEPS = "iterations=6 features.start=2 sh_degree=0 teacher.every=2 densify.budget=4000"
PROPS = {(prop.phrase, prop.place) for prop in REPEATED}


def test_one_seed_gives_the_same_objects_also_when_resumed(run, after_step, model_bytes, device):
    keys = f"{FEW_STEPS} device={device}"
    unbroken = model_bytes(run(keys, "unbroken"))
    after_step(3, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run(keys)
    assert "iteration_6/objects.safetensors" in unbroken and model_bytes(run(keys, resume=True)) == unbroken


def test_init_finds_the_same_objects_each_time_unless_they_are_turned_off(run, trained_on, model_bytes, device, capsys):
    keys = f"init={trained_on(device)} iterations=2 teacher.every=2 device={device}"
    first, second = (run(keys, name) for name in "ab")
    assert model_bytes(first) == model_bytes(second)
    assert re.search(r"In the scene: .*apple", capsys.readouterr().out)
    assert len(feature3dgs.load(first, device=device).query("apple").instances) == 3
    assert open_run(run(f"{keys} objects=false"), torch.device("cpu")).model.objects is None


def test_init_keeps_the_users_corrections_or_says_that_it_cannot(run, scene, device, tmp_path, capsys):
    first, second, third = scene.query("apple").instances
    scene.name(f"object {first.id} + object {second.id}", "lunch").dismiss(f"object {third.id}").save(tmp_path / "own")
    keys = f"init={tmp_path / 'own'} iterations=2 teacher.every=2 device={device}"
    fitted = feature3dgs.load(run(keys, "fitted"), device=device)
    (lunch,) = (thing for thing in fitted.things if thing.name == "lunch")
    assert torch.equal(lunch.rows, first.rows | second.rows)
    assert not any((thing.rows & third.rows).any() for thing in fitted.things)
    assert "warning: corrections" not in capsys.readouterr().err
    run(f"{keys} objects=false")
    assert re.search("warning: corrections stay behind .*'lunch'", capsys.readouterr().err)


def test_two_ranks_find_objects_in_the_whole_model(on_ranks, settings_of, trained_on, tmp_path):
    on_ranks(2, workers.train, settings_of(f"init={trained_on('cpu')} iterations=2 teacher.every=2", tmp_path / "run"))
    apples = feature3dgs.load(tmp_path / "run", device="cpu").query("apple").instances
    assert sorted(prop_at(apple)[1] for apple in apples) == PLACES["apple"]


def test_langsplats_files_give_objects(run, trained_on, capture, tmp_path):
    (folder := tmp_path / "language_features").mkdir()
    for file in sorted(capture.glob("synthetic_instances/*.npy")):
        numbers, ids = np.unique(instances := np.load(file), return_inverse=True)
        levels = np.full((4, *instances.shape), -1, np.float32)
        levels[2] = ids.reshape(instances.shape)
        np.save(folder / f"{file.stem}_s.npy", levels)
        np.save(folder / f"{file.stem}_f.npy", np.eye(32, dtype=np.float32)[numbers])
    trained = run(f"init={trained_on('cpu')} iterations=2 teacher=langsplat teacher.path={folder} teacher.every=2")
    small = [thing for thing in feature3dgs.load(trained, device="cpu").objects if thing.box.size.max() < 1]
    assert set(map(prop_at, small)) >= PROPS


def test_after_an_edit_the_deleted_object_is_gone_and_the_others_keep_their_ids(scene, trained_on, command, device):
    (gone,) = scene.query("apple nearest to the donut").instances
    command(
        "edit", f"run={trained_on(device)}", "edit=delete apple nearest to the donut", "fill=false", "output=edited"
    )
    edited = feature3dgs.load("edited", device=device)
    before, after = ({thing.id: thing for thing in each.objects} for each in (scene, edited))
    assert gone.id not in after and len(edited.positions) == len(scene.positions) - gone.rows.sum()
    assert all(torch.equal(thing.rows, before[id].rows[~gone.rows]) for id, thing in after.items())
    apples = {thing.id for thing in scene.query("apple").instances}
    assert {thing.id for thing in edited.query("apple").instances} == apples - {gone.id}

    command("edit", "run=edited", "edit=delete apple", "output=bare")
    assert not feature3dgs.load("bare", device=device).query("apple").matched


@pytest.mark.parametrize("damage", ["cut short", "empty", "of another model"])
def test_a_damaged_objects_file_is_named(saved_run, still_life, trained_on, damage):
    folder = saved_run(model=with_an_object_for_each_ball(still_life())).folder
    (file,) = folder.rglob("objects.safetensors")
    if damage == "of another model":
        shutil.copyfile(next(trained_on("cpu").rglob(file.name)), file)
    else:
        file.write_bytes(file.read_bytes()[: -9 * (damage == "cut short")])
    with pytest.raises(UserError, match=r"objects.safetensors' is (cut short or damaged|for [\d,]+ Gaussians)"):
        open_run(folder, torch.device("cpu"))


def test_the_list_names_objects_and_its_files_agree(trained_on, command, tmp_path, capsys):
    command("objects", f"run={trained_on('cpu')}", "output=out", "most=3", "device=cpu")
    listing, ids = json.loads((tmp_path / "out/objects.json").read_text()), np.load(tmp_path / "out/objects.npy")
    names = {entry["id"]: entry["name"] for entry in listing["objects"]}
    assert [[*names.values()].count(name) for name in ("apple", "coffee mug", "books")] == [3, 2, 1]
    apples = feature3dgs.load(trained_on("cpu"), device="cpu").query("apple").instances
    assert all(np.median(ids[apple.rows]) == apple.id for apple in apples)
    printed = " ".join(capsys.readouterr().out.replace("?", "").split())
    assert len(listing["listed"]) == 3 and all(f" {id} {names[id]} " in printed for id in listing["listed"])
    assert np.array(Image.open(tmp_path / "out/objects.png")).std() > 20


@pytest.mark.parametrize("vocabulary", ["[teapot,books,apple]", "words.txt"])
def test_objects_are_named_from_the_users_words(saved_run, still_life, command, tmp_path, vocabulary):
    folder = saved_run(model=with_an_object_for_each_ball(still_life())).folder
    (tmp_path / "words.txt").write_bytes("# mine\r\nteapot\r\n\r\n books \r\napple\r\n".encode("utf-8-sig"))
    for words, names in ((vocabulary, ["apple", "teapot", "books"]), ("Giraffe", [None] * 3)):
        command("objects", f"run={folder}", f"vocabulary={words}", "device=cpu")
        entries = json.loads((folder / "objects/objects.json").read_text())["objects"]
        assert [entry["name"] for entry in entries] == names


def test_the_query_command_prints_and_stores_instances(trained_on, command, tmp_path, capsys):
    keys = f"run={trained_on('cpu')}", "device=cpu", "views=view_000"
    command("query", *keys, "text=[apple,giraffe]", "output=all")
    printed = capsys.readouterr().out
    assert "apple: 3 instances (confidence" in printed and "giraffe: nothing matched (confidence 0.0" in printed
    command("query", *keys, "text=apple", "nearest_to=donut", "output=one")
    (three,), (one,) = (
        [json.loads(file.read_text())["instances"] for file in tmp_path.glob(f"{name}/apple*/selection.json")]
        for name in ("all", "one")
    )
    assert len(three) == 3 and len(one) == 1 and one[0] in three
