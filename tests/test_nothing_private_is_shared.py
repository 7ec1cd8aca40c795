"""What is made to be handed on holds no path, no name of the capture's and no phrase that was asked before."""

import base64
import io
import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import feature3dgs
from apps.export.settings import FORMATS, ROBOT_FORMATS
from runs.open import open_run
from runs.run import RunCamera
from runs.save import save_description, save_model
from scene.open_scene import open_scene
from scene.settings import SceneSettings
from teachers import phrases
from tests.made_objects import with_an_object_for_each_ball
from tests.still_life import TEACHER, THINGS
from tests.training.conftest import capture, write_capture  # noqa: F401 (fixtures)

ASKED = {"purple diary": "books", "wedding gift": "teapot"}
SECRETS = ("elm_street", "intranet", "my_weights", "first_try", *(word for phrase in ASKED for word in phrase.split()))
CPU = torch.device("cpu")


def unpacked(data):
    """The bytes, and all that lies within them as base64, gzip, zlib or zip."""
    yield data
    inner = [base64.b64decode(text + b"==") for text in re.findall(rb'id="data-\w+">([A-Za-z0-9+/]+)=*<', data)]
    if zipfile.is_zipfile(io.BytesIO(data)):
        archive = zipfile.ZipFile(io.BytesIO(data))
        inner += map(archive.read, archive.namelist())
    elif data[:2] == b"\x1f\x8b" or data[:1] == b"\x78":
        inner.append(zlib.decompressobj(wbits=47).decompress(data))
    for each in inner:
        yield from unpacked(each)


def secrets_in(folder, tmp_path):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    texts = [text.lower() for file in files for text in (*unpacked(file.read_bytes()), file.name.encode())]
    assert files
    return {word for word in (*SECRETS, tmp_path.name) if any(word.lower().encode() in text for text in texts)}


@pytest.fixture
def source(tmp_path, monkeypatch, capture, still_life):  # noqa: F811
    """A run that has every secret, and whose teacher's weights lie in a folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("runs.private_paths.cache_folder", lambda: tmp_path / "cache")
    weights, known = str(tmp_path / "my_weights"), phrases.embed_phrases

    def encoder(source):
        assert source == weights
        return lambda texts: known(TEACHER, [ASKED.get(text, text) for text in texts])

    monkeypatch.setattr(phrases, "_text_encoder", encoder)
    monkeypatch.setattr("teachers.vocabulary.nouns", lambda: list(THINGS))
    monkeypatch.setattr("teachers.vocabulary.cache_folder", lambda: tmp_path / "nouns")
    root = shutil.copytree(capture, tmp_path / "elm_street")
    config = {
        "scene": {"path": str(root), "name": "elm_street", "url": "intranet/elm_street.zip", "masks": "none"},
        "teacher": {"name": "files", "model": weights, "path": "elm_street/synthetic_features"},
        "output": str(tmp_path / "first_try"),
        "init": "../first_try",
        "terms": [{"_target_": "mine.Term", "depths": f"{root}/depths"}],
    }
    views = open_scene(SceneSettings(path=str(root))).views
    save_description(Path("first_try"), config, [RunCamera(view.name, view.camera, view.held_out) for view in views])
    model = with_an_object_for_each_ball(still_life())
    save_model(Path("first_try"), 7, model, None, {"name": "files", "model": weights, "channels": 64})
    scene = feature3dgs.load("first_try", device="cpu")
    assert scene.query("purple diary").matched
    return scene


def test_the_search_finds_the_secrets_of_the_run_itself(source, tmp_path):
    assert secrets_in("first_try", tmp_path) >= {*SECRETS, tmp_path.name} - {"wedding", "gift"}


@pytest.mark.parametrize("is_edited", [False, True])
def test_no_export_holds_a_secret(source, tmp_path, is_edited):
    scene = source.edit("recolor wedding gift to navy") if is_edited else source
    for name in FORMATS:
        scene.export(tmp_path / "shared" / name, format=name, scale=1 if name in ROBOT_FORMATS else None)
    scene.export(tmp_path / "shared/map.glb")
    feature3dgs.load("shared/original", device="cpu").export("shared/again", format="original")
    assert not secrets_in("shared", tmp_path)


def test_no_edited_run_holds_a_secret(source, tmp_path, command):
    command("edit", "run=first_try", "edit=delete wedding gift", f"output={tmp_path}/shared/deleted", "device=cpu")
    feature3dgs.load("first_try", device="cpu").extract("purple diary", centered=True).save("shared/asset")
    shutil.copytree("shared/deleted", "asked_again")
    feature3dgs.load("asked_again", device="cpu").edit("move purple diary by [0,0,1]").save("shared/moved")
    assert not secrets_in("shared", tmp_path)


def test_an_edited_run_finds_its_capture_and_weights_here_and_can_be_given_them_elsewhere(source, tmp_path):
    psnr = source.evaluate(labels="none")["psnr"]
    source.move("apple", [0, 0, 0], fill=False, clean=False).save("edited")
    here = feature3dgs.load("edited", device="cpu")
    assert here.evaluate(labels="none")["psnr"] == pytest.approx(psnr) and here.query("wedding gift").matched

    (tmp_path / "cache").rename("cache_at_home")
    elsewhere = feature3dgs.load("edited", device="cpu")
    with pytest.raises(feature3dgs.UserError, match="capture=DIR"):
        elsewhere.evaluate()
    assert elsewhere.evaluate(capture="elm_street", labels="none")["psnr"] == pytest.approx(psnr)

    elsewhere.recolor(torch.arange(180) < 60, "navy").save("sent_back")
    Path("cache_at_home").rename("cache")
    assert open_run("sent_back", CPU).config["scene"]["path"] == str(tmp_path / "elm_street")


def test_an_edit_of_a_named_scene_is_not_taken_for_the_built_in_one(source, tmp_path):
    run = replace(open_run("first_try", CPU), config={"scene": {"name": "elm_street", "path": None}})
    feature3dgs.TrainedScene(run).save("edited")
    assert not secrets_in("edited", tmp_path)
    shutil.rmtree("cache")
    with pytest.raises(feature3dgs.UserError, match="capture=DIR"):
        feature3dgs.load("edited", device="cpu").evaluate()


def test_a_digest_is_the_same_only_with_the_same_cache(source, tmp_path, capsys):
    def saved_config(name):
        return (source.save(name) / "config.yaml").read_text()

    assert saved_config("first") == (first := saved_config("second"))
    shutil.rmtree("cache")
    assert saved_config("third") != first
    shutil.rmtree("cache")
    Path("cache").touch()
    saved_config("without_a_cache")
    assert not secrets_in("without_a_cache", tmp_path) and "will not find" in capsys.readouterr().err
