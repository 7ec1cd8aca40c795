"""The controls that select by a phrase, a click, a box or a file."""

from typing import Any

import viser

from apps.viewer.controls.box import BoxControls
from apps.viewer.controls.objects import ObjectControls
from apps.viewer.controls.page import Page, set_value
from apps.viewer.questions import (
    ADD,
    REPLACE,
    SIGNS,
    TAKE_AWAY,
    NamedQuestion,
    click_question,
    file_question,
    shortened,
)
from apps.viewer.words import report
from rasterizer import Camera
from semantics.field import THRESHOLD
from teachers.phrases import has_text_space

_CLICK_KEYS = {None: None, "shift": ADD, "cmd/ctrl": TAKE_AWAY, "alt": TAKE_AWAY}


class SelectControls:
    def __init__(self, page: Page) -> None:
        self._page, gui = page, page.gui
        with gui.add_folder("Select"):
            with gui.add_form(None) as form:
                self._phrase = gui.add_text("Phrase", "", hint="Press Enter. Also #12, or vase + flowers")
            form.on_submit(page.later(self._find, self._read_phrase))
            self._how = gui.add_dropdown(
                "Next choice", [REPLACE, *SIGNS], hint="What a phrase, click, box or file does to the selection"
            )
            self._threshold = gui.add_slider("Threshold", 0.05, 0.95, 0.01, THRESHOLD, hint="Lower selects more")
            self._threshold.on_update(
                page.later(self._set_threshold, lambda event: (event.target.value,), is_stream=True)
            )
            self._objects = ObjectControls(page, lambda: self._how.value, self._present)
            with gui.add_folder("Box or file", expand_by_default=False):
                self._box = BoxControls(page, self._select)
                self._upload = gui.add_upload_button("Open selection.npy", mime_type=".npy")
                self._upload.on_upload(page.later(self._open, lambda event: (event.target.value,)))
            self._clear = page.button("Clear", self._select_nothing)
        for key in _CLICK_KEYS:
            page.scene.on_click(modifier=key)(page.later(self._click, self._read_click))  # type: ignore[arg-type]

    @property
    def hint(self) -> str:
        run, is_live = self._page.workspace.run, self._page.is_live
        if run.model.features is None:
            return "This model has no features yet." if is_live else "This model has no features: select with a box."
        if is_live:
            return "Pause to select and edit."
        how = "Type a phrase, or click" if self._can_type else "Click"
        return f"{how} on a thing. Shift-click adds, and Ctrl-click takes away."

    def refresh(self) -> None:
        selector = self._page.workspace.selector
        self._phrase.disabled = not (self._can_ask and self._can_type)
        self._threshold.disabled = selector.asked is None or not selector.asked.question.has_threshold
        self._how.disabled = self._upload.disabled = self._page.is_live
        self._clear.disabled = selector.selected is None and not selector.instances
        self._objects.refresh()
        self._box.refresh()

    @property
    def _can_ask(self) -> bool:
        return not self._page.is_live and self._page.workspace.run.model.features is not None

    @property
    def _can_type(self) -> bool:
        """Things have ids and may have names, which need no text encoder."""
        run = self._page.workspace.run
        return has_text_space(run.teacher) or run.model.objects is not None

    def _read_phrase(self, event: viser.GuiEvent[Any]) -> tuple[str, str, Camera | None]:
        return self._phrase.value.strip(), self._how.value, event.client and self._page.camera_of(event.client)

    def _find(self, phrase: str, how: str, view: Camera | None) -> None:
        workspace = self._page.workspace
        if not phrase and how == REPLACE:
            self._select_nothing()
        if phrase and self._can_ask:
            self._page.say(f"Looking for {shortened(phrase)} ...")
            self._present(is_removed=not workspace.find(phrase, how, view))

    def _read_click(self, event: viser.SceneClickEvent) -> tuple[Camera, int, int, str]:
        camera, (across, down) = self._page.camera_of(event.client), event.screen_pos
        x, y = min(int(across * camera.width), camera.width - 1), min(int(down * camera.height), camera.height - 1)
        return camera, x, y, _CLICK_KEYS[event.modifier] or self._how.value

    def _click(self, camera: Camera, x: int, y: int, how: str) -> None:
        if not self._can_ask:
            return
        selector = self._page.workspace.selector
        if how == REPLACE:
            selector.clear()
            set_value(self._phrase, "")
        if not self._objects.click_picks:
            self._page.say("Looking for what resembles that ...")
            selector.select(click_question(camera, x, y), how)
        elif not selector.pick(camera, x, y, how):
            self._page.say("Nothing is there.")
            return
        self._report()

    def _open(self, upload: viser.UploadedFile) -> None:
        self._select(file_question(self._page.workspace.selector.index, upload.name, upload.content))
        self._page.turn_to_answer()

    def _select(self, question: NamedQuestion) -> None:
        self._page.workspace.selector.select(question, self._how.value)
        self._report()

    def _set_threshold(self, threshold: float) -> None:
        self._page.workspace.selector.set_threshold(threshold)
        self._report()

    def _select_nothing(self) -> None:
        self._page.workspace.selector.clear()
        self._page.say(f"Nothing is selected. {self.hint}")

    def _present(self, *, is_removed: bool = False) -> None:
        self._report(is_removed=is_removed)
        self._page.turn_to_answer()

    def _report(self, *, is_removed: bool = False) -> None:
        self._page.say(report(self._page.workspace.selector, is_removed=is_removed))
