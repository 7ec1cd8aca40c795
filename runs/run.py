"""An opened run, and the names of the files in its folder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a command finds its run before PyTorch is there
    import numpy as np

    from gaussian_model.model import GaussianModel
    from rasterizer import Camera
    from runs.palette import FeaturePalette

FORMAT_VERSION = 3
OUTPUTS_FOLDER = Path("outputs")
CONFIG_FILE = "config.yaml"
CAMERAS_FILE = "cameras.json"
METRICS_FILE = "metrics.json"
MODELS_FOLDER = "point_cloud"
PLY_FILE = "point_cloud.ply"
FEATURES_FILE = "features.safetensors"
OBJECTS_FILE = "objects.safetensors"
ORIGINAL_CONFIG_FILE = "cfg_args"
METRIC_KEY = "metric"  # in a run's config: whether its unit is known to be the metre

TeacherIdentity = dict[str, str | int | float | bool]


@dataclass(frozen=True)
class RunCamera:
    name: str  # the photo's path within the capture's photo folder
    camera: Camera  # the one that the model fits: refined, where training refined it
    held_out: bool
    given: Camera | None = None  # the capture's, where training refined it
    exposure: tuple[float, ...] | None = None  # from the model's red, green and blue to the photo's, in linear light


@dataclass(frozen=True)
class Run:
    folder: Path
    iteration: int  # 0 for a bare PLY
    model: GaussianModel
    cameras: list[RunCamera]  # empty for a bare PLY
    config: dict[str, Any]
    palette: FeaturePalette | None  # None only when the model has no features
    teacher: TeacherIdentity | None

    @property
    def has_depth(self) -> bool:
        """Whether it was trained on a sensor's."""
        return bool((self.config.get("loss") or {}).get("depth_weight"))

    @property
    def is_metric(self) -> bool:
        """A run that does not say is in metres if it was trained on depth maps in their own unit."""
        return self.config.get(METRIC_KEY, self.has_depth and not (self.config.get("scene") or {}).get("depth_unit"))

    def layout_cameras(self) -> list[RunCamera]:
        """Those that show how the scene is laid out: the training ones, or all if none was trained on."""
        return [named for named in self.cameras if not named.held_out] or self.cameras

    def sample_points(self) -> np.ndarray:
        """Float64 [P, 3] in the capture's frame: the finite centres of some Gaussians from all over the model."""
        from runs.palette import spread_rows

        points = self.model.means[spread_rows(len(self.model))].cpu().double()
        return points[points.isfinite().all(dim=1)].numpy() + self.model.origin

    def summary(self, *, with_features: bool = True) -> str:
        saved_at = f", iteration {self.iteration}" if self.iteration else ""
        channels = "no features" if self.model.features is None else f"{self.model.features.shape[1]} feature channels"
        objects = "" if self.model.objects is None else " and objects"
        contents = f", {channels}{objects}" if with_features else ""
        return f"Run {self.folder}{saved_at}: {len(self.model):,} Gaussians{contents}"


def iteration_folder(run_folder: Path, iteration: int) -> Path:
    return run_folder / MODELS_FOLDER / f"iteration_{iteration}"
