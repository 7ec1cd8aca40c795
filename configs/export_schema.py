"""The keys of scripts/export.py."""

from dataclasses import dataclass

from apps.export.settings import ExportSettings
from configs.run_schema import RunChoice


@dataclass
class ExportConfig(ExportSettings, RunChoice):
    device: str = "auto"  # where maps, pages and SOGs are made: auto, cuda, cuda:K or cpu
