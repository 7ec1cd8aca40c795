"""Score runs against their photos, their teacher and labels.

python scripts/evaluate.py run=DIR
python scripts/evaluate.py run=DIR labels=DIR2 photos=false
python scripts/evaluate.py run=DIR labels=room_0/Sequence_1 classes=info_semantic.json
python scripts/evaluate.py run=DIR labels=scans/scene0000_00
python scripts/evaluate.py 'runs=outputs/lerf/*' protocol=selection
python scripts/evaluate.py -m run=DIR threshold=0.5,0.7,0.85
"""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from apps.evaluation.settings import EvaluateSettings
from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command
from teachers.settings import TeacherChoice
from utils.user_error import UserError


@dataclass
class EvaluateConfig(EvaluateSettings, RunChoice):
    runs: list[str] = field(default_factory=list)  # several runs, or patterns such as outputs/*, for one table
    output: str | None = None  # a folder for evaluation.json; by default each run's
    teacher: TeacherChoice = field(default_factory=TeacherChoice)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.runs and self.run is not None:
            raise UserError(f"both run and runs are given; add '{self.run}' to runs.")


def main(config: EvaluateConfig) -> dict[str, Any]:
    """The scores for a sweep's table, with their folder as `output`."""
    from apps.evaluation.describe import describe
    from apps.evaluation.report import EVALUATION_FILE, evaluate
    from feature3dgs.cli.chosen_run import open_chosen_run
    from runs.save import json_writer

    if config.runs:
        return _score_several(config) | {"output": config.output or "."}
    run = open_chosen_run(config, config.teacher)
    write = json_writer(Path(config.output or run.folder, EVALUATION_FILE))
    result = evaluate(run, config)
    print(describe(result))
    print(f"Wrote {write(result)}")
    return result | {"output": config.output or str(run.folder)}


def _score_several(config: EvaluateConfig) -> dict[str, Any]:
    """Returns the means. A run that fails does not stop the others."""
    from apps.evaluation.report import EVALUATION_FILE, evaluate
    from apps.evaluation.several_runs import find_runs, summarise, table
    from runs.open import open_run
    from runs.save import json_writer
    from teachers.custom import chosen_teacher, is_taught_by, with_teacher
    from utils.pick_device import pick_device

    folders, device, teacher = find_runs(config.runs), pick_device(config.device), chosen_teacher(config.teacher)
    write_all = json_writer(Path(config.output, EVALUATION_FILE)) if config.output else None
    results: list[dict[str, Any]] = []
    for folder in folders:
        try:
            run = open_run(folder, device, config.iteration, config.run_axes)
            if teacher is not None and is_taught_by(run.teacher, teacher):
                run = replace(run, teacher=with_teacher(run.teacher, teacher))
            print(run.summary())
            write = None if write_all else json_writer(run.folder / EVALUATION_FILE)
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
    return dict(summary["mean"])


def report(jobs: list[tuple[dict[str, str], Any]]) -> None:
    from apps.evaluation.several_runs import report_sweep

    report_sweep(jobs)


if __name__ == "__main__":
    run_command("evaluate", EvaluateConfig, main, report)
