"""What all controls share: the workspace, the queue of requests, and the words over the picture."""

import html
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import viser

from apps.viewer.questions import TAKE_AWAY, shortened
from apps.viewer.requests import Requests
from apps.viewer.screen import FULL_PX
from apps.viewer.sight import view_of
from apps.viewer.stage import Pose, Stage
from apps.viewer.workspace import Workspace
from rasterizer import Camera
from utils.listed import counted

MOVING_HINT = "Drag to orbit, right-drag to pan, scroll to zoom, W A S D to fly."
WALKING_HINT = "Drag to look around, scroll or W A S D to walk."
_LONGEST_LINE = 400  # characters
_STYLE = (  # at a phone's width, viser's panel is at the bottom
    "#f3dgs-words { position: fixed; left: 0.75rem; bottom: 0.75rem; max-width: calc(100vw - 23rem); min-width: 12rem; "
    "max-height: 30vh; overflow-y: auto; box-sizing: border-box; padding: 0.5em 0.8em; border-radius: 0.4em; "
    "background: #000c; color: #fff; font-size: 0.875rem; overflow-wrap: anywhere; white-space: pre-line } "
    "@media (max-width: 36em) { #f3dgs-words { inset: 0.5rem 0.5rem auto; max-width: none; max-height: 20vh } }"
)
# viser has no call for a tab's title, for leaving the page, or for words outside its panel, which a phone folds away.
# But a handler in its HTML runs.
_SCRIPT = (
    '<img hidden src="" data-title="{title}" data-warn="{warn}" data-words="{words}" onerror="'
    "document.title = this.dataset.title; "
    "window.onbeforeunload = this.dataset.warn ? event => event.preventDefault() : null; "
    "document.getElementById('f3dgs-words')?.remove(); "
    "document.body.insertAdjacentHTML('beforeend', this.dataset.words)\">"
)


class Page:
    """One for all browsers, so that they share a selection and its edits, and a lost connection loses nothing."""

    def __init__(self, server: viser.ViserServer, stage: Stage, workspace: Workspace, requests: Requests) -> None:
        self.gui, self.scene, self.stage, self.later = server.gui, server.scene, stage, requests.later
        self.server, self._requests, self.workspace, self.is_live = server, requests, workspace, False
        self._script = self.gui.add_html("")
        self._said = ""

    def button(
        self,
        label: str,
        action: Callable[..., object],
        read: Callable[[Any], tuple[Any, ...]] = lambda _: (),
        hint: str | None = None,
    ) -> viser.GuiButtonHandle:
        handle = self.gui.add_button(label, hint=hint)
        handle.on_click(self.later(action, read))
        return handle

    def camera_of(self, client: viser.ClientHandle) -> Camera:
        return self.stage.camera(pose_of(client), FULL_PX)

    def turn_to_answer(self) -> None:
        """In the browser that asked, if the last question's answer is out of its view."""
        client, asked = self._requests.client, self.workspace.selector.asked
        if asked is None or asked.how == TAKE_AWAY:
            return
        if view := view_of(asked.answer, self.camera_of(client), self.stage):
            place_camera(client, *map(self.stage.in_browser, view))

    def say(self, text: str) -> None:
        self._said = text
        self.refresh()

    def say_goodbye(self, title: str, text: str) -> None:
        """In a dialog, since the rest of the page greys out when the server closes."""
        with self.gui.add_modal(title):
            self.gui.add_html(f'<p style="padding: 0 0.75em; overflow-wrap: anywhere">{html.escape(text)}</p>')

    def refresh(self) -> None:
        """The words lie over the picture, so that their length moves no button."""
        unsaved, name = self.workspace.history.unsaved, self.workspace.run.folder.resolve().name
        warning = f"{counted(unsaved, 'unsaved edit')}. Press Save as run to keep the scene as it is now."
        said = "\n".join(shortened(line, _LONGEST_LINE) for line in self._said.splitlines())
        hint = MOVING_HINT if self.stage.walkway is None else WALKING_HINT
        words = (
            f'<div id="f3dgs-words"><style>{_STYLE}</style><div role="status">{html.escape(said)}</div>'
            f'<div style="color: #ffb454">{warning * bool(unsaved)}</div><div style="color: #aaa">{hint}</div></div>'
        )
        title = html.escape(f"{'* ' * bool(unsaved)}{name} - feature3dgs")
        self._script.content = _SCRIPT.format(title=title, warn=unsaved or "", words=html.escape(words))


def place_camera(client: viser.ClientHandle, position: np.ndarray, look_at: np.ndarray) -> None:
    with client.atomic():
        client.camera.position, client.camera.look_at = position, look_at


def pose_of(client: viser.ClientHandle) -> Pose:
    camera = client.camera
    return Pose(tuple(camera.wxyz), tuple(camera.position), camera.fov, camera.image_width, camera.image_height)


def set_value(control: Any, value: object) -> None:
    """mypy misses viser's setter."""
    control.value = value


def send_file(client: viser.ClientHandle, name: str, write: Callable[[Path], object]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write(file := Path(scratch) / f"download{Path(name).suffix}")
        client.send_file_download(name, file.read_bytes(), save_immediately=True)
