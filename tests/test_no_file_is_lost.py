"""Every command against the rule in docs/file-formats.md. The names come from what the command really writes."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from apps.locating.locator import Location
from feature3dgs.cli import command_files
from runs.save import write_text
from scene.open_scene import open_scene
from scene.settings import SceneSettings
from tests.made_objects import with_an_object_for_each_ball
from tests.training.conftest import capture, write_capture  # noqa: F401 (fixtures)

TRAIN = "scene.path={capture} iterations=2 device=cpu"
RUN = "run={run} device=cpu"
# Each command that writes, with the keys that send each kind of its results to the folder {out}.
WRITERS = {
    "train": [f"{TRAIN} output={{out}}", f"{TRAIN} output={{out}} resume=true"],
    "render": [f"{RUN} path=test raw=[features,depth,alpha] output={{out}}"],
    "query": [f"{RUN} text=apple output={{out}}", f"{RUN} labels=[apple,books] views=test output={{out}}"],
    "objects": [f"{RUN} output={{out}}"],
    "segment": [f"{RUN} views=front point=[48,32] output={{out}}"],
    "edit": [f"{RUN} edit=delete:apple output={{out}}"],
    "export": [
        *(f"run={{run}} format={name} output={{out}}" for name in ("ply", "splat", "spz", "npy", "original")),
        "run={run} output={out}/scene.ply",
        f"{RUN} format=points output={{out}}",
        *(f"{RUN} format={name} scale=1 output={{out}}" for name in ("occupancy", "mjcf")),
        f"{RUN} format=mesh object=apple output={{out}}/scene.glb",
    ],
    "locate": [f"{RUN} image={{labels}}/front/apple.png output={{out}}"],
    "evaluate": [f"{RUN} labels={{labels}} output={{out}}"],
    "fit": ["runs={run} labels={labels} device=cpu output={out}"],
    "benchmark": [f"{RUN} query=false output={{out}}/times.json"],
    "prepare": ["source={capture}/images output={out}"],
}
# These take no output. They print, fill a cache under digests, or add a file under a name that is not in use.
OTHERS = {"doctor", "extract", "replay", "view"}
NEVER_REPLACED = ("train", "edit", "fit", "prepare", "format=original", "scene.ply", "scene.glb")
CASES = [f"{name} {keys}" for name, variants in WRITERS.items() for keys in variants]
STAGED = [case for case in CASES if not case.startswith("train")]  # training goes on with resume=true
REPLACING = [case for case in CASES if not any(word in case for word in NEVER_REPLACED)]


class WholeViewPrompter:
    def __init__(self, model, teacher):
        pass

    def prompted(self, camera, point, box):
        return torch.ones(1, camera.height, camera.width, dtype=torch.bool)


def locate_at_a_camera(locator, photo, intrinsics):
    return Location(locator._cameras[0], 99, 0.5, False)


def solve_nothing(source, folder, settings, device, with_tracks):
    write_text(folder / "sparse/0/images.bin", "poses")
    return 3, 3


@pytest.fixture
def start(command, saved_run, still_life, capture, tmp_path, monkeypatch, capsys):  # noqa: F811
    """Runs a case, less the slow work that writes nothing. Returns its error, or None."""
    monkeypatch.setattr("apps.asking.segment.SamPrompter", WholeViewPrompter)
    monkeypatch.setattr("apps.locating.locator.Locator.locate", locate_at_a_camera)
    monkeypatch.setattr("apps.benchmark.workload.open_workload", lambda *_: None)
    monkeypatch.setattr(
        "apps.benchmark.suite.run_suite", lambda *_, **__: dict.fromkeys(["device", "torch", "counts", "rows"])
    )
    monkeypatch.setattr("scene.prepare.make_capture.solve_capture", solve_nothing)
    (tmp_path / "labels/front").mkdir(parents=True)
    Image.fromarray(np.full((64, 96), 255, np.uint8)).save(tmp_path / "labels/front/apple.png")
    folder = saved_run(model=with_an_object_for_each_ball(still_life())).folder
    places = {"run": folder, "capture": capture, "labels": tmp_path / "labels"}

    def run(case, out=None):
        words = [word.format(out=out, **places) for word in case.split() if out or not word.startswith("output=")]
        try:
            with monkeypatch.context() as patch:
                if words[0] == "prepare":  # whose summary needs real poses
                    patch.setattr("scene.open_scene.open_scene", lambda _: open_scene(SceneSettings(path=str(capture))))
                if words[0] == "fit":  # which needs the run's own capture
                    patch.setattr("apps.evaluation.run_capture.open_capture", lambda *_: None)
                    patch.setattr("apps.evaluation.run_capture.views_of_run", lambda *_: {})
                    patch.setattr("apps.evaluation.fitting.scenes.cross_validate", lambda *_: ({}, ""))
                command(*words)
        except SystemExit:
            return capsys.readouterr().err.splitlines()[-1]
        return None

    return run


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"mine": 1}')
    return files_in(folder)


def one_of_each_kind(names):
    """A file of each subfolder, and every file beside those. Event files have names that are never used twice."""
    kinds = {(name.parent, name.suffix) if len(name.parts) > 2 else name: name for name in names}
    return [name for name in kinds.values() if "tfevents" not in name.name]


def test_every_command_is_listed():
    assert set(command_files()) == {*WRITERS, *OTHERS}


@pytest.mark.parametrize("case", CASES)
def test_foreign_files_with_the_commands_own_names_do_not_change(start, tmp_path, case):
    assert start(case, tmp_path / "real") is None
    names = list(files_in(tmp_path / "real"))
    visible = [name for name in names if not name.name.startswith(".")]
    alone = [[name] for name in one_of_each_kind(visible[-8:] if case.startswith("prepare") else visible)]
    for number, foreign in enumerate(dict.fromkeys(map(tuple, [names, visible, *alone]))):
        before = fill(tmp_path / str(number), foreign)
        error = start(case, tmp_path / str(number))
        assert error is not None and error.startswith("error: ") and str(tmp_path / str(number)) in error, foreign
        assert files_in(tmp_path / str(number)) == before


@pytest.mark.parametrize("case", STAGED)
def test_a_full_disk_keeps_the_earlier_result_and_the_command_can_be_repeated(start, tmp_path, monkeypatch, case):
    out, syncs, sync = tmp_path / "out", [], os.fsync

    def sync_until_full(descriptor):
        syncs.append(descriptor)
        if len(syncs) > room:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_until_full)
    room = 999
    assert start(case, out) is None
    room = len(syncs) - 1  # so the last file fails
    if case not in REPLACING:
        shutil.rmtree(out)
    before = files_in(out)
    syncs.clear()
    assert "No space left" in start(case, out) and files_in(out) == before
    room = 999
    assert start(case, out) is None


@pytest.mark.parametrize("case", REPLACING)
def test_the_default_place_is_replaced_unless_its_files_were_changed(start, tmp_path, case):
    run = tmp_path / "run"
    trained = files_in(run)
    assert start(case) is None
    written = [name for name in files_in(run).keys() - trained.keys() if not name.name.startswith(".")]
    assert start(case) is None
    before = fill(run, written)
    assert "was changed" in start(case) and files_in(run) == before


def test_a_users_own_array_in_the_default_place_is_not_replaced(start, tmp_path):
    (tmp_path / "run/exports").mkdir()
    np.save(tmp_path / "run/exports/features.npy", np.ones((3, 2), np.float32))
    assert "not known to be" in start("export run={run} format=npy")
    assert np.load(tmp_path / "run/exports/features.npy").shape == (3, 2)


def test_an_input_is_never_an_output(start, tmp_path):
    out = tmp_path / "out"
    assert start(f"render {RUN} frames=2 output={{out}}", out) is None
    assert start("export run={run} output={out}", out) is None
    before = files_in(out)
    assert "is an input" in start(f"render {RUN} path=out/path.json frames=3 output={{out}}", out)
    assert "is an input" in start("export run=out/rgb.ply output={out}", out)
    assert files_in(out) == before


def test_a_render_that_is_refused_for_space_keeps_the_earlier_one(start, tmp_path, monkeypatch):
    (case,), out = (case for case in CASES if case.startswith("render")), tmp_path / "out"
    assert start(case, out) is None
    before, usage = files_in(out), shutil.disk_usage(out)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1))
    assert "GB free" in start(case, out) and files_in(out) == before


@pytest.mark.parametrize("name", ["checkpoints/step_1.safetensors", "checkpoints", ".lock"])
def test_training_spares_foreign_files_with_the_names_of_those_that_it_removes(start, tmp_path, name):
    before = fill(tmp_path / "out", [Path(name)])
    for case in CASES[:2]:
        assert start(case, tmp_path / "out") and files_in(tmp_path / "out") == before
