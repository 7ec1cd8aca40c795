"""Which saved model the keys `run` and `iteration` name. It imports no PyTorch, so reading can begin before that."""

import re
from pathlib import Path

from runs.run import MODELS_FOLDER, OUTPUTS_FOLDER, PLY_FILE, iteration_folder
from utils.user_error import UserError

_SAVED_MODELS = f"{MODELS_FOLDER}/iteration_*/{PLY_FILE}"


def newest_run() -> Path:
    """The run under outputs/ that saved a model last."""
    saves = [ply for depth in (1, 2, 3) for ply in OUTPUTS_FOLDER.glob("*/" * depth + _SAVED_MODELS)]
    if not saves:
        raise UserError(f"there is no trained run under '{OUTPUTS_FOLDER.resolve()}'. Train one, or give run=DIR.")
    return max(saves, key=lambda ply: (ply.stat().st_mtime_ns, ply)).parents[2]


def find_model(folder: Path | str | None, wanted: int | None) -> tuple[Path, int | None, Path]:
    """The run folder, the iteration (None for a PLY outside any run) and the PLY."""
    path = newest_run() if folder is None else Path(folder).expanduser()
    if not path.exists():
        raise UserError(f"run '{path}' does not exist. Give the folder that training wrote, or a PLY file.")
    ply = path if path.is_file() else path / PLY_FILE
    if ply.is_file():
        saved_at = _iteration_of(ply.absolute())
        if wanted not in (None, saved_at):
            raise UserError(f"iteration is {wanted}, but '{path}' is one saved model. Give the run's own folder.")
        return (ply.parent, None, ply) if saved_at is None else (ply.absolute().parents[2], saved_at, ply)
    saved = sorted(number for number in map(_iteration_of, path.glob(_SAVED_MODELS)) if number is not None)
    if not saved:
        inner = max(path.glob(f"*/{_SAVED_MODELS}"), default=None)
        hint = f"Did you mean '{inner.parents[2]}'?" if inner else "Give the folder of a finished run, or a PLY file."
        raise UserError(f"run '{path}' has no {_SAVED_MODELS}. {hint}")
    if wanted is not None and wanted not in saved:
        raise UserError(f"iteration is {wanted}, but '{path}' has saved only {', '.join(map(str, saved))}.")
    iteration = saved[-1] if wanted is None else wanted
    return path, iteration, iteration_folder(path, iteration) / PLY_FILE


def _iteration_of(ply: Path) -> int | None:
    found = re.search(rf"(?:^|/){MODELS_FOLDER}/iteration_(0|[1-9][0-9]*)/[^/]+$", ply.as_posix())
    return int(found[1]) if found else None
