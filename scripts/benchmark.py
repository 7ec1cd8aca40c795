"""Time a trained model's rendering and steps beside gsplat, its poses beside pycolmap, or whole runs.

    python scripts/benchmark.py run=DIR
    python scripts/benchmark.py run=DIR rows=[step] channels=[0,128] query=false
    python scripts/benchmark.py run=DIR rows=[poses] matching=sequential query=false
    python scripts/benchmark.py data=360_v2
    python scripts/benchmark.py data=DIR scenes=[garden,train] 'keys=[effort=1,effort=2 sh_degree=2]' seeds=[0,1]

A run needs its capture, for the photos, and its results also go to benchmark.json in it. Whole runs go to a CSV file.
"""

from dataclasses import dataclass
from pathlib import Path

from apps.benchmark.settings import RunsSettings, SuiteSettings
from feature3dgs.cli.command import run_command
from utils.user_error import UserError


@dataclass
class BenchmarkConfig(RunsSettings, SuiteSettings):
    run: str | None = None  # by default the newest
    capture: str | None = None  # where the run's capture is now, if it has moved
    query: bool = True  # also time the way from a phrase's embedding to its heat map
    output: str | None = None  # the JSON file; for whole runs, a folder for results.csv, by default outputs/benchmark
    device: str = "auto"  # auto, cuda, cuda:K or cpu

    def __post_init__(self) -> None:
        SuiteSettings.__post_init__(self)
        RunsSettings.__post_init__(self)
        if self.has_scenes and (self.run or self.capture or self.rows):
            raise UserError(
                "run, capture and rows time one run's steps, and data and scenes make whole runs; keep one kind."
            )


def main(config: BenchmarkConfig) -> None:
    from apps.benchmark.query import time_query
    from apps.benchmark.suite import run_suite
    from apps.benchmark.whole_runs import run_scenes
    from apps.benchmark.workload import open_workload
    from runs.find import newest_run
    from runs.save import json_writer
    from utils.pick_device import pick_device

    if config.has_scenes:
        run_scenes(config, Path(config.output or "outputs/benchmark").expanduser(), pick_device(config.device))
        return
    run = config.run or str(newest_run())
    write = json_writer(Path(config.output or Path(run, "benchmark.json")))
    workload = open_workload(run, config.capture, pick_device(config.device))
    results = run_suite(workload, config)
    if config.query:
        results["query"] = time_query(workload)
    print(f"\nResults: {write(results)}")


if __name__ == "__main__":
    run_command("benchmark", BenchmarkConfig, main)
