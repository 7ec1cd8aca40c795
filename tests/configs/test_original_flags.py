import sys

import pytest

from configs.command import run_command
from configs.original_flags import translate
from configs.render_schema import RenderConfig
from runs.run import RunCamera
from runs.save import save_description, save_model


@pytest.fixture
def command(monkeypatch):
    """Runs a command line, and returns the config of each job."""

    def run(name, schema, *arguments):
        jobs = []
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *arguments])
        run_command(name, schema, lambda config: jobs.append(config))
        return jobs

    return run


@pytest.fixture
def render(command, tmp_path, monkeypatch, random_model, ring_cameras):
    monkeypatch.chdir(tmp_path)
    for name, held_out in (("my run (1)", [2]), ("lr=0.1", [])):
        cameras = [RunCamera(f"{index}.jpg", camera, index in held_out) for index, camera in enumerate(ring_cameras())]
        save_description(tmp_path / name, {}, cameras)
        save_model(tmp_path / name, 7, random_model(), None, None)
    return lambda *arguments: command("render", RenderConfig, *arguments)


@pytest.mark.parametrize(
    ("flags", "paths"),
    [
        ("", [("train", None), ("test", None)]),
        ("--novel_view", [("train", None), ("test", None), ("interpolate", 200)]),
        ("--skip_train --skip_test --novel_view --num_views 9", [("interpolate", 9)]),
        ("--skip_train --skip_test --novel_view --multi_interpolate", [("interpolate", 12)]),
        ("--skip_train --video --novel_video", [("test", None), ("interpolate", 200), ("spiral", None)]),
        ("--skip_train --novel_view frames=5", [("test", None), ("interpolate", 5)]),
        ("--iter 7 path=orbit", [("orbit", None)]),
    ],
)
def test_render_writes_each_set_of_frames_that_the_original_would(render, flags, paths):
    jobs = render("-m", "my run (1)", *flags.split())
    assert [(job.path, job.frames) for job in jobs] == paths
    assert {job.run for job in jobs} == {"my run (1)"}


def test_a_model_trained_on_every_view_has_no_test_frames(render):
    assert [(job.run, job.path) for job in render("-m", "lr=0.1")] == [("lr=0.1", "train")]


def test_keys_mix_with_flags_and_the_translation_is_printed(render, capsys):
    jobs = render("device=cpu", "--model_path=my run (1)", "--iteration", "7", "-r", "2", "--quiet", "output=o")
    assert [job.output for job in jobs] == ["o/train", "o/test"]
    assert {(job.device, job.iteration) for job in jobs} == {("cpu", 7)}
    printed = capsys.readouterr().out
    assert "render.py run='my run (1)' iteration=7 path=test device=cpu output=o/test\n" in printed
    assert "--resolution has no meaning" in printed and "--quiet has no meaning" in printed


@pytest.mark.parametrize(
    "arguments",
    [["-m", "path=test,train"], ["path=test,train", "-m"], ["-m", "--cfg", "job"], ["-m", "hydra/launcher=basic"], []],
)
def test_hydras_own_flags_are_left_alone(arguments, capsys):
    assert translate("render", arguments) == [arguments]
    assert capsys.readouterr().out == ""


def test_the_originals_flags_can_be_swept(render):
    jobs = render("-m", "my run (1)", "--skip_train", "--multirun", "downscale=1,2")
    assert [(job.path, job.downscale) for job in jobs] == [("test", 1), ("test", 2)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-m", "lr=0.1", "--skip_train"], "Add --novel_view"),
        (["-m", "lr=0.1", "--novelview"], "no flag '--novelview'"),
        (["-m", "lr=0.1", "--iteration", "last"], "--iteration: invalid int value: 'last'"),
        (["-m", "lr=0.1", "devise=cpu"], "Did you mean 'device'"),
        (["-m", "nowhere"], "'nowhere' does not exist"),
    ],
)
def test_a_mistake_in_the_originals_flags_ends_in_one_line(render, capsys, arguments, words):
    with pytest.raises(SystemExit):
        render(*arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
