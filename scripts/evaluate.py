"""Score runs against their photos, their teacher and labels.

python scripts/evaluate.py run=DIR
python scripts/evaluate.py run=DIR labels=DIR2 photos=false
python scripts/evaluate.py run=DIR labels=room_0/Sequence_1 classes=info_semantic.json
python scripts/evaluate.py 'runs=outputs/lerf/*' protocol=selection
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from configs.command import run_command
from configs.run_schema import RunChoice
from evaluation.settings import EvaluateSettings
from teachers.settings import TeacherChoice
from utils.user_error import UserError

_RESULT_KEYS = ("iteration", "miou", "psnr", "notes", "pairs")


@dataclass
class EvaluateConfig(EvaluateSettings, RunChoice):
    runs: list[str] = field(default_factory=list)  # several runs, or patterns such as outputs/*, for one table
    output: str | None = None  # a folder for evaluation.json; by default each run's
    teacher: TeacherChoice = field(default_factory=TeacherChoice)
    device: str = "auto"  # auto, cuda, cuda:K or cpu

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.runs and self.run is not None:
            raise UserError(f"both run and runs are given; add '{self.run}' to runs.")


def main(config: EvaluateConfig) -> None:
    from evaluation.describe import describe
    from evaluation.report import evaluate
    from runs.open import open_run
    from teachers.custom import chosen_teacher, with_teacher
    from utils.pick_device import pick_device

    if config.runs:
        _score_several(config)
        return
    run = open_run(config.run, pick_device(config.device), config.iteration)
    run = replace(run, teacher=with_teacher(run.teacher, chosen_teacher(config.teacher)))
    print(run.summary())
    write = _writer(config.output or run.folder, run.folder)
    result = evaluate(run, config)
    print(describe(result))
    print(f"Wrote {write(result)}")


def _score_several(config: EvaluateConfig) -> None:
    """A run that fails does not stop the others."""
    from evaluation.report import EVALUATION_FILE, evaluate
    from evaluation.several_runs import find_runs, summarise, table
    from runs.open import open_run
    from teachers.custom import chosen_teacher, is_taught_by, with_teacher
    from utils.pick_device import pick_device

    folders, device, teacher = find_runs(config.runs), pick_device(config.device), chosen_teacher(config.teacher)
    write_all = _writer(config.output) if config.output else None
    results: list[dict[str, Any]] = []
    for folder in folders:
        try:
            run = open_run(folder, device, config.iteration)
            if teacher is not None and is_taught_by(run.teacher, teacher):
                run = replace(run, teacher=with_teacher(run.teacher, teacher))
            print(run.summary())
            write = None if write_all else _writer(run.folder, run.folder)
            result = evaluate(run, config) | {"run": str(folder)}
            if write:
                write(result)
        except UserError as error:
            print(f"error: {folder}: {error}", file=sys.stderr)
            result = {"run": str(folder), "error": str(error)}
        results.append(result)
    summary = summarise(results)
    print("", table(summary), *dict.fromkeys(note for result in results for note in result.get("notes", [])), sep="\n")
    print(f"Wrote {write_all(summary)}" if write_all else f"Each scored run holds its {EVALUATION_FILE}")
    if failed := sum("error" in result for result in results):
        raise UserError(f"{failed} of the {len(results)} runs could not be scored, and the means leave them out.")


def _writer(folder: str | Path, run: Path | None = None) -> Callable[[dict[str, Any]], Path]:
    """Refuses now, before the work, if another's file is in the way."""
    from evaluation.report import EVALUATION_FILE
    from runs.unrecorded import json_result
    from semantics.files import write_json
    from utils.result_folder import ResultFolder

    file = Path(folder).expanduser() / EVALUATION_FILE
    place = json_result(file, run / file.name, _RESULT_KEYS) if run else ResultFolder(file.parent, file.name)
    place.check([file.name])

    def write(content: dict[str, Any]) -> Path:
        with place.writing() as stage:
            write_json(stage / file.name, content)
        return file

    return write


if __name__ == "__main__":
    run_command("evaluate", EvaluateConfig, main)
