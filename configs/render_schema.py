"""The keys of render.py."""

from dataclasses import dataclass

from configs.run_schema import RunChoice
from rendering.settings import RenderSettings


@dataclass
class RenderConfig(RenderSettings, RunChoice):
    device: str = "auto"  # auto, cuda, cuda:K or cpu
