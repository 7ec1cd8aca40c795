"""The controls that edit the selection."""

from collections.abc import Callable
from functools import partial

from apps.editing.motion import Motion
from apps.editing.operations import Edited
from apps.viewer.controls.handle import MoveHandle
from apps.viewer.controls.page import Page, set_value
from apps.viewer.motions import beside
from rasterizer import Camera
from utils.listed import counted


class EditControls:
    def __init__(self, page: Page) -> None:
        self._page, gui = page, page.gui
        with gui.add_folder("Edit"):
            self._undo, self._redo = page.button("Undo", self._undo_edit), page.button("Redo", self._redo_edit)
            hide = page.button("Hide", partial(self._cut, "Hiding", "Hid", "delete"))
            isolate = page.button("Isolate", partial(self._cut, "Isolating", "Isolated", "extract"))
            self._has_handle = gui.add_checkbox("Move and turn", False)
            self._has_handle.on_update(page.later(self._explain_handle))
            duplicate = page.button("Duplicate", self._duplicate, lambda event: (page.camera_of(event.client),))
            color = gui.add_rgb("Colour", (40, 90, 230))
            recolor = page.button("Recolour", self._recolor, lambda _: color.value)
            self._name = gui.add_text("Call it", "", hint="What the selection is, such as printer")
            self._corrections = (
                page.button("Name thing", self._give_name, lambda _: (self._name.value,), "Several become one thing"),
                page.button("Dismiss thing", self._dismiss, hint="It leaves the list, and its Gaussians stay"),
            )
            with gui.add_folder("Scale, crop and options", expand_by_default=False):
                factor = gui.add_number("Factor", 1.25, min=0.01, max=100.0, step=0.05)
                scale = page.button("Scale", self._scale, lambda _: (factor.value,))
                hint = "Keep all that is in a box about the selection"
                crop = page.button("Crop", partial(self._cut, "Cropping to", "Kept", "crop"), hint=hint)
                self._fill = gui.add_checkbox("Fill", True, hint="Invent the surface that hiding or moving uncovers")
                self._clean = gui.add_checkbox("Clean cuts", True, hint="Follow the outline, and take the floaters too")
                for checkbox in (self._fill, self._clean):
                    checkbox.on_update(page.later(lambda: None))
        self._need_selection = hide, isolate, duplicate, recolor, scale, crop, *self._corrections
        self.handle = MoveHandle(page, self._move)
        gui.add_command("Undo", hotkey="Z", modifier="cmd/ctrl").on_trigger(page.later(self._undo_edit))
        gui.add_command("Redo", hotkey="Z", modifier="cmd/ctrl+shift").on_trigger(page.later(self._redo_edit))

    def refresh(self) -> None:
        workspace = self._page.workspace
        workspace.fill, workspace.clean = self._fill.value, self._clean.value
        for control in self._need_selection:
            control.disabled = workspace.selector.selected is None
        for each in (self._name, *self._corrections):
            each.visible = workspace.run.model.objects is not None
        self._undo.disabled, self._redo.disabled = not workspace.history.done, not workspace.history.undone
        self.handle.refresh(self._has_handle.value)

    def _cut(self, doing: str, did: str, operation: str) -> None:
        self._edit(doing, did, partial(self._page.workspace.edit, operation))

    def _recolor(self, red: int, green: int, blue: int) -> None:
        color = red / 255, green / 255, blue / 255
        self._edit("Recolouring", "Recoloured", partial(self._page.workspace.edit, "recolor", color=color))

    def _give_name(self, name: str) -> None:
        self._page.say("\n".join(self._page.workspace.edit("name", name=name).notes))

    def _dismiss(self) -> None:
        self._page.say("\n".join(self._page.workspace.edit("dismiss").notes))

    def _move(self, motion: Motion) -> None:
        self._edit("Moving", "Moved", partial(self._page.workspace.move, motion))

    def _scale(self, factor: float) -> None:
        self._edit("Scaling", "Scaled", partial(self._page.workspace.move, Motion(scale=factor)))

    def _duplicate(self, camera: Camera) -> None:
        workspace = self._page.workspace
        self._edit("Copying", "Copied", partial(workspace.duplicate, beside(workspace.box, camera)))
        set_value(self._has_handle, True)

    def _edit(self, doing: str, did: str, edit: Callable[[], Edited]) -> None:
        self._page.say(f"{doing} {self._page.workspace.selected.name} ...")
        edited = edit()
        self._page.say("\n".join([f"{did} {counted(edited.count, 'Gaussian')}.", *edited.notes]))

    def _explain_handle(self) -> None:
        if self._has_handle.value:
            first = "Select something. " * (self._page.workspace.selector.selected is None)
            self._page.say(f"{first}Drag the handle: an arrow or a square moves the selection, and an arc turns it.")

    def _undo_edit(self) -> None:
        self._page.workspace.undo()
        self._page.say(f"Undone. Selected: {self._page.workspace.selected.name}")

    def _redo_edit(self) -> None:
        self._page.workspace.redo()
        self._page.say(f"Redone: {self._page.workspace.run.config['edits'][-1]}")
