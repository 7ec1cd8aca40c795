"""Time rendering and training steps on a trained model, beside gsplat.

    python scripts/benchmark.py run=DIR

It needs the run's capture, for the photos. The results also go to benchmark.json in the run.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

from configs.command import run_command
from runs.open import newest_run
from runs.save import write_text
from training.benchmark.suite import run_suite
from training.benchmark.workload import TARGET_SHAPE, open_workload
from utils.pick_device import pick_device
from utils.user_error import UserError


@dataclass
class BenchmarkConfig:
    run: str | None = None  # by default the newest
    capture: str | None = None  # where the run's capture is now, if it has moved
    channels: list[int] = field(default_factory=lambda: [0, 32, 128, 512])  # the feature widths to time
    peer: bool = True  # time gsplat too
    scaling: bool = False  # also time ten times the Gaussians and ten times the pixels
    output: str | None = None  # the JSON file
    device: str = "auto"  # auto, cuda, cuda:K or cpu

    def __post_init__(self) -> None:
        if not self.channels or not all(0 <= width <= TARGET_SHAPE[2] for width in self.channels):
            raise UserError(f"channels is {self.channels}; give widths from 0 to {TARGET_SHAPE[2]}, such as [0,128].")


def benchmark(config: BenchmarkConfig) -> None:
    run = config.run or str(newest_run())
    workload = open_workload(run, config.capture, pick_device(config.device))
    results = run_suite(workload, config.channels, with_peer=config.peer, with_scaling=config.scaling)
    output = Path(config.output or Path(run) / "benchmark.json").expanduser()
    write_text(output, json.dumps(results, indent=2) + "\n")
    print(f"\nResults: {output}")


def main() -> None:
    run_command("benchmark", BenchmarkConfig, benchmark)


if __name__ == "__main__":
    main()
