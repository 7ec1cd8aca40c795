"""The one way in which a command puts its result on disk. docs/file-formats.md states the rule.

    result = ResultFolder(folder, "render", inputs=[keyframes])
    result.check(["video.mp4"])       # optional: refuse before the work, and not only after it
    with result.writing() as stage:   # an empty folder, whose files move into `folder` if the block succeeds
        ...

A hidden record of names and checksums tells the next command which files it may replace.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from utils.atomic_write import write_bytes
from utils.checksums import checksums
from utils.file_lock import file_lock
from utils.user_error import UserError

STAGE_PREFIX = ".partial-"
_RECORD_VERSION = 1
_WAY_OUT = "Move it away, or choose another output."


@dataclass(frozen=True)
class ResultFolder:
    """Files are named by their paths within `folder`, with forward slashes."""

    folder: Path
    name: str  # of the command or its one file. Results of different names can share a folder.
    inputs: Sequence[Path] = ()  # the files that the command reads, which an earlier result might include
    keeps: Callable[[str], bool] = lambda file: False  # which earlier files stay, though the new result lacks them
    is_replaceable: bool = True  # if not, no record is left and no file is ever replaced

    def check(self, files: Iterable[str]) -> None:
        """Refuse unless `files` can be written."""
        with self._explained():
            self._earlier_files(list(files))

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder. What the block leaves there takes the place of the whole earlier result."""
        with self._explained(), self._claimed():
            stage = self._scratch / "new"
            stage.mkdir()
            yield stage
            self._publish(stage)

    @property
    def _record(self) -> Path:
        return self.folder / f".written-{self.name}"

    @property
    def _scratch(self) -> Path:
        return self.folder / f"{STAGE_PREFIX}{self.name}"

    def _earlier_files(self, new: Sequence[str]) -> dict[str, str]:
        """The earlier result's unchanged files, with their checksums. Refuses if anything else is in `new`'s way."""
        recorded = self._read_record()
        present = checksums(self.folder, [file for file in recorded if _is_plain_file(self.folder / file)])
        earlier = {file: checksum for file, checksum in present.items() if recorded[file] == checksum}
        for path in (self.folder / file for file in {*new, *(file for file in earlier if not self.keeps(file))}):
            if path.exists() and any(given.exists() and given.samefile(path) for given in self.inputs):
                raise UserError(f"'{path}' is an input of this command, and would be replaced. Choose another output.")
        for file in new:
            if file not in earlier and os.path.lexists(self.folder / file):
                why = "was changed after it was written" if file in recorded else "is not known to be this command's"
                raise UserError(f"'{self.folder / file}' already exists and {why}, so it is not replaced. {_WAY_OUT}")
        for path in {self.folder / parent for file in new for parent in Path(file).parents}:
            if os.path.lexists(path) and not path.is_dir():
                raise UserError(f"cannot write in '{path}': it is not a folder. {_WAY_OUT}")
        return earlier

    def _read_record(self) -> dict[str, str]:
        """Each file's checksum."""
        if not (self.is_replaceable and os.path.lexists(self._record)):
            return {}
        try:
            record = json.loads(self._record.read_bytes())
            if record["format_version"] != _RECORD_VERSION:
                raise ValueError("another version")
            files = {file: str(checksum) for file, checksum in record["files"].items()}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(f"'{self._record}' is not a list of files that this version wrote. {_WAY_OUT}") from error
        return {file: files[file] for file in files if not Path(file).anchor and ".." not in Path(file).parts}

    def _publish(self, stage: Path) -> None:
        """The old files leave, the record changes, the new files arrive: at no time is a file there unrecorded."""
        new = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
        earlier = self._earlier_files(new)
        kept = {file: earlier[file] for file in sorted(earlier.keys() - set(new)) if self.keeps(file)}
        leaving = [self.folder / file for file in earlier if file not in kept]
        arriving = [(stage / file, self.folder / file) for file in new]
        if self.is_replaceable:
            files = kept | checksums(stage, new)
            record = json.dumps({"format_version": _RECORD_VERSION, "files": files}, indent=0) + "\n"
            write_bytes(self._scratch / "record", record.encode())
            leaving += filter(Path.exists, [self._record])
            arriving.insert(0, (self._scratch / "record", self._record))
        subfolders = {self.folder / parent for file in [*earlier, *new] for parent in Path(file).parents[:-1]}
        try:
            _move_all([(path, self._scratch / "old" / str(number)) for number, path in enumerate(leaving)] + arriving)
        finally:
            _remove_if_empty(subfolders)

    @contextmanager
    def _claimed(self) -> Iterator[None]:
        """The scratch folder, for this process alone, and cleared of what a killed one left."""
        missing = [folder for folder in self._scratch.parents if not folder.exists()]
        self._scratch.mkdir(parents=True, exist_ok=True)
        lock = ExitStack()
        try:
            lock.enter_context(file_lock(self._scratch / "lock", timeout=0))
        except Timeout:
            raise UserError(f"another process is writing in '{self.folder}'. Wait for it, or choose another.") from None
        try:
            self._clear_scratch()
            yield
        finally:
            self._clear_scratch()
            lock.close()
            shutil.rmtree(self._scratch, ignore_errors=True)
            _remove_if_empty(missing)

    def _clear_scratch(self) -> None:
        for part in ("new", "old"):
            shutil.rmtree(self._scratch / part, ignore_errors=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:  # name the file's place, not its stage's
            error.args = (str(error).replace(str(self._scratch / "new"), str(self.folder)),)
            raise
        except OSError as error:
            raise UserError(
                f"cannot write in '{self.folder}': {error.strerror or error}. "
                "Check its free space and permissions, or choose another output."
            ) from error


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """All of them, or after an error or Ctrl-C none."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)  # a copy, where a subfolder is a link to another disk
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                shutil.move(target, source)
            elif target.exists():
                target.unlink()
        raise


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):  # the innermost first
        with suppress(OSError):
            folder.rmdir()


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
