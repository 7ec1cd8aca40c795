"""What both sides are timed on."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from apps.benchmark.settings import TARGET_SHAPE
from apps.benchmark.whole_command import training_keys
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.open import open_run
from scene.capture import Capture, View
from scene.open_scene import open_scene
from scene.settings import SceneSettings
from utils.user_error import UserError

VIEWS = 12
WARM_UP_CALLS = 12
SHORTEST_SECONDS = 0.3
SCALING = 10

Work = Callable[[int], object]  # takes the number of the call, which picks the view


@dataclass(frozen=True)
class Workload:
    model: GaussianModel  # on the CPU, without features
    capture: Capture
    views: list[View]
    device: torch.device
    training_keys: Sequence[str] = ()  # of train.py, for this capture and the run's teacher

    @property
    def cameras(self) -> list[Camera]:
        return [view.camera.seen_from(self.model.origin) for view in self.views]

    def leaves(self, channels: int) -> dict[str, Tensor]:
        """The arguments of `rasterize`, each wanting a gradient."""
        model = self.model.to(self.device)
        tensors = {"means": model.means, "quats": model.quats, "colors": model.sh}
        tensors |= {"scales": model.log_scales.exp(), "opacities": model.opacity_logits.sigmoid()}
        if channels:
            tensors["features"] = self.random(len(model), channels)
        return {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}

    def target(self) -> Tensor:
        return self.random(*TARGET_SHAPE, dtype=torch.float16)

    def random(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """The same values on every call."""
        return torch.randn(
            shape, generator=torch.Generator(self.device).manual_seed(0), dtype=dtype, device=self.device
        )

    def with_more_gaussians(self) -> "Workload":
        """Each becomes ten of its own size, scattered about it and faint enough to hide no more than it did."""
        rows = torch.arange(len(self.model)).repeat_interleave(SCALING)
        model = self.model.to(self.device).select(rows.to(self.device))
        means = model.means + self.random(len(model), 3) * model.log_scales.amin(dim=1, keepdim=True).exp()
        opacities = 1 - (1 - model.opacity_logits.sigmoid().clamp_max(0.99)) ** (1 / SCALING)
        model = replace(model, means=means, opacity_logits=opacities.logit())
        return replace(self, model=model.to(torch.device("cpu")))

    def with_more_pixels(self) -> "Workload":
        """Ten times as many, for rendering only: the photos keep their size."""
        camera = self.views[0].camera
        size = round(camera.width * math.sqrt(SCALING)), round(camera.height * math.sqrt(SCALING))
        return replace(self, views=[replace(view, camera=view.camera.resized(*size)) for view in self.views])


@dataclass(frozen=True)
class Measurement:
    ms: float
    peak_bytes: int


def open_workload(run_folder: str | None, scene_path: str | None, device: torch.device) -> Workload:
    run = open_run(run_folder, torch.device("cpu"))
    if "scene" not in run.config:
        raise UserError(f"'{run.folder}' does not name its capture; give a run that train.py wrote.")
    settings = SceneSettings(**run.config["scene"])
    settings = replace(settings, path=scene_path or settings.path)
    capture = open_scene(settings, device, run.folder, may_solve=False)
    views = capture.test_views or capture.views
    size = views[0].camera.width, views[0].camera.height
    views = [view for view in views if (view.camera.width, view.camera.height) == size]
    views = views[:: max(len(views) // VIEWS, 1)][:VIEWS]
    model = replace(run.model, features=None, decoder=None, antialiased=False)
    return Workload(model, capture, views, device, training_keys(settings, run.config.get("teacher") or {}))


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"


def measure(set_up: Callable[[], Work], device: torch.device) -> Measurement:
    """The median wall time of whole passes over the views, waiting for the device after each call.

    The peak memory includes what `set_up` leaves behind, such as the model, and is 0 on a CPU.
    """
    gc.collect()
    on_gpu = device.type == "cuda"
    before = torch.cuda.memory_allocated(device) if on_gpu else 0
    work = set_up()
    for call in range(WARM_UP_CALLS):
        work(call)
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
        torch.cuda.synchronize(device)
    seconds: list[float] = []
    while sum(seconds) < SHORTEST_SECONDS or len(seconds) % VIEWS:
        began = time.perf_counter()
        work(len(seconds))
        if on_gpu:
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - began)
    peak = torch.cuda.max_memory_allocated(device) - before if on_gpu else 0
    return Measurement(1000 * statistics.median(seconds), peak)
