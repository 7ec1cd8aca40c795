"""Native stages outside the rasterizer, whose arguments are a struct of the stage's name."""

from pathlib import Path
from typing import Any

from torch import Tensor

from .backend import backend_for, span
from .structs import read_structs


class Stages:
    """`sources` is a folder laid out as the rasterizer's csrc."""

    def __init__(self, sources: Path) -> None:
        self._sources = sources
        self._structs = read_structs((sources / "interface.h").read_text(encoding="utf-8"))

    def run(self, stage: str, **fields: Any) -> None:
        """On the device of its tensors."""
        device = next(value.device for value in fields.values() if isinstance(value, Tensor))
        backend_for(device, self._sources).run(stage, self.arguments_of(stage, **fields))

    def arguments_of(self, stage: str, **fields: Any) -> Any:
        """The caller keeps its tensors alive."""
        assert all(value.is_contiguous() for value in fields.values() if isinstance(value, Tensor))
        values = {name: span(value) if isinstance(value, Tensor) else value for name, value in fields.items()}
        return self._structs[stage.title().replace("_", "")](**values)
