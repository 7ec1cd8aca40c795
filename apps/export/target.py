"""Where an export goes."""

import os
from collections.abc import Sequence
from pathlib import Path

from apps.export.settings import FOLDER_FORMATS, ExportSettings
from runs.run import Run
from utils.result_folder import ResultFolder
from utils.user_error import UserError


def file_result(settings: ExportSettings, file: Path, inputs: Sequence[Path]) -> ResultFolder:
    result = ResultFolder(file.parent, file.name, inputs, is_replaceable=not settings.output_suffix())
    result.check([file.name])
    return result


def export_target(run: Run, settings: ExportSettings, default_name: str) -> Path:
    output = Path(settings.output).expanduser() if settings.output else run.folder / "exports"
    if settings.format in FOLDER_FORMATS:
        return output if settings.output else output / settings.format
    if not settings.output_suffix():
        return output / default_name
    if os.path.lexists(output):
        raise UserError(f"output '{output}' already exists. Remove it, or choose another name.")
    return output
