"""A trained run, for notebooks and robots. docs/python.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from rasterizer import Camera, Rendering
from runs.open import open_run
from runs.run import Run
from semantics.field import THRESHOLD, FeatureField
from semantics.query import extent_of
from semantics.selection import Selection
from semantics.views import find_view
from utils.pick_device import pick_device
from utils.user_error import UserError

__all__ = ["Camera", "Match", "Rendering", "TrainedScene", "UserError", "load"]


@dataclass(frozen=True)
class Match(Selection):
    """`scores` [N], `rows` [N] and `matched`, with where the object is. Places are None if nothing matched."""

    center: Tensor | None  # float64 [3], in the capture's frame
    box: Tensor | None  # float64 [2, 3]: the lowest and the highest corner


class TrainedScene:
    """Wherever a camera is taken, a photo's name will do."""

    def __init__(self, run: Run) -> None:
        self._run, self._model = run, run.model
        self.cameras: dict[str, Camera] = {named.name: named.camera for named in run.cameras}

    def __repr__(self) -> str:
        return f"<{self._run.summary()}>"

    @property
    def positions(self) -> Tensor:
        """float64 [N, 3]: the Gaussians' centres in the capture's frame."""
        means = self._model.means.double()
        return means + means.new_tensor(self._model.origin)

    def features(self, rows: Tensor | None = None) -> Tensor:
        """[N, C] in the teacher's channels, or only those at `rows`."""
        stored = self._field.features
        return self._model.decode(stored if rows is None else stored[rows])

    def render(self, camera: Camera | str, *, features: bool = False) -> Rendering:
        """With `features`, they come in the teacher's channels, [C, H, W]."""
        model = self._field.model if features else self._model
        view = model.render(self._camera(camera), with_features=features)
        if view.features is None:
            return view
        return replace(view, features=model.decode(view.features.permute(1, 2, 0)).permute(2, 0, 1))

    def embed(self, phrases: str | Sequence[str]) -> Tensor:
        """Unit-length [P, C], or [C] for one string."""
        return self._field.embed([phrases])[0] if isinstance(phrases, str) else self._field.embed(phrases)

    def query(self, phrase: str, threshold: float = THRESHOLD) -> Match:
        return self._match(self._field.find(phrase, threshold))

    def click(self, camera: Camera | str, x: int, y: int, threshold: float = THRESHOLD) -> Match:
        """What resembles the pixel in column x and row y. It needs no text encoder."""
        return self._match(self._field.click(self._camera(camera), int(x), int(y), threshold))

    def heat_map(self, match: Match, camera: Camera | str) -> Tensor:
        """[H, W] in 0..1; the object's mask is where it is above 0.5."""
        return self._field.heat_map(match, self._camera(camera))

    @cached_property
    def _field(self) -> FeatureField:
        return FeatureField.of(self._run)

    def _camera(self, camera: Camera | str) -> Camera:
        return find_view(self._run, camera).camera if isinstance(camera, str) else camera

    def _match(self, selection: Selection) -> Match:
        extent = extent_of(self._model, selection.rows)
        if extent["center"] is None:
            return Match(selection.scores, None, None)
        places = selection.scores.new_tensor([extent["center"], *extent["box"].values()], dtype=torch.float64)
        return Match(selection.scores, places[0], places[1:])


def load(
    run: str | Path | None = None, *, device: str | torch.device = "auto", iteration: int | None = None
) -> TrainedScene:
    """A run, a model folder of the original Feature 3DGS, or a PLY; by default the newest run under outputs/."""
    with torch.cuda.device(torch.cuda.current_device() if torch.cuda.is_available() else -1):
        chosen = pick_device(str(device))  # which would otherwise change the caller's current GPU
    return TrainedScene(open_run(run, chosen, iteration))
