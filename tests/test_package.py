import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from runs.save import save_model

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def feature3dgs(installed, cwd, *arguments):
    command = [sys.executable, "-m", "feature3dgs", *arguments]
    environment = os.environ | {"PYTHONPATH": str(installed)}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_wheel_is_one_package_with_configs_and_kernel_sources(installed):
    assert [path.name for path in installed.iterdir() if path.suffix != ".dist-info"] == ["feature3dgs"]
    data = [*ROOT.glob("configs/**/*.yaml"), *ROOT.glob("rasterizer/csrc/**/*.*")]
    assert all((installed / "feature3dgs" / path.relative_to(ROOT)).is_file() for path in data)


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


def test_import_linter_watches_every_folder():
    listed = re.search(r"root_packages = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    assert set(re.findall(r"\w+", listed)) == {marker.parent.name for marker in ROOT.glob("*/__init__.py")}
