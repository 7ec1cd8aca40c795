import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from scene.photo_recipe import PhotoRecipe
from teachers.extraction import usual_batch_size
from teachers.models.dinov2 import Dinov2Teacher
from teachers.settings import NAMES, TeacherSettings
from teachers.target_set import prepare_targets
from utils.user_error import UserError

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def settings(tiny_models, tmp_path):
    return TeacherSettings("dinov2", str(shutil.copytree(tiny_models["dinov2"], tmp_path / "model")), long_side=48)


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the teacher is given."""
    sizes, call = [], Dinov2Teacher.__call__
    monkeypatch.setattr(Dinov2Teacher, "__call__", lambda self, photos: sizes.append(len(photos)) or call(self, photos))
    return sizes


def prepare(capture, settings, **changes):
    return prepare_targets(capture, replace(settings, **changes), torch.device("cpu"))


def test_none_has_no_targets(make_capture):
    assert prepare(make_capture(), TeacherSettings("none")) is None


def test_every_kth_training_view_gets_a_target(make_capture, settings):
    capture = make_capture([f"{index}.png" for index in range(6)], held_out=["0.png"])

    def chosen(**changes):
        targets = prepare(capture, settings, **changes)
        return [index for index, view in enumerate(capture.views) if targets.has(view)]

    assert chosen(every=2) == [1, 3, 5]
    assert chosen(every=4, held_out=True) == [0, 1, 5]
    assert chosen() == [0, 1, 2, 3, 4, 5]


def test_an_interrupted_extraction_goes_on_where_it_stopped(make_capture, settings, batches, monkeypatch):
    capture, call = make_capture(), Dinov2Teacher.__call__

    def stop_at_the_third(self, photos):
        if len(batches) == 2:
            raise KeyboardInterrupt
        return call(self, photos)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dinov2Teacher, "__call__", stop_at_the_third)
        prepare(capture, settings)
    prepare(capture, settings)
    assert batches == [1, 1, 1]


def test_the_key_is_the_photos_content_and_the_teachers_settings(make_capture, settings, batches):
    capture = make_capture()
    before = sorted(capture.root.rglob("*"))
    prepare(capture, settings, batch_size=8)
    prepare(make_capture(["x.png", "y.png", "z.png"]), settings)
    Image.new("RGB", (48, 32)).save(capture.views[1].path)
    prepare(capture, settings, batch_size=8)
    prepare(capture, settings, batch_size=2, long_side=64)
    assert batches == [3, 1, 2, 1]
    assert len(list(capture.root.rglob("*"))) == len(before) + 3  # only the renamed photos


def test_photos_of_several_sizes_are_batched_apart(make_capture, settings, batches):
    wide, tall = make_capture(["a.png", "c.png"]), make_capture(["b.png"], 32, 48)
    capture = replace(wide, views=[wide.views[0], *tall.views, wide.views[1]])
    targets = prepare(capture, settings, batch_size=8)
    assert [targets.load(view).size for view in capture.views] == [(4, 6), (6, 4), (4, 6)]
    assert batches == [2, 1]


@pytest.mark.parametrize(("card_bytes", "photos"), [(4 * 2**30, 2), (6 * 2**30, 8)])
def test_a_small_card_takes_fewer_photos_at_once(monkeypatch, card_bytes, photos):
    monkeypatch.setattr("teachers.extraction.usable_memory", lambda _: card_bytes)
    assert usual_batch_size(torch.device("cuda")) == photos


def test_masked_pixels_make_cells_invalid(make_capture, settings, tmp_path):
    Image.fromarray(np.tile(np.arange(48) >= 16, (32, 1))).convert("L").save(tmp_path / "mask.png")
    capture = make_capture(["a.png"], recipe=PhotoRecipe(mask_path=tmp_path / "mask.png"))
    assert prepare(capture, settings).load(capture.views[0]).valid.tolist() == [[False] * 2 + [True] * 4] * 4


def test_a_copied_cache_needs_neither_weights_nor_transformers(settings, cache, tmp_path, monkeypatch):
    from scene.open_scene import open_scene
    from scene.settings import SceneSettings
    from scene.tabletop.generate import write_capture

    write_capture(tmp_path / "here", views=3, width=48, height=32)
    prepare(open_scene(SceneSettings(path=str(tmp_path / "here"))), settings)
    shutil.rmtree(settings.model)
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(cache.rename(tmp_path / "copy")))
    keys = [
        f"scene.path={(tmp_path / 'here').rename(tmp_path / 'there')}",
        "teacher=dinov2",
        f"teacher.model={settings.model}",
        "teacher.long_side=48",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "scripts.extract", *keys]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    assert "Teacher dinov2: 3 targets of 16 channels" in result.stdout
    assert "transformers" not in result.stderr


def test_changed_weights_are_noticed(make_capture, settings):
    capture, file = make_capture(), Path(settings.model) / "model.safetensors"
    prepare(capture, settings)
    save_file({name: weight + 1 for name, weight in load_file(file).items()}, file)
    with pytest.raises(UserError, match="weights have changed"):
        prepare(capture, settings)


def test_a_damaged_cache_file_is_named(make_capture, settings):
    capture = make_capture(["a.png"])
    (file,) = prepare(capture, settings).folder.glob("*.safetensors")
    file.write_bytes(file.read_bytes()[:99])
    with pytest.raises(UserError, match=f"{file.name}.*delete it"):
        prepare(capture, settings)


def test_a_wrong_model_is_refused(make_capture, settings, tiny_models, tmp_path):
    capture, file = make_capture(), Path(settings.model) / "model.safetensors"
    with pytest.raises(UserError, match="a 'sam' model"):
        prepare(capture, settings, model=tiny_models["sam"])
    with pytest.raises(UserError, match=r"^cannot load[^\n]*$"):
        prepare(capture, settings, model=str(tmp_path / "absent"))
    save_file(dict(list(load_file(file).items())[1:]), file)
    with pytest.raises(UserError, match="lacks weights"):
        prepare(capture, settings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "clip"}, "choose one of"),
        ({"every": 0}, "teacher.every is 0"),
        ({"name": "langsplat", "level": 4}, "teacher.level is 4"),
        ({"name": "dinov2", "path": "maps"}, "reads no files"),
        ({"name": "files"}, "teacher.path=DIR"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        TeacherSettings(**keys)


def test_every_teacher_has_a_config():
    assert {file.stem for file in (REPOSITORY / "configs/teacher").glob("*.yaml")} == set(NAMES)
