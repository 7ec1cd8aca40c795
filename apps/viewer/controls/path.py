"""The controls that make a camera path."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import viser

from apps.viewer.controls.page import Page, send_file
from rasterizer import Camera
from runs.cameras_file import write_cameras
from runs.run import RunCamera
from utils.command_line import command_line
from utils.user_error import UserError

PATHS_FOLDER = "paths"
_FRAMES_PER_KEYFRAME = 60


class PathControls:
    def __init__(self, page: Page, source: str, saved_run: Callable[[], Path | None]) -> None:
        """`source` is the opened run as the user named it, and `saved_run` gives the one with the edits."""
        self._page, self._source, self._saved_run = page, source, saved_run
        self._keyframes: list[Camera] = []
        with page.gui.add_folder("Camera path"):
            page.button("Add keyframe", self._add, lambda event: (page.camera_of(event.client),))
            self._remove = page.button("Remove last keyframe", self._drop)
            self._save = page.button("Save path", self._write, lambda event: (event.client,))

    def refresh(self) -> None:
        self._remove.disabled = not self._keyframes
        self._save.disabled = len(self._keyframes) < 2

    def _add(self, camera: Camera) -> None:
        self._keyframes.append(camera)
        self._page.say(f"Keyframes: {len(self._keyframes)}")

    def _drop(self) -> None:
        del self._keyframes[-1:]
        self._page.say(f"Keyframes: {len(self._keyframes)}")

    def _write(self, client: viser.ClientHandle) -> None:
        edited = self._saved_run()
        folder = edited or self._page.workspace.run.folder
        cameras = [RunCamera(f"{index:05d}", camera, held_out=False) for index, camera in enumerate(self._keyframes)]
        files = (folder / PATHS_FOLDER / f"path_{number}.json" for number in count(1))
        file = next(file for file in files if not file.exists())
        outcome = "Saved, with the edits." if edited else "Saved."
        try:
            write_cameras(file, cameras)
        except UserError:
            file, outcome = Path(file.name), "The run's folder cannot be written to, so the path was downloaded."
            send_file(client, file.name, lambda path: write_cameras(path, cameras))
        frames = _FRAMES_PER_KEYFRAME * (len(cameras) - 1)
        command = command_line("render", run=edited or self._source, path=file, frames=frames)
        print(message := f"{outcome} Render it with: {command}", flush=True)
        self._page.say(message)
