"""One process at a time in a run folder."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from runs.run import MODELS_FOLDER
from training.checkpoints import CHECKPOINTS_FOLDER
from utils.user_error import UserError

LOCK_FILE = ".lock"
_HALF_WRITTEN = (".partial-*", f"{CHECKPOINTS_FOLDER}/.partial-*", f"{MODELS_FOLDER}/*/.partial-*")


@contextmanager
def run_lock(folder: Path) -> Iterator[None]:
    """The system drops the lock with the process, however that ends."""
    path = folder / LOCK_FILE
    try:
        file = path.open("ab")
    except OSError as error:
        raise UserError(f"cannot write in '{folder}': {error.strerror}. Choose another with output=DIR.") from error
    with file:
        if not _acquire(file, path):
            raise UserError(f"output '{folder}' is in use by another process. Wait for it, or choose another folder.")
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def remove_half_written(folder: Path) -> None:
    """What a killed process left behind. Call it with the lock held."""
    for pattern in _HALF_WRITTEN:
        for path in filter(Path.is_file, folder.glob(pattern)):
            path.unlink()


def _acquire(file: BinaryIO, path: Path) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), path.stat())  # false if its last holder just removed it
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError as error:
        print(f"warning: '{path}' cannot be locked ({error.strerror}); start no second run there", file=sys.stderr)
        return True
