"""The controls that keep the edited scene, or a part of it."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import viser

from apps.asking.files import folder_name
from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from apps.viewer.controls.page import Page, send_file
from gaussian_model.model import GaussianModel
from runs.model_stamp import write_stamped
from utils.command_line import command_line


class SaveControls:
    def __init__(self, page: Page, folder: Path) -> None:
        """Each saved run gets a folder of its own in `folder`."""
        self._page, self._folder, gui = page, folder, page.gui
        self._last_name = ""
        with gui.add_folder("Save"):
            self._name = gui.add_text("Name", "", hint=f"Of a new folder in {folder}. By default the time")
            self._save = page.button("Save as run", self._save_run, hint="With cameras, features and objects")
            self._need_selection = (
                page.button("Download selection", self._send_selection, lambda event: (event.client,)),
                page.button("Download selection.npy", self._send_rows, lambda event: (event.client,)),
            )
            page.button("Download scene", self._send_scene, lambda event: (event.client,))

    def refresh(self) -> None:
        workspace = self._page.workspace
        self._save.disabled = not workspace.history.done
        for control in self._need_selection:
            control.disabled = workspace.selector.selected is None

    def saved_run(self) -> Path | None:
        """The run that holds the edits, which is saved now if need be. None without edits."""
        return (self._saved_in or self._save_run()) if self._page.workspace.history.done else None

    @property
    def _saved_in(self) -> Path | None:
        last = self._page.workspace.history.last
        return last.saved_in if last and last.saved_in and last.saved_in.is_dir() else None

    def _save_run(self) -> Path:
        """The same edits are saved again only under another name."""
        self._page.say("Saving ...")
        name, folder = folder_name(self._name.value), self._saved_in
        if folder is None or name not in ("", self._last_name):
            folder = self._page.workspace.save(self._folder / (name or datetime.now().strftime("%Y-%m-%d_%H-%M-%S")))
        self._last_name = name
        message = f"Saved the edited scene. Open it with: {command_line('view', run=folder)}"
        self._page.say(message)
        print(message, flush=True)
        return folder

    def _send_selection(self, client: viser.ClientHandle) -> None:
        workspace = self._page.workspace
        self._send_ply(client, folder_name(workspace.selected.name), workspace.selected_model())

    def _send_rows(self, client: viser.ClientHandle) -> None:
        workspace = self._page.workspace
        send_file(
            client, "selection.npy", lambda path: write_stamped(path, workspace.selected.rows, workspace.run.model)
        )
        whose = "the scene as it is edited now" if workspace.history.done else "this run"
        self._page.say(f"selection.npy is for {whose}.")

    def _send_scene(self, client: viser.ClientHandle) -> None:
        self._send_ply(client, "scene", self._page.workspace.run.model)

    def _send_ply(self, client: viser.ClientHandle, stem: str, model: GaussianModel) -> None:
        run = replace(self._page.workspace.run, model=model)
        send_file(client, f"{stem}.ply", lambda path: export_run(run, ExportSettings(output=str(path))))
        self._page.say(f"{stem}.ply is for other viewers. It has no cameras, features or objects: a saved run has.")
