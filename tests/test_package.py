import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from hatchling.builders.wheel import WheelBuilder

from feature3dgs import UserError, load
from feature3dgs.cli import command_files
from rasterizer import BuildError
from rasterizer.native import toolchain
from runs.save import save_model
from scene.tabletop.generate import write_capture
from tests.blob_run import blob_run
from utils.version import VERSION

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def blobs(tmp_path, ring_cameras):
    return blob_run(tmp_path / "run", ring_cameras)


def python(installed, cwd, *arguments):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    return subprocess.run([sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)


def feature3dgs(installed, cwd, *arguments):
    return python(installed, cwd, "-m", "feature3dgs", *arguments)


def test_the_wheel_is_one_package_with_configs_and_kernel_sources(installed):
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["feature3dgs"]
    data = [*ROOT.glob("configs/**/*.yaml"), *ROOT.glob("rasterizer/csrc/**/*.*"), *ROOT.glob("[!.]*/*/csrc/**/*.*")]
    assert all((installed / "feature3dgs" / path.relative_to(ROOT)).is_file() for path in data)


def test_the_wheel_and_the_changelog_have_the_one_version(installed):
    assert (installed / f"feature3dgs-{VERSION}.dist-info").is_dir()
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[1] == VERSION


def test_the_command_renders_beside_another_projects_utils_and_scene(installed, tmp_path, random_model):
    for name in ("utils", "scene", "configs", "rasterizer", "scripts"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('this module belongs to another project')")
    save_model(tmp_path / "outputs/blob/1", 1, random_model(), None, None)
    result = feature3dgs(installed, tmp_path, "render", "frames=2", "downscale=20")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "outputs/blob/1/renders/orbit/video.mp4").stat().st_size > 0


def test_the_command_lists_its_subcommands(installed, tmp_path):
    assert re.search(r"render +Render a trained run", feature3dgs(installed, tmp_path).stdout)
    wrong = feature3dgs(installed, tmp_path, "trian")
    assert wrong.returncode == 1 and "train, render" in wrong.stderr


def test_every_command_explains_itself_and_refuses_a_wrong_key_without_torch(installed, tmp_path):
    script = """
import contextlib, io, json, sys
from feature3dgs.__main__ import main

def run(*arguments):
    sys.argv, said, status = ["feature3dgs", *arguments], io.StringIO(), 0
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return status, said.getvalue()

print(json.dumps({name: [*run(name, "--help"), *run(name, "no_such_key=1")] for name in sys.argv[1:]}))
heavy = {"torch", "numpy", "cv2", "PIL", "transformers"} & set(sys.modules)
assert not heavy, f"{heavy} came with a command's keys; import what does the work inside its main"
"""
    result = python(installed, tmp_path, "-c", script, *command_files())
    assert result.returncode == 0, result.stderr
    for name, (help_status, help_text, status, error) in json.loads(result.stdout).items():
        assert help_status == 0 and "Keys, given as key=value" in help_text and not help_text.startswith("Keys"), name
        assert status == 1 and re.fullmatch(r"error: .*no_such_key.*\n", error), name


def test_the_interface_answers_in_a_process_with_its_own_utils_and_scene(installed, tmp_path, blobs):
    for name in ("utils", "scene"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'robot'")
    script = """
import pickle, sys
import scene, utils
import feature3dgs

assert "torch" not in sys.modules
trained = feature3dgs.load("run", device="cpu")
match = pickle.loads(pickle.dumps(trained.query("teapot")))
assert trained.heat_map(match, "0.png").max() > 0.9 and trained.render("0.png").rgb.max() > 0.5
assert sys.modules["scene"].OWNER == sys.modules["utils"].OWNER == "robot"
assert not {"rasterizer", "runs", "semantics"} & set(sys.modules)
print(match.center.tolist())
"""
    result = python(installed, tmp_path, "-c", script)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == pytest.approx([0, -0.6, 0], abs=0.03)


def test_a_plug_in_has_one_import_name_in_the_wheel_too(installed, tmp_path):
    write_capture(tmp_path / "capture", views=3, width=32, height=24)
    shutil.copy(ROOT / "examples/redness.py", tmp_path)
    script = """
import feature3dgs, redness
from feature3dgs.rasterizer import rasterize

feature3dgs.train("capture", output="run", iterations=2, teacher="none", device="cpu", terms=[redness.Redness()])
assert feature3dgs.rasterize is rasterize
"""
    result = python(installed, tmp_path, "-c", script)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/point_cloud/iteration_2/additions.safetensors").is_file()


def test_the_interface_gives_tensors(blobs, device):
    scene = load(blobs.folder, device=device)
    camera, teapot = scene.cameras["0.png"], scene.query("teapot")
    assert teapot.rows.nonzero()[:, 0].tolist() == list(range(150))
    assert (teapot.box[0] < teapot.center).all() and (teapot.center < teapot.box[1]).all()
    assert torch.allclose(scene.positions[teapot.rows].mean(dim=0), teapot.center, atol=0.01)
    assert (scene.features(teapot.rows) @ scene.embed("teapot")).min() > 0.9

    y, x = divmod(int(scene.heat_map(teapot, camera).argmax()), camera.width)
    assert torch.equal(scene.click(camera, x, y).rows, teapot.rows)
    view = scene.render(camera, features=True)
    assert view.features.shape == (64, 25, 33) and view.features[:, y, x] @ scene.embed("teapot") > 0.9
    assert scene.render("0").features is None and torch.equal(scene.render("0").rgb, view.rgb)

    absent = scene.query("giraffe")
    assert (absent.matched, absent.center, absent.box) == (False, None, None)
    with pytest.raises(UserError, match="no view 'kitchen'"):
        scene.render("kitchen")


def test_the_interface_decodes_features_and_says_when_there_are_none(tmp_path, random_model, ring_cameras):
    save_model(tmp_path / "narrow", 1, random_model(stored=5, decoded=9), None, None)
    save_model(tmp_path / "plain", 1, random_model(stored=0), None, None)
    camera = ring_cameras()[0]
    assert load(tmp_path / "narrow").render(camera, features=True).features.shape == (9, 25, 33)
    with pytest.raises(UserError, match="no features"):
        load(tmp_path / "plain").render(camera, features=True)


def test_a_driver_too_old_for_the_compiler_is_told_what_to_install(tmp_path, monkeypatch):
    for name, release in (("home", "13.0"), ("path", "12.4")):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "bin/nvcc").write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V0'\n")
        (tmp_path / name / "bin/nvcc").chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "path/bin"))
    monkeypatch.setattr(toolchain, "driver_version", lambda: (12, 6))
    assert toolchain.find_nvcc() == tmp_path / "path/bin/nvcc"
    monkeypatch.setattr(toolchain, "driver_version", lambda: (9, 2))
    with pytest.raises(BuildError, match=r"needs a CUDA 13 driver.*install the CUDA 9\.2 toolkit"):
        toolchain.find_nvcc()


def test_import_linter_watches_every_folder():
    listed = re.search(r"root_packages = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    assert set(re.findall(r"\w+", listed)) == {marker.parent.name for marker in ROOT.glob("*/__init__.py")}
