"""One table for all the jobs of a sweep."""

import csv
import io
import itertools
import os
import statistics
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from runs.save import write_text

FAILED = "failed"

# The swept keys with their values; and the job's scores with its folder, or None if it failed.
JobResult = tuple[dict[str, str], dict[str, Any] | None]


def report_jobs(jobs: Sequence[JobResult], formats: Mapping[str, str], place: str) -> None:
    """Print a row per job, then the means over seeds. The jobs' rows also go to a CSV file beside their folders.

    `formats` has the scores to show, and `place` is the key of a job's folder.
    """
    folders = [Path(result[place]).absolute().parent for _, result in jobs if result]
    if not folders:
        return
    print(f"\n{job_table(jobs, formats, place)}")
    path = unused_path(Path(os.path.commonpath(folders)))
    write_csv(path, jobs, formats, place)
    print(f"Table: {path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}")


def job_table(jobs: Sequence[JobResult], formats: Mapping[str, str], place: str, *, over: str | None = None) -> str:
    """Under the jobs are their means over seeds, with the standard deviation; and those over that key too."""
    rows = [
        [*chosen.values(), *_cells([result] if result else [], formats), str(result[place]) if result else FAILED]
        for chosen, result in jobs
    ]
    for keys in [{"seed"}, {"seed", over}] if over else [{"seed"}]:
        groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        for chosen, result in jobs:
            if result and keys <= chosen.keys():
                groups.setdefault(tuple("mean" if key in keys else chosen[key] for key in chosen), []).append(result)
        rows += [
            [*label, *_cells(group, formats, with_spread=len(keys) == 1), f"of {len(group)}"]
            for label, group in groups.items()
            if len(group) > 1
        ]
    return aligned([[*jobs[0][0], *formats, place], *rows])


def _cells(results: list[dict[str, Any]], formats: Mapping[str, str], *, with_spread: bool = False) -> list[str]:
    """One run's scores; or the mean of several, with the standard deviation."""
    cells = []
    for name, spec in formats.items():
        values = [result[name] for result in results if result.get(name) is not None]
        mean = statistics.fmean(values) if values else None
        cell = "-" if mean is None else format(mean, spec)
        if with_spread and mean is not None and len(values) > 1:
            variance = sum((value - mean) ** 2 for value in values) / (len(values) - 1)  # stdev refuses NaN
            cell += f" +- {variance**0.5:{spec}}"
        cells.append(cell)
    return cells


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def write_csv(path: Path, jobs: Sequence[JobResult], scores: Collection[str], place: str) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*jobs[0][0], *scores, place])
    for chosen, result in jobs:
        writer.writerow([*chosen.values(), *map((result or {}).get, scores), result[place] if result else FAILED])
    write_text(path, text.getvalue())


def unused_path(folder: Path) -> Path:
    names = itertools.chain(["results.csv"], (f"results_{number}.csv" for number in itertools.count(2)))
    return next(folder / name for name in names if not (folder / name).exists())
