"""The handle that drags and rotates the selection."""

from collections.abc import Callable

import numpy as np
import viser
from viser.transforms import SO3

from apps.editing.motion import Motion
from apps.viewer.controls.page import Page
from apps.viewer.motions import motion_of
from apps.viewer.selected import Selected

_HANDLE_PX = 90
_NO_ROTATION = np.array([1.0, 0.0, 0.0, 0.0])


def add_handle(page: Page, name: str) -> viser.TransformControlsHandle:
    return page.scene.add_transform_controls(
        name, _HANDLE_PX, line_width=4, fixed=True, depth_test=False, visible=False
    )


class MoveHandle:
    """While it is dragged, the picture is a preview. The edit is made on release."""

    def __init__(self, page: Page, move: Callable[[Motion], None]) -> None:
        self._page, self._move = page, move
        self._selected: Selected | None = None  # what it stands at
        self._start = np.zeros(3)
        self.preview: Motion | None = None
        self._handle = add_handle(page, "/selection")
        self._handle.on_update(page.later(self._drag, self._read, is_stream=True))

    def refresh(self, is_wanted: bool) -> None:
        workspace = self._page.workspace
        selected = workspace.selector.selected if is_wanted else None
        if selected is not self._selected:
            self._selected, self.preview = selected, None
            if selected is not None:
                self._start = self._page.stage.in_browser(workspace.box.center.numpy())
                self._handle.position, self._handle.wxyz = self._start, _NO_ROTATION
        self._handle.visible = selected is not None

    def _read(self, event: viser.TransformControlsEvent) -> tuple[Selected | None, Motion, bool]:
        to_capture = self._page.stage.to_capture
        translation = self._page.stage.unit * to_capture @ (self._handle.position - self._start)
        motion = motion_of(translation, to_capture @ SO3(self._handle.wxyz).normalize().as_matrix() @ to_capture.T)
        return self._selected, motion, event.phase == "end"

    def _drag(self, selected: Selected | None, motion: Motion, is_released: bool) -> None:
        if selected is None or selected is not self._selected:
            return
        self.preview = None if is_released else motion
        if is_released and (motion.degrees > 0.01 or np.linalg.norm(motion.translation) > 1e-4 * self._page.stage.unit):
            self._selected, self._handle.visible = None, False  # until it stands at the thing again
            self._move(motion)
