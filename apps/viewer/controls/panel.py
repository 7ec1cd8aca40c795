"""All the controls, in their order."""

from pathlib import Path

from apps.viewer.controls.camera import CameraControls
from apps.viewer.controls.edit import EditControls
from apps.viewer.controls.page import Page
from apps.viewer.controls.path import PathControls
from apps.viewer.controls.save import SaveControls
from apps.viewer.controls.select import SelectControls
from apps.viewer.pictures import FEATURES, MODES


class Panel:
    def __init__(self, page: Page, source: str, saved_runs: Path) -> None:
        self._page, self._hint = page, ""
        self.mode = page.gui.add_dropdown("Show", list(MODES))
        self.mode.on_update(page.later(lambda: None))
        self.camera = CameraControls(page)
        self._select, self._edit = SelectControls(page), EditControls(page)
        self.save = SaveControls(page, saved_runs)
        self._path = PathControls(page, source, self.save.saved_run)
        self.refresh()

    def refresh(self) -> None:
        """Bring the controls and what is shown up to date with the workspace."""
        page = self._page
        modes = tuple(mode for mode in MODES if page.workspace.run.model.features is not None or mode != FEATURES)
        if self.mode.options != modes:
            self.mode.options = modes
        if self._select.hint != self._hint:
            self._hint = self._select.hint
            page.say(self._hint)
        for part in (self._edit, self.save, self._path, page):
            part.refresh()
        page.workspace.show(self._edit.handle.preview)
        self._select.refresh()  # last, since an edited model's objects are listed anew
