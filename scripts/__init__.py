"""One thin command per file."""

from pathlib import Path


def command_files() -> dict[str, Path]:
    """train.py, render.py and the scripts, by command name."""
    folder = Path(__file__).resolve().parent
    files = [folder.parent / "train.py", folder.parent / "render.py", *sorted(folder.glob("[a-z]*.py"))]
    return {file.stem: file for file in files}
