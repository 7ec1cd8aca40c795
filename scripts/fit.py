"""Fit the weights by which things are found and phrases are answered to labelled runs, cross-validated by scene.

python scripts/fit.py 'runs=RUNS/*' labels=labels output=DIR             for those runs' teacher
python scripts/fit.py tables=labels/tables report_only=garden output=DIR   gives the shipped weights

A run answers by the weights once DIR/object_weights.json is copied into its folder.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from configs.run_schema import RunChoice
from feature3dgs.cli.command import run_command
from teachers.settings import TeacherChoice
from utils.user_error import UserError

if TYPE_CHECKING:
    from apps.evaluation.fitting.table import Table


@dataclass
class FitConfig:
    runs: list[str] = field(default_factory=list)  # runs with objects; or patterns such as outputs/*
    labels: str = "labels"  # a folder with one for each scene: its masks or boxes, and absent things in questions.yaml
    tables: str | None = None  # in place of runs: the folder of tables that an earlier fit wrote
    report_only: list[str] = field(default_factory=list)  # scenes that are scored, and never fitted to
    output: str = "outputs/fit"  # a folder for the weights and tables/
    teacher: TeacherChoice = field(default_factory=TeacherChoice)
    device: str = "auto"  # to make the tables on: auto, cuda, cuda:K or cpu

    def __post_init__(self) -> None:
        if bool(self.runs) == bool(self.tables):
            raise UserError("give one of runs=[DIR,DIR2] and tables=DIR.")


def main(config: FitConfig) -> None:
    from apps.evaluation.fitting.scenes import cross_validate, thing_weights
    from apps.evaluation.fitting.table import SUFFIX, read_tables
    from runs.save import write_text
    from semantics.objects.weights import WEIGHTS_FILE
    from semantics.things.weights import SHIPPED_FILE
    from utils.result_folder import ResultFolder

    result = ResultFolder(Path(config.output).expanduser(), "fit", is_replaceable=False)
    result.check([WEIGHTS_FILE, SHIPPED_FILE.name])
    tables = read_tables(Path(config.tables).expanduser()) if config.tables else _make_tables(config)
    weights, report = cross_validate(tables, config.report_only)
    with result.writing() as stage:
        write_text(stage / WEIGHTS_FILE, json.dumps(weights, indent=2) + "\n")
        if things := thing_weights(tables, config.report_only):
            write_text(stage / SHIPPED_FILE.name, json.dumps(things, indent=2) + "\n")
        for name in tables if config.runs else []:
            tables[name].write(stage / "tables" / f"{name}{SUFFIX}")
    print(f"{report}\nWrote {result.folder / WEIGHTS_FILE}. Copy it into a run's folder to answer by it.")
    if things:
        print(f"Wrote {result.folder / SHIPPED_FILE.name}. To find things by it, copy it over {SHIPPED_FILE}.")


def _make_tables(config: FitConfig) -> "dict[str, Table]":
    from apps.evaluation.find_labels import given_labels
    from apps.evaluation.fitting.tabulate import table_of
    from apps.evaluation.fitting.things import LabelledRun, examples
    from apps.evaluation.run_capture import open_capture, scene_name, views_of_run
    from apps.evaluation.several_runs import find_runs
    from feature3dgs.cli.chosen_run import open_chosen_run

    tables, rooms, counts, root = {}, {}, Counter[str](), Path(config.labels).expanduser()
    for folder in find_runs(config.runs):
        run = open_chosen_run(RunChoice(run=str(folder), device=config.device), config.teacher)
        scene = scene_name(run, None) or folder.name
        counts[scene] += 1
        name, labels = f"{scene}-{counts[scene]}", [given_labels(config.labels, scene, only_classes=False)]
        if (room := root / "rooms" / scene).is_dir():
            labels, rooms[name] = [*dict.fromkeys([*labels, room])], LabelledRun.of(run, root)
        tables[name] = table_of(run, labels, views_of_run(run, open_capture(run, None)))
    found = examples([*rooms.values()]) if rooms else []
    return tables | {name: tables[name].with_examples(own) for name, own in zip(rooms, found, strict=True)}


if __name__ == "__main__":
    run_command("fit", FitConfig, main)
