"""Time rendering and training steps on a trained model, beside gsplat.

    python scripts/benchmark.py run=DIR

It needs the run's capture, for the photos. The results also go to benchmark.json in the run.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

# Python looks first in a script's own folder, where this file would hide the package of the same name.
if sys.path[0] == str(Path(__file__).resolve().parent):
    del sys.path[0]

from benchmark.settings import TARGET_SHAPE
from configs.command import run_command
from utils.user_error import UserError

_RESULT_KEYS = ("device", "torch", "counts", "rows")


@dataclass
class BenchmarkConfig:
    run: str | None = None  # by default the newest
    capture: str | None = None  # where the run's capture is now, if it has moved
    channels: list[int] = field(default_factory=lambda: [0, 32, 128, 512])  # the feature widths to time
    peer: bool = True  # time gsplat too
    scaling: bool = False  # also time ten times the Gaussians and ten times the pixels
    query: bool = True  # also time the way from a phrase's embedding to its heat map
    output: str | None = None  # the JSON file
    device: str = "auto"  # auto, cuda, cuda:K or cpu

    def __post_init__(self) -> None:
        if not self.channels or not all(0 <= width <= TARGET_SHAPE[2] for width in self.channels):
            raise UserError(f"channels is {self.channels}; give widths from 0 to {TARGET_SHAPE[2]}, such as [0,128].")


def benchmark(config: BenchmarkConfig) -> None:
    from benchmark.query import time_query
    from benchmark.suite import run_suite
    from benchmark.workload import open_workload
    from runs.open import newest_run
    from runs.save import write_text
    from runs.unrecorded import json_result
    from utils.pick_device import pick_device

    run = config.run or str(newest_run())
    default = Path(run).expanduser() / "benchmark.json"
    output = Path(config.output).expanduser() if config.output else default
    result = json_result(output, default, _RESULT_KEYS)
    result.check([output.name])
    workload = open_workload(run, config.capture, pick_device(config.device))
    results = run_suite(workload, config.channels, with_peer=config.peer, with_scaling=config.scaling)
    if config.query:
        results["query"] = time_query(workload)
    with result.writing() as stage:
        write_text(stage / output.name, json.dumps(results, indent=2) + "\n")
    print(f"\nResults: {output}")


def main() -> None:
    run_command("benchmark", BenchmarkConfig, benchmark)


if __name__ == "__main__":
    main()
