"""The keys of every command that opens a run."""

from dataclasses import dataclass


@dataclass
class RunChoice:
    run: str | None = None  # a run folder, a model folder of the original, or a PLY; by default the newest in outputs/
    iteration: int | None = None  # by default the last one saved
    run_axes: str | None = None  # rub, if run is an .spz in right-up-back axes that does not say so; rdf for a PLY's
    device: str = "auto"  # auto, cuda, cuda:K or cpu

    @property
    def uses_device(self) -> bool:
        return True
