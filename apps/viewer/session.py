"""One viewer and its browsers.

The model is touched only during `serve`, so the viewer needs no lock and never sees half a training step.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import viser

from apps.viewer.controls.page import Page, pose_of
from apps.viewer.controls.panel import Panel
from apps.viewer.pictures import paint
from apps.viewer.reload import keep_view_on_reload
from apps.viewer.requests import Requests
from apps.viewer.screen import Screen
from apps.viewer.stage import Stage
from apps.viewer.workspace import SAVED_RUNS, Workspace
from runs.run import Run
from training.stop_signals import deferred_stop
from utils.listed import counted
from utils.user_error import UserError

_POLL_SECONDS = 0.1
_JPEG_QUALITY = 88


class Session:
    def __init__(
        self,
        server: viser.ViserServer,
        run: Run,
        up: Sequence[float] | None = None,
        source: str | None = None,
        saved_runs: Path = SAVED_RUNS,
    ) -> None:
        """`source` is the run as the user named it, for the commands that are suggested."""
        self._server, self._stage, self.requests = server, Stage(run, up), Requests()
        self._screens: dict[int, Screen] = {}
        self._painter = ThreadPoolExecutor(1)
        starts: list[Any] = [server.initial_camera, *(client.camera for client in server.get_clients().values())]
        for start in starts:
            start.position, start.look_at = self._stage.start_position, self._stage.start_look_at
            start.fov = self._stage.start_fov_y
        self.page = Page(server, self._stage, Workspace(run), self.requests)
        self._panel = Panel(self.page, source or str(run.folder), saved_runs)
        server.on_client_connect(self._greet)
        keep_view_on_reload(server)

    @property
    def is_watched(self) -> bool:
        return bool(self._server.get_clients())

    def show(self, run: Run, *, is_live: bool) -> None:
        """A live model's rows change with every step, so nothing in it can be selected."""
        self.page.workspace, self.page.is_live = Workspace(run, self.page.workspace.selector.threshold), is_live
        self._panel.refresh()

    def serve(self) -> None:
        """Do what the controls asked for, then send each browser the picture that it is due."""
        self.requests.arrived.clear()
        while self.requests:
            with self._drawing_meanwhile():
                self._attempt(self.requests.take())
                self._attempt(self._panel.refresh)
        self._draw_all()

    def wait(self) -> None:
        """Until there may be something to serve."""
        self.requests.arrived.wait(_POLL_SECONDS)

    def serve_until_stopped(self) -> None:
        """A signal ends it, once the edits are saved. Where they cannot be, the first Ctrl-C leaves it open."""
        for is_last_chance in (False, True):
            try:
                with deferred_stop() as stop:
                    while not stop.signal:
                        self.serve()
                        self.wait()
            except (KeyboardInterrupt, SystemExit) as ending:
                with deferred_stop():
                    is_safe = self.keep_edits()
                if is_safe or is_last_chance or isinstance(ending, SystemExit):
                    last = self.page.workspace.history.last
                    where = f" The edits are in {last.saved_in}." if last and last.saved_in else ""
                    self.page.say_goodbye("The viewer has closed", f"It was stopped in the terminal.{where}")
                    raise
                print("The viewer stays open, so that they are not lost. Ctrl-C again ends it.", file=sys.stderr)

    def keep_edits(self) -> bool:
        """Save any that are not saved. False if that fails."""
        if not (unsaved := self.page.workspace.history.unsaved):
            return True
        print(f"\nSaving {counted(unsaved, 'unsaved edit')} as a run ...", flush=True)
        if problem := self._attempt(self._panel.save.saved_run):
            print(f"error: the edits are not saved: {problem}", file=sys.stderr)
        return problem is None

    async def _greet(self, client: viser.ClientHandle) -> None:
        client.camera.on_update(lambda _: self.requests.arrived.set())
        self.requests.arrived.set()

    @contextmanager
    def _drawing_meanwhile(self) -> Iterator[None]:
        """So that the picture follows the camera during a slow question or edit."""
        is_done = threading.Event()

        def draw() -> None:
            while not is_done.wait(_POLL_SECONDS):
                self._draw_all(is_busy=True)

        drawing = self._painter.submit(draw)
        try:
            yield
        finally:
            is_done.set()
            drawing.result()

    def _draw_all(self, *, is_busy: bool = False) -> None:
        clients = self._server.get_clients()
        self._screens = {number: self._screens.get(number) or Screen() for number in clients}
        for client in clients.values():
            self._attempt(partial(self._draw, client, is_busy))

    def _draw(self, client: viser.ClientHandle, is_busy: bool) -> None:
        self._panel.camera.steer(client)
        screen, pose, began = self._screens[client.client_id], pose_of(client), time.perf_counter()
        shown, mode = self.page.workspace.shown, self._panel.mode.value
        longest_px = screen.due(pose, (shown.number, mode), began, is_busy=is_busy)
        if longest_px is None or not (pose.width and pose.height):
            return
        try:
            picture = paint(shown, mode, self._stage.camera(pose, longest_px))
            client.scene.set_background_image(picture, "jpeg", jpeg_quality=_JPEG_QUALITY)
        finally:  # a picture that fails is not tried again
            screen.drew(pose, (shown.number, mode), longest_px, began, time.perf_counter())

    @torch.no_grad()
    def _attempt(self, action: Callable[[], object]) -> str | None:
        """Whatever goes wrong is shown in the page and returned. It must not end a training run, or lose the edits."""
        try:
            action()
            return None
        except UserError as error:
            problem = str(error)
        except Exception as error:
            traceback.print_exc()
            problem = f"{type(error).__name__}: {error}"
        self.page.say(f"error: {problem}")
        return problem
