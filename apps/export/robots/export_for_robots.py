"""scripts/export.py's formats for ROS and MuJoCo, which are folders."""

from collections.abc import Sequence
from pathlib import Path

import torch

from apps.export.maps.export_map import as_seen
from apps.export.robots import mjcf, occupancy
from apps.export.robots.floor_frame import metres_per_unit
from apps.export.settings import ExportSettings
from apps.export.target import export_target
from runs.run import Run
from utils.result_folder import ResultFolder

_WRITERS = {"occupancy": (occupancy.FILES, occupancy.write_occupancy), "mjcf": (mjcf.FILES, mjcf.write_mjcf)}


@torch.no_grad()
def export_for_robots(run: Run, settings: ExportSettings, inputs: Sequence[Path] = ()) -> Path:
    """Works on the run's device, and returns the folder."""
    metres_per_unit(run, settings)  # which refuses before the work
    files, write = _WRITERS[str(settings.format)]
    result = ResultFolder(export_target(run, settings, ""), str(settings.format), inputs)
    result.check(files)
    with result.writing() as stage:
        summary = write(stage, as_seen(run, settings), settings)
    print(summary)
    return result.folder
