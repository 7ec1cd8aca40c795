"""A command made for these tests.

python demo.py path=DIR
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import pytest

from configs import command
from configs.command import run_command
from utils.user_error import UserError


@dataclass
class Inner:
    path: str | None = None  # where the photos are
    # How much smaller
    # to train.
    downscale: float = 1

    def __post_init__(self):
        if self.downscale < 1:
            raise UserError(f"inner.downscale is {self.downscale}; expected at least 1.")


@dataclass
class Demo:
    inner: Inner = field(default_factory=Inner)
    output: str | None = None
    iterations: int = 7
    text: Any = None
    names: list[str] = field(default_factory=list)


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "configs/size").mkdir(parents=True)
    (tmp_path / "configs/demo.yaml").write_text("defaults:\n  - demo_schema\n  - _self_\n  - size: small\n")
    for name, iterations in (("small", 7), ("large", 70)):
        (tmp_path / f"configs/size/{name}.yaml").write_text(f"# @package _global_\niterations: {iterations}\n")
    (tmp_path / "cwd").mkdir()
    monkeypatch.setattr(command, "CONFIG_FOLDER", tmp_path / "configs")
    monkeypatch.chdir(tmp_path / "cwd")

    def run(*arguments):
        jobs = []

        def main(config):
            if config.iterations == 13:
                raise UserError("iterations is 13; choose a luckier number.")
            jobs.append(config)

        monkeypatch.setattr(sys, "argv", ["demo.py", *arguments])
        run_command("demo", Demo, main)
        return jobs

    return run


def test_main_gets_a_plain_schema_and_nothing_is_written(run, tmp_path):
    assert run("size=large", "inner.downscale=2") == [Demo(Inner(downscale=2), iterations=70)]
    run("-m", "iterations=1,2")
    assert list((tmp_path / "cwd").iterdir()) == []


@pytest.mark.parametrize(
    "path",
    ["my scans/a, b (2)", "写真/café", "2024_01_05", "1e3", "true", "it's", "'tis", "[old] scan", "C:\\a\\", "a=b", ""],
)
def test_paths_arrive_as_typed(run, path):
    assert run(f"inner.path={path}")[0].inner.path == path


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("text=red bicycle, rusty", "red bicycle, rusty"),
        ('text=[rug,"red, bicycle"]', ["rug", "red, bicycle"]),
        ("text=[café, red bicycle, kid's toy,007]", ["café", "red bicycle", "kid's toy", "007"]),
        ('text=[café,"a, b"]', ["café", "a, b"]),
        ("text='a, b'", "a, b"),
        ("text=null", None),
        ("names=one thing", ["one thing"]),
        ("names='one'", ["one"]),
        ("names=[a,b]", ["a", "b"]),
    ],
)
def test_text_can_be_a_phrase_or_a_list(run, typed, meant):
    assert getattr(run(typed)[0], typed.partition("=")[0]) == meant


def test_sweep_jobs_get_their_own_output(run):
    jobs = run("output=my runs (1)", "-m", "iterations=1,2", "inner.path=a b,写真")
    assert [(job.iterations, job.inner.path) for job in jobs] == [(1, "a b"), (1, "写真"), (2, "a b"), (2, "写真")]
    assert len({job.output for job in jobs}) == 4
    assert jobs[0].output == "my runs (1)/0_iterations=1_inner.path=a_b"
    assert [job.output for job in run("-m", "output=a,b")] == ["a", "b"]


def test_an_existing_path_with_a_comma_is_not_swept(run, tmp_path):
    (tmp_path / "cwd/a,b").mkdir()
    assert [job.inner.path for job in run("-m", "inner.path=a,b", "iterations=1,2")] == ["a,b", "a,b"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["itertions=5"], "Did you mean 'iterations'"),
        (["downscale=2"], "Did you mean 'inner.downscale'"),
        (["+extra=1"], "no key 'extra'"),
        (["iterations=many"], "iterations: Value 'many'"),
        (["iterations=1,2"], "Add -m"),
        (["iterations=(("], "cannot read the value"),
        (["inner.downscale=0"], "inner.downscale is 0"),
        (["size=huge"], "large, small"),
        (["data/scene"], "key=value"),
        (["iterations=13"], "luckier"),
        (["-m", "iterations=13,14"], "luckier"),
    ],
)
def test_a_mistake_ends_in_one_line(run, capsys, arguments, words):
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    lines = capsys.readouterr().err.splitlines()
    assert stop.value.code == 1
    assert len(lines) == 1
    assert words in lines[0]


def test_help_lists_groups_and_commented_keys(run, capsys):
    assert run("--help", "size=large") == []
    text = " ".join(capsys.readouterr().out.split())
    assert "python demo.py path=DIR" in text
    assert "size=large|small" in text
    assert "inner.path=null where the photos are inner.downscale=1.0 How much smaller to train. output" in text
    assert "iterations=70" in text
