import asyncio
import signal
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from apps.viewer.controls.select import SelectControls
from apps.viewer.requests import Requests
from apps.viewer.server import open_server
from apps.viewer.session import Session
from runs.open import open_run


@pytest.fixture(scope="module")
def server():
    with open_server("127.0.0.1", 0) as server:
        yield server


def edited_session(server, run, saved_runs):
    session = Session(server, run, saved_runs=saved_runs)
    session.page.workspace.find("teapot")
    session.page.workspace.edit("recolor", color=(0, 0, 1))
    return session


def send(callback, value=None):
    """In a thread, since a browser test may have left a loop running in this one."""
    thread = threading.Thread(target=asyncio.run, args=[callback(SimpleNamespace(client="a browser", value=value))])
    thread.start()
    thread.join()


@pytest.mark.parametrize(("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_saves_unsaved_edits_once(server, blobs, tmp_path, capsys, number, ending):
    session = edited_session(server, blobs, tmp_path / "saved")
    session.wait = lambda: signal.raise_signal(number)
    for _ in range(2):
        with pytest.raises(ending):
            session.serve_until_stopped()
    (folder,) = (tmp_path / "saved").iterdir()
    assert open_run(folder, torch.device("cpu")).model.sh.equal(session.page.workspace.run.model.sh)
    assert f"run={folder}" in capsys.readouterr().out


def test_edits_that_cannot_be_saved_keep_the_viewer_open_until_a_second_ctrl_c(server, blobs, tmp_path, capsys):
    (tmp_path / "a file").touch()
    session, presses = edited_session(server, blobs, tmp_path / "a file"), []
    session.wait = lambda: presses.append(signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        session.serve_until_stopped()
    said = capsys.readouterr().err
    assert len(presses) == 2 and "the edits are not saved" in said and "stays open" in said and "Traceback" not in said


def test_things_can_be_typed_for_without_a_text_encoder(server, blobs, nested_blobs):
    for run, can_type in ((replace(blobs, model=replace(blobs.model, objects=None)), False), (nested_blobs, True)):
        controls = SelectControls(Session(server, replace(run, teacher={"name": "dinov2"})).page)
        controls.refresh()
        assert controls.hint.startswith("Type") == (not controls._phrase.disabled) == can_type


def test_pictures_are_drawn_while_a_request_runs(server, blobs):
    session, drew, saw = Session(server, blobs), threading.Event(), []
    session._draw_all = lambda is_busy=False: drew.set()
    send(session.requests.later(lambda: saw.append(drew.wait(60))))
    session.serve()
    assert saw == [True]


def test_a_request_keeps_the_values_of_its_moment_and_a_stream_only_its_last():
    requests, done = Requests(), []
    keyframe = requests.later(lambda value: done.append(("keyframe", value)), lambda event: (event.value,))
    slider = requests.later(lambda value: done.append(("slider", value)), lambda event: (event.value,), is_stream=True)
    for value, callback in enumerate([keyframe, keyframe, slider, slider, keyframe, slider]):
        send(callback, value)
    while requests:
        requests.take()()
    assert done == [("keyframe", 0), ("keyframe", 1), ("slider", 3), ("keyframe", 4), ("slider", 5)]
