"""A run with its selection and its edits. Nothing here changes the run's files."""

import os
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from apps.editing.edit_steps import save_edited
from apps.editing.motion import Motion, box_of
from apps.editing.operations import Edited
from apps.editing.step_words import EditStep
from apps.viewer.history import Change, History
from apps.viewer.motions import followed_by
from apps.viewer.pictures import Shown
from apps.viewer.questions import REPLACE
from apps.viewer.selected import Selected
from apps.viewer.selector import Selector
from gaussian_model.model import GaussianModel
from gaussian_model.transform import moved
from rasterizer import Camera
from runs.run import OUTPUTS_FOLDER, Run
from semantics.field import THRESHOLD
from semantics.objects.boxes import Box
from semantics.up_direction import up_of
from utils.user_error import UserError

SAVED_RUNS = OUTPUTS_FOLDER / "edited"


class Workspace:
    """Its edits are the edit command's, and act on the selection."""

    def __init__(self, run: Run, threshold: float = THRESHOLD) -> None:
        self.history, self.selector = History(run), Selector(run, threshold)
        self.fill = self.clean = True  # the edit command's keys
        self.shown = Shown(run.model, run.palette)
        self._shown_for: Selected | None = None
        self._box: tuple[Selected, Box] | None = None

    @property
    def run(self) -> Run:
        return self.history.run

    @property
    def selected(self) -> Selected:
        if self.selector.selected is None:
            raise UserError("nothing is selected; type a phrase or click on an object first.")
        return self.selector.selected

    @property
    def box(self) -> Box:
        """About the selection."""
        if self._box is None or self._box[0] is not self.selected:
            self._box = self.selected, box_of(self.run.model, self.selected.rows, up_of(self.run))
        return self._box[1]

    def show(self, motion: Motion | None = None) -> None:
        """Bring `shown` up to date. With a motion it is a preview, in which nothing is cut or filled."""
        model, selected = self.run.model, self.selector.selected
        if motion is not None:
            model = moved(model, self.selected.rows, motion.matrix(self.box))
        if model is not self.shown.model or selected is not self._shown_for:
            rows = None if selected is None or selected.rows.all() else selected.rows
            self.shown, self._shown_for = Shown(model, self.run.palette, rows), selected

    def find(self, phrase: str, how: str = REPLACE, view: Camera | None = None) -> bool:
        """False if it matches nothing now, but did before the edits."""
        if self.selector.find(phrase, how, view) or not self.history.done:
            return True
        return not Selector(self.history.opened, self.selector.threshold).find(phrase, view=view)

    def selected_model(self) -> GaussianModel:
        """What extracting it would leave."""
        extract = self._change("extract")
        return (self.run if self.selected.rows.all() else extract(self.run, self.selected).run).model

    def edit(self, operation: str, **keys: Any) -> Edited:
        """One that leaves the selection where it is. `keys` are an EditStep's."""
        return self._apply(self._change(operation, **keys))

    def duplicate(self, motion: Motion) -> Edited:
        return self._apply(self._change("duplicate", self.box, motion=motion))

    def move(self, motion: Motion) -> Edited:
        """It also rotates and scales."""
        last = self.history.last
        if last and (change := last.change).box and last.after.rows.equal(self.selected.rows.cpu()):
            whole = followed_by(change.step.motion, change.box, motion, self.box)
            return self._apply(replace(change, step=replace(change.step, motion=whole)), amends=True)
        return self._apply(self._change("move", self.box, motion=motion))

    def undo(self) -> None:
        if not self.history.done:
            raise UserError("there is nothing to undo.")
        self._select_anew(self.history.undo().before)

    def redo(self) -> None:
        if not self.history.undone:
            raise UserError("there is nothing to redo.")
        self._select_anew(self.history.redo().after)

    def save(self, folder: Path) -> Path:
        """As a run of its own. If `folder` is taken, a number is added to its name."""
        folders = chain([folder], (folder.with_name(f"{folder.name}_{number}") for number in count(2)))
        folder = save_edited(self.run, str(next(each for each in folders if not os.path.lexists(each))))
        if self.history.last is not None:
            self.history.last.saved_in = folder
        return folder

    def _change(self, operation: str, box: Box | None = None, **keys: Any) -> Change:
        verb, name = "crop to" if operation == "crop" else operation, self.selected.name
        step = EditStep(operation, name, fill=self.fill, **keys)
        return Change(step, f"{verb} {name}{f' as {step.name}' * bool(step.name)}", self.clean, box)

    def _apply(self, change: Change, *, amends: bool = False) -> Edited:
        edited = self.history.apply(change, self.selected, amends=amends)
        self._select_anew(self.history.done[-1].after)
        return edited

    def _select_anew(self, selected: Selected) -> None:
        self.selector = Selector(self.run, self.selector.threshold, self.selector.phrase)
        self.selector.take(selected.to(self.run.model.means.device))
