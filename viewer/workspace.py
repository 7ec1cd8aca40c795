"""A run with its selection and its edits. Nothing here changes the run's files."""

import os
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path

from torch import Tensor

from editing import operations
from editing.edit_steps import save_edited
from editing.motion import Motion, box_of, up_of
from editing.operations import Color, Edited
from gaussian_model.model import GaussianModel
from gaussian_model.transform import moved
from runs.run import OUTPUTS_FOLDER, Run
from semantics.field import THRESHOLD
from semantics.objects.boxes import Box
from utils.user_error import UserError
from viewer.history import Change, History, Step
from viewer.motions import followed_by
from viewer.questions import REPLACE
from viewer.selector import Selected, Selector
from viewer.shown import Shown

SAVED_RUNS = OUTPUTS_FOLDER / "edited"


@dataclass(frozen=True)
class _Placing:
    """A move or a copy, which further moves of the same thing amend: only its first place is cut and filled."""

    box: Box  # where the thing was
    motion: Motion
    is_copy: bool
    fill: bool
    name: str

    def __call__(self, run: Run, rows: Tensor) -> Edited:
        if self.is_copy:
            return operations.duplicate(run, rows, self.motion, text=f"duplicate {self.name}")
        return operations.move(run, rows, self.motion, fill=self.fill, text=f"move {self.name}")


class Workspace:
    """Its edits are the edit command's, and act on the selection."""

    def __init__(self, run: Run, threshold: float = THRESHOLD) -> None:
        self.history, self.selector = History(run), Selector(run, threshold)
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

    def find(self, phrase: str, how: str = REPLACE) -> bool:
        """False if it matches nothing now, but did before the edits."""
        if self.selector.find(phrase, how) or not self.history.done:
            return True
        return not Selector(self.history.opened, self.selector.threshold).find(phrase)

    def selected_model(self) -> GaussianModel:
        """What `isolate` would leave."""
        rows = self.selected.rows
        return self.run.model if rows.all() else operations.extract(self.run, rows).run.model

    def hide(self, *, fill: bool = True) -> Edited:
        return self._edit(partial(operations.delete, fill=fill, text=f"delete {self.selected.name}"))

    def isolate(self) -> Edited:
        return self._edit(partial(operations.extract, text=f"extract {self.selected.name}"))

    def crop(self) -> Edited:
        return self._edit(partial(operations.crop, text=f"crop to {self.selected.name}"))

    def recolor(self, color: Color) -> Edited:
        return self._edit(partial(operations.recolor, color=color, text=f"recolor {self.selected.name}"))

    def duplicate(self, motion: Motion) -> Edited:
        return self._edit(_Placing(self.box, motion, True, False, self.selected.name))

    def move(self, motion: Motion, *, fill: bool = True) -> Edited:
        """It also turns and scales."""
        last = self.history.last
        if last and isinstance(last.change, _Placing) and last.rows_after.equal(self.selected.rows.cpu()):
            whole = followed_by(last.change.motion, last.change.box, motion, self.box)
            return self._edit(replace(last.change, motion=whole, fill=fill), amends=True)
        return self._edit(_Placing(self.box, motion, False, fill, self.selected.name))

    def undo(self) -> Step:
        if not self.history.done:
            raise UserError("there is nothing to undo.")
        step = self.history.undo()
        self._select_anew(step.name, step.rows_before)
        return step

    def redo(self) -> Step:
        if not self.history.undone:
            raise UserError("there is nothing to redo.")
        step = self.history.redo()
        self._select_anew(step.name, step.rows_after)
        return step

    def save(self, folder: Path) -> Path:
        """As a run of its own. If `folder` is taken, a number is added to its name."""
        folders = chain([folder], (folder.with_name(f"{folder.name}_{number}") for number in count(2)))
        folder = save_edited(self.run, str(next(each for each in folders if not os.path.lexists(each))))
        if self.history.last is not None:
            self.history.last.saved_in = folder
        return folder

    def _edit(self, change: Change, *, amends: bool = False) -> Edited:
        name = self.selected.name
        edited = self.history.apply(change, name, self.selected.rows, amends=amends)
        self._select_anew(name, edited.rows)
        return edited

    def _select_anew(self, name: str, rows: Tensor) -> None:
        self.selector = Selector(self.run, self.selector.threshold, self.selector.phrase)
        self.selector.take(Selected(name, rows.to(self.run.model.means.device)))
