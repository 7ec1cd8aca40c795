"""The viewer during training."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
import viser

from runs.run import Run
from viewer.server import open_server
from viewer.session import Session

REFRESH_SECONDS = 1.0  # between two looks at the changing model
TIME_SHARE = 0.25  # of training time, at most, for pictures that no control asked for


class LiveViewer:
    """Called by the training loop after each step."""

    def __init__(self, server: viser.ViserServer) -> None:
        self._server = server
        self._session: Session | None = None
        self._is_paused = False
        self._serve_at = self._refresh_at = 0.0
        with server.gui.add_folder("Training"):
            self._step = server.gui.add_markdown("Waiting for the first step.")
            self._bar = server.gui.add_progress_bar(0)
            self._pause = server.gui.add_button("Pause", disabled=True)

    def __call__(self, steps: int, run_now: Callable[[], Run], should_stop: Callable[[], bool]) -> None:
        began = time.perf_counter()
        if self._session is None:
            self._session = self._start(run_now())
        session = self._session
        if not session.is_watched:
            self._let_go(session)
            return
        if began < self._serve_at and not session.has_requests:
            return
        if began >= self._refresh_at:
            self._show(session, run_now(), steps)
        session.serve()
        if self._is_paused:
            self._show(session, run_now(), steps)
            # With the last browser gone, nobody could resume it.
            while self._is_paused and session.is_watched and not should_stop():
                session.serve()
                session.wait()
            self._is_paused, began = False, time.perf_counter()
            self._show(session, run_now(), steps)
        self._serve_at = began + (time.perf_counter() - began) / TIME_SHARE

    def _start(self, run: Run) -> Session:
        session = Session(self._server, run)
        self._pause.on_click(session.later(self._toggle))
        self._pause.disabled = False
        return session

    def _let_go(self, session: Session) -> None:
        """Training replaces its tensors as it densifies, and the old ones would be kept alive here."""
        run = session.panel.workspace.run
        if len(run.model):
            session.show(replace(run, model=run.model.select(torch.arange(0))), is_live=True)
            self._refresh_at = 0.0

    def _toggle(self, _: object) -> None:
        self._is_paused = not self._is_paused

    def _show(self, session: Session, run: Run, steps: int) -> None:
        session.show(run, is_live=not self._is_paused)
        self._step.content = f"Step {run.iteration:,} of {steps:,}, {len(run.model):,} Gaussians"
        self._bar.value = 100 * run.iteration / steps  # type: ignore[misc]  # mypy misses viser's setter
        self._pause.label = "Resume" if self._is_paused else "Pause"
        self._refresh_at = time.perf_counter() + REFRESH_SECONDS


@contextmanager
def live_viewer(host: str, port: int) -> Iterator[LiveViewer]:
    with open_server(host, port) as server:
        yield LiveViewer(server)
