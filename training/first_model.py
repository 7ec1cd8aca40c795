"""The Gaussians that training starts from, and the render settings that suit the capture."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from gaussian_model.from_points import model_from_points
from gaussian_model.model import GaussianModel
from runs.alignment import lined_up, moved_views
from runs.open import open_run
from scene.capture import Capture
from scene.seed_points import seed_points
from training.settings import TrainSettings

SEEDS_PER_PIXEL = 0.1  # of one photo, for a capture without points
SEED_LIMITS = (5_000, 100_000)
NEAR_FRACTION = 0.05  # of the usual distance to what a camera sees
FAR_OFF_EXTENTS = 30  # cameras further than this from the origin get one of their own


def first_model(capture: Capture, settings: TrainSettings, device: torch.device) -> GaussianModel:
    """On the CPU, without features. Photos are matched, and compared with a model from `init`, on `device`."""
    if settings.init is not None:
        return _given_model(Path(settings.init).expanduser(), capture, settings, device)
    points, colors = capture.points, capture.point_colors
    if len(points) == 0:
        camera = capture.train_views[0].camera
        count = int(min(max(SEEDS_PER_PIXEL * camera.width * camera.height, SEED_LIMITS[0]), SEED_LIMITS[1]))
        points, colors = seed_points(capture, count, torch.Generator().manual_seed(settings.seed), device)
    origin = _origin(capture)
    model = model_from_points((points - origin).float(), colors, settings.sh_degree, capture.extent)
    x, y, z = origin.tolist()
    near = NEAR_FRACTION * _usual_depth(capture, points)
    return replace(model, background=capture.background, near=near, antialiased=settings.antialiased, origin=(x, y, z))


def _given_model(path: Path, capture: Capture, settings: TrainSettings, device: torch.device) -> GaussianModel:
    """It keeps the render settings that its file records, unless the keys ask for others.

    Its objects are only there for the user's corrections to them.
    """
    run = open_run(path, torch.device("cpu"), with_features=False)
    background = capture.background if any(capture.background) else run.model.background
    antialiased = settings.antialiased or run.model.antialiased
    model = replace(run.model, features=None, decoder=None, background=background, antialiased=antialiased)

    def with_fitting_near(model: GaussianModel) -> GaussianModel:
        points = model.means[:: len(model) // 4096 + 1].double() + torch.tensor(model.origin, dtype=torch.float64)
        return replace(model, near=NEAR_FRACTION * _usual_depth(capture, points))

    if model.near == GaussianModel.near:  # which stands in where a file records none
        model = with_fitting_near(model)
    is_of_this_capture = {named.name for named in run.cameras} & {view.name for view in capture.views}
    if not settings.check_init or (is_of_this_capture and not moved_views(run.cameras, capture)):
        return model
    return lined_up(model, path, capture, with_fitting_near, device)


def _origin(capture: Capture) -> Tensor:
    middle = torch.stack([view.camera.center.double() for view in capture.train_views]).mean(dim=0)
    return middle if middle.norm() > FAR_OFF_EXTENTS * capture.extent else torch.zeros_like(middle)


def _usual_depth(capture: Capture, points: Tensor) -> float:
    """The median, over some views, of the median depth of the points that each has in front of it."""
    sample, depths = points[:: len(points) // 4096 + 1].double(), []
    for view in capture.train_views[:: len(capture.train_views) // 32 + 1]:
        camera, pose = view.camera, view.camera.world_to_camera.double()
        x, y, z = (sample @ pose[:3, :3].T + pose[:3, 3]).unbind(dim=1)
        seen = (x.abs() * camera.fx < z * camera.width / 2) & (y.abs() * camera.fy < z * camera.height / 2)
        if seen.any():
            depths.append(z[seen].median())
    return float(torch.stack(depths).median()) if depths else capture.extent
