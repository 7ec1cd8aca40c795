"""A command made for these tests.

python demo.py path=DIR
"""

import json
import logging
import os
import re
import subprocess
import sys
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import yaml
from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.plugins import Plugins

import feature3dgs
from apps.rendering.settings import RenderSettings
from feature3dgs.cli import hydra_app
from feature3dgs.cli.command import run_command
from feature3dgs.cli.keywords import settings_of
from feature3dgs.cli.overrides import parse_override, prepare_override
from feature3dgs.cli.schema_keys import schema_keys
from rasterizer import BuildError
from utils.cache_folder import cache_folder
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
    terms: list[Any] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "configs/size").mkdir(parents=True)
    for name, iterations in (("small", 7), ("large", 70)):
        (tmp_path / f"configs/size/{name}.yaml").write_text(f"# @package _global_\niterations: {iterations}\n")
    (tmp_path / "cwd").mkdir()
    monkeypatch.setattr(hydra_app, "CONFIG_FOLDER", tmp_path / "configs")
    monkeypatch.chdir(tmp_path / "cwd")

    def run(*arguments, work=None, report=None, name="demo"):
        jobs = []
        (tmp_path / f"configs/{name}.yaml").write_text(f"defaults: [{name}_schema, _self_, size: small]")

        def main(config):
            if config.iterations == 13:
                raise UserError("iterations is 13; choose a luckier number.")
            jobs.append(config)
            return work and work(config)

        monkeypatch.setattr(sys, "argv", ["demo.py", *arguments])
        run_command(name, Demo, main, report)
        return jobs

    return run


@pytest.fixture
def error_line(run, capsys):
    """Runs a command that must fail, and returns the one line that it prints."""

    def error_line(*arguments, **options):
        with pytest.raises(SystemExit) as stop:
            run(*arguments, **options)
        assert stop.value.code == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("error: ") and len(line) < 500
        return line

    return error_line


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
        ("names=[]", []),
        ("names=[café,'red bike']", ["café", "red bike"]),
        ("""names=['茶壶, 大', "kid's toy",'12" pan' , 🚲]""", ["茶壶, 大", "kid's toy", '12" pan', "🚲"]),
        ("names=['kid's toy','kid\\'s mug']", ["kid's toy", "kid's mug"]),
        ("names=[007,1e3,null,'a],[b']", ["007", "1e3", "null", "a],[b"]),
        ("names=[“red bike”,rug]", ["red bike", "rug"]),
    ],
)
def test_text_can_be_a_phrase_or_a_list(run, typed, meant):
    assert getattr(run(typed)[0], typed.partition("=")[0]) == meant


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "a ${x} b", "5 ${", r"C:\${x}"])
def test_free_text_stays_text(run, text):
    keys = f"inner.path={text}", f"text='{text}'", f"names=[{text},b]", f"options.prompt='{text}'", f"output={text}"
    expected = Demo(Inner(text), text, text=text, names=[text, "b"], options={"prompt": text})
    assert run(*keys) == [expected]
    assert run("-m", *keys, "iterations=7,8")[0] == replace(expected, output=f"{text}/0_iterations=7")
    assert [job.text for job in run("-m", f"text={text},b")] == [text, "b"]
    assert settings_of(Demo, {"inner.path": text, "names": text}) == Demo(Inner(text), names=[text])


def test_text_inside_an_object_stays_text(run):
    (job,) = run("terms=[{a: at ${oc.env:HOME}, b: ['${x}']}]", "text=???")
    assert job.terms == [{"a": "at ${oc.env:HOME}", "b": ["${x}"]}] and job.text.strip() == "???"


TERM = {"_target_": "my_module.FewerFloaters", "weight": 0.1}


@pytest.mark.parametrize(
    ("typed", "key", "meant"),
    [
        (["terms=[{_target_: my_module.FewerFloaters, weight: 0.1}]"], "terms", [TERM]),
        (["+terms=[{_target_: my_module.FewerFloaters, weight: 0.1}]"], "terms", [TERM]),
        (["terms=[{_target_: my_module.FewerFloaters}]", "terms.0.weight=0.1"], "terms", [TERM]),
        (["terms=[{words: [thé vert, 'a, é', 2]}]"], "terms", [{"words": ["thé vert", "a, é", 2]}]),
        (["options={_target_: my_module.FewerFloaters, weight: 0.1}"], "options", TERM),
        (["options._target_=my_module.FewerFloaters", "+options.weight=0.1"], "options", TERM),
        (["text={_target_: my_module.FewerFloaters, weight: 0.1}"], "text", TERM),
        (["text=[{_target_: my_module.FewerFloaters, weight: 0.1}]"], "text", [TERM]),
        (["text._target_=my_module.FewerFloaters", "text.weight=0.1"], "text", TERM),
    ],
)
def test_objects_arrive_as_plain_dictionaries(run, typed, key, meant):
    assert json.loads(json.dumps(getattr(run(*typed)[0], key))) == meant


def test_lists_and_entries_of_objects_can_be_swept(run):
    reported = []
    jobs = run("-m", "names=[thé,'a b'],[rug]", "options.weight=1,2", work=id, report=reported.extend)
    assert [(job.names, job.options["weight"]) for job in jobs[::3]] == [(["thé", "a b"], 1), (["rug"], 2)]
    assert [chosen["options.weight"] for chosen, _ in reported] == ["1", "2", "1", "2"]


def test_a_sweep_reports_what_each_job_returned(run):
    reported = []
    with pytest.raises(SystemExit):
        run("-m", "iterations=12,13,14", work=lambda job: {job.iterations}, report=reported.extend)
    assert reported == [({"iterations": "12"}, {12}), ({"iterations": "13"}, None), ({"iterations": "14"}, {14})]


def test_hydras_flags_print_the_config_and_add_a_folder(run, tmp_path, capsys, caplog, monkeypatch):
    caplog.set_level(logging.WARNING)  # --info prints through the root logger; this and the next line put it back
    monkeypatch.setattr(logging.root, "handlers", [])
    (tmp_path / "mine/size").mkdir(parents=True)
    (tmp_path / "mine/size/huge.yaml").write_text("# @package _global_\ninner: {downscale: '${iterations}'}\n")
    assert run("--config-dir", "../mine", "size=huge", "--cfg", "job", "--resolve", "-p", "inner") == []
    assert "downscale: 7" in capsys.readouterr().out
    assert run("--info", "defaults") == []
    assert "size/small" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="0"):
        run("--hydra-help")
    assert "--config-name" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="0"):
        run("--version")
    assert capsys.readouterr().out == f"feature3dgs {feature3dgs.__version__}\n"


def test_a_config_in_the_added_folder_can_build_on_the_commands(run, tmp_path):
    (tmp_path / "my files").mkdir()
    (tmp_path / "my files/mine.yaml").write_text("defaults: [demo, _self_]\noutput: here")
    assert run("-cd", "../my files", "-cn", "mine", "size=large") == [Demo(output="here", iterations=70)]


def test_sweep_jobs_get_their_own_output(run):
    jobs = run("output=my runs (1)", "-m", "iterations=1,2", "inner.path=a b,写真")
    assert [(job.iterations, job.inner.path) for job in jobs] == [(1, "a b"), (1, "写真"), (2, "a b"), (2, "写真")]
    assert len({job.output for job in jobs}) == 4
    assert jobs[0].output == "my runs (1)/0_iterations=1_inner.path=a_b"
    assert [job.output for job in run("-m", "output=a,b")] == ["a", "b"]


def test_without_an_output_no_job_replaces_the_result_of_another(run):
    outputs = [job.output for _ in range(2) for job in run("-m", "iterations=1,2")]
    assert len(set(outputs)) == 4 and re.fullmatch(r"outputs/sweeps/demo/[^/]+/1_iterations=2", outputs[1])
    assert [job.output for job in run("-m", "iterations=1,2", name="edit")] == [None, None]


def test_the_file_of_each_export_keeps_its_suffix(run):
    jobs = run("-m", "iterations=1,2", "output=a/scene.spz", name="export")
    assert [job.output for job in jobs] == ["a/0_iterations=1_scene.spz", "a/1_iterations=2_scene.spz"]
    assert run("-m", "text=a.npy,b.npy", "output=a", name="export")[0].output == "a/0_text=a_npy"


class Cluster(BasicLauncher):
    def launch(self, *arguments, **options):
        Path(self.config.hydra.sweep.dir, "job.log").write_text("why it failed")
        return super().launch(*arguments, **options)


def test_a_launchers_logs_are_kept(run, monkeypatch, capsys):
    target = "hydra_plugins.cluster.Cluster"
    monkeypatch.setitem(Plugins.instance().class_name_to_class, target, Cluster)
    assert len(run("-m", "iterations=1,2", f"hydra.launcher._target_={target}")) == 2
    (log,) = Path().glob("outputs/sweeps/demo/*/logs/job.log")
    assert str(log.parent) in capsys.readouterr().out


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
        (["--fast"], "--fast"),
        (["--config-dir", "nowhere"], "not a folder"),
        (["terms=" + "[" * 5000 + "]" * 5000], "nested"),
        (["iterations=" + "{a:" * 500], "nested"),
        (["text=" + "${" * 500 + "a" + "}" * 500], "nested"),
    ],
)
def test_a_mistake_ends_in_one_line(error_line, arguments, words):
    assert words in error_line(*arguments)


@pytest.mark.parametrize(
    ("value", "words"),
    [("[" * 1000 + "]" * 1000, "nested"), ("[" * 150 + "]" * 150, "nested"), ("[a", "odd.yaml")],
    ids=["for-yaml", "for-omegaconf", "unclosed"],
)
def test_unreadable_yaml_ends_in_one_line(error_line, tmp_path, value, words):
    (tmp_path / "configs/size/odd.yaml").write_text(f"# @package _global_\nterms: {value}\n")
    assert words in error_line("size=odd")


def fail(error):
    raise error


def fill_the_disk():
    with Path("/dev/full").open("wb", buffering=0) as file:
        file.write(b"x")


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda: Path("~Desktop/x").expanduser(), "'~Desktop/x' names the home folder of a user 'Desktop'"),
        (lambda: (cache_folder() / "targets").mkdir(parents=True), "FEATURE3DGS_CACHE"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), "out of memory (asked for"),
        (lambda: np.empty(2**60, np.uint8), "out of memory"),
        (lambda: fail(torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")), "the GPU is"),
        (lambda: fail(BuildError("ninja was not found.")), "ninja"),
        (fill_the_disk, "No space left"),
        (lambda: np.zeros(10**5).tofile("/dev/full"), "Make room"),
        (lambda: yaml.safe_load("[" * 1000), "nested"),
        (lambda: json.loads("[" * 10**6), "nested"),
    ],
)
def test_a_failure_of_the_machine_ends_in_one_line(error_line, monkeypatch, work, words):
    monkeypatch.setenv("FEATURE3DGS_CACHE", __file__)
    assert words in error_line(work=lambda _: work())


def test_a_mistyped_home_is_named_while_the_keys_are_read(error_line):
    assert "'~/Desktop/x'" in error_line("--config-dir", "~Desktop/x")


def test_a_full_disk_in_a_background_thread_is_said_once(run, error_line, capsys):
    def write_in_a_thread(_):
        thread = threading.Thread(target=fill_the_disk)
        thread.start()
        thread.join()

    run(work=write_in_a_thread)
    assert re.fullmatch(r"warning: .*No space left.*\n", capsys.readouterr().err)
    assert "No space left" in error_line(work=lambda job: write_in_a_thread(job) or fill_the_disk())


def run_away(config):
    return json.dumps({}, indent=1) + run_away(config)


@pytest.mark.parametrize(
    ("work", "kind"),
    [
        (lambda _: {}["key"], KeyError),
        (lambda _: torch.zeros(2) @ torch.zeros(3), RuntimeError),
        (lambda _: os.close(-1), OSError),
        (run_away, RecursionError),
    ],
)
def test_a_mistake_in_the_code_keeps_its_traceback(run, work, kind):
    with pytest.raises(kind):
        run(work=work)


def test_help_lists_groups_and_commented_keys(run, capsys):
    assert run("--help", "size=large") == []
    text = " ".join(capsys.readouterr().out.split())
    assert "python demo.py path=DIR" in text
    assert "size=large|small" in text
    assert "inner.path=null where the photos are inner.downscale=1.0 How much smaller to train. output" in text
    assert "iterations=70" in text


def test_a_yaml_file_can_ask_for_a_sweep(run, tmp_path):
    sweep = "# @package _global_\nhydra:\n  mode: MULTIRUN\n  sweeper:\n    params:\n      iterations: 1,2\n"
    (tmp_path / "configs/size/both.yaml").write_text(sweep)
    jobs = run("size=both", "output=a")
    assert [(job.iterations, job.output) for job in jobs] == [(1, "a/0_iterations=1"), (2, "a/1_iterations=2")]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_into_a_closed_pipe_ends_quietly(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "feature3dgs", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_job_whose_reader_has_left_ends_quietly(run, capsys, monkeypatch, tmp_path):
    def work(_):
        raise BrokenPipeError

    with (tmp_path / "output").open("w") as output, pytest.raises(SystemExit) as stop:
        monkeypatch.setattr(sys, "stdout", output)
        run(work=work)
    assert (stop.value.code, capsys.readouterr().err) == (141, "")


@pytest.mark.parametrize(("typed", "meant"), [("640x480", [640, 480]), ("0,-1,.5", [0, -1, 0.5]), ("(1, 2)", [1, 2])])
def test_numbers_need_no_brackets(typed, meant):
    override = prepare_override(f"up={typed}", schema_keys(RenderSettings), [], multirun=False)
    assert parse_override(override).value() == meant
