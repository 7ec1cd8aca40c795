import os
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from teachers.models.checkpoint import Checkpoint

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def in_a_copy_of_the_stored_files(request, tmp_path, monkeypatch):
    """With the release's cache of targets, this machine's compiled kernels, and no way to load a model."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "feature3dgs"
    kernels = Path(os.environ.get("FEATURE3DGS_CACHE") or usual).expanduser().absolute() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    folder = shutil.copytree(request.path.parent / "stored", tmp_path / "work")
    (folder / "cache/kernels").symlink_to(kernels)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(folder / "cache"))
    monkeypatch.setattr(Checkpoint, "open", lambda source, *_: pytest.fail(f"{source} was loaded"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "lpips", None)


@pytest.fixture
def python(monkeypatch, capsys):
    """Runs the rest of a `python ...` command line in this process, checks its status and returns what it printed."""

    def run(line, status=0):
        words = shlex.split(line)
        is_module = words[0] == "-m"
        monkeypatch.setattr(sys, "argv", words[is_module:])
        capsys.readouterr()
        code = 0
        try:
            if is_module:
                runpy.run_module(words[1], run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(str(ROOT / words[0]), run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.out

    return run
