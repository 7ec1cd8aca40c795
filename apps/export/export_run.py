"""The one way to every format, for the command, Python and the viewer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from apps.export.gaussians import export_gaussians
from apps.export.settings import ExportSettings
from runs.run import Run
from semantics.objects.catalog import SceneObject
from semantics.selection import Selection


def export_run(
    run: Run, settings: ExportSettings, inputs: Sequence[Path] = (), chosen: SceneObject | Selection | None = None
) -> Path:
    """Return the file or folder. No file of `inputs` is replaced. `chosen` takes the place of a map's `object` key."""
    if settings.is_for_robots:
        from apps.export.robots.export_for_robots import export_for_robots

        return export_for_robots(run, settings, inputs)
    if settings.is_map:
        from apps.export.maps.export_map import export_map

        return export_map(run, settings, inputs, chosen)
    if not settings.uses_device:
        run = replace(run, model=run.model.to(torch.device("cpu")))
    if settings.is_page:
        from apps.export.page.export_page import export_page

        return export_page(run, settings, inputs)
    return export_gaussians(run, settings, inputs)
