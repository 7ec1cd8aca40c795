"""Where the page's camera starts, where it may go, and from where it looks at each region."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apps.export.page.answers import PageAnswers
from apps.export.page.visits import Visits, find_visits, sums_in_view
from apps.export.page.walkway import Walkway, find_walkway, is_room
from rasterizer import Camera
from runs.run import Run
from scene.camera_paths import CameraLayout
from scene.spread_cameras import spread_cameras
from semantics.blend import gather

TRIED_VIEWS = 32
TRIAL_SIDE_PX = 96
LEAST_FILLED = 0.25  # of the opening view; a model that fills less is an asset, and is framed as a whole
_MIDDLE = 0.25  # the deviation of the window that favours a picture's middle, as a fraction of its side
_LEAST_SURROUNDINGS = 0.02  # of the Gaussians, further from the subject than the cameras are
_BEYOND_CAMERAS = 1.05  # how far an orbit goes out, in their greatest distance from the subject


@dataclass(frozen=True)
class Viewpoints:
    """In the capture's frame."""

    up: np.ndarray  # [3]
    start: Camera
    target: np.ndarray  # [3]: what the page turns `start` to, and orbits unless it is in a room
    distance: float  # from a typical camera to what it sees
    frames_all: bool
    is_room: bool
    walkway: Walkway | None  # None about a lone object, which has no wall to get behind
    sights: np.ndarray  # [M, 3]: the directions in which the photos looked
    visits: Visits

    def described(self, center: Tensor) -> dict[str, Any]:
        """For a page whose positions are measured from `center`."""
        camera, eye = self.start, self.start.center.double().numpy()
        decimals = 4 - math.floor(math.log10(self.distance))
        places = self.visits.eyes - center.numpy(), self.visits.centers - center.numpy()
        return {
            "up": self.up.tolist(),
            "eye": (eye - center.numpy()).tolist(),
            "target": (self.target - center.numpy()).tolist(),
            "distance": self.distance if self.is_room else float(np.linalg.norm(self.target - eye)),
            "lens": {"focal": [camera.fy, camera.fy], "size": [camera.width, camera.height]},
            "framesAll": self.frames_all,
            "isRoom": self.is_room,
            "walkway": self.walkway
            and {
                "places": (self.walkway.places - center.numpy()).round(decimals).tolist(),
                "reach": self.walkway.reach,
                "sights": self.sights.round(3).tolist(),
            },
            "visits": np.column_stack([*places, self.visits.radii]).round(decimals).tolist(),
        }


def find_viewpoints(run: Run, answers: PageAnswers, up: list[float] | None, start: Camera | None) -> Viewpoints:
    up, points = up or (None if run.model.objects is None else run.model.objects.up.tolist()), run.sample_points()
    layout = CameraLayout.of([named.camera for named in run.layout_cameras()], points, up)
    room = find_walkway(run.model, layout) if is_room(layout) else None
    tried = spread_cameras(layout.cameras, TRIED_VIEWS)
    roominess = torch.ones(len(layout.cameras)) if room is None else torch.from_numpy(room.clearances).float()
    if room is not None:
        tried = sorted({*tried, *roominess.topk(min(4, len(roominess))).indices.tolist()})

    means, details, fills, sums = run.model.means, [], [], []
    for index in tried:
        in_middle, angles = _weights(run, layout.cameras[index])
        details.append(float(in_middle.sqrt().sum()))  # the root favours many Gaussians over a wall or a floater
        fills.append(float(in_middle.sum()))
        rows, eye = angles.nonzero()[:, 0], means.new_tensor(layout.centers[index] - run.model.origin)
        sums.append(sums_in_view(answers.superpoints[rows], means[rows] - eye, angles[rows], len(answers.examples)))

    best = int((torch.tensor(details) * roominess[tried] ** 3).argmax())
    opening, is_asset = start or layout.cameras[tried[best]], fills[best] < LEAST_FILLED
    if start is None and layout.best_path() == "orbit":
        target = layout.focus
    else:
        target = _point_ahead(run, opening, layout.distance)
    return Viewpoints(
        layout.up,
        opening,
        target,
        layout.distance,
        frames_all=is_asset and start is None,
        is_room=room is not None and not is_asset,
        walkway=None if is_asset or not run.cameras else room or _ball_about_subject(layout, points),
        sights=layout.axes[:, 2],
        visits=find_visits(answers, layout.centers[tried], torch.stack(sums, dim=1), roominess[tried]),
    )


def _ball_about_subject(layout: CameraLayout, points: np.ndarray) -> Walkway | None:
    """As far out as the cameras were, if the subject has surroundings."""
    radii = np.linalg.norm(layout.centers - layout.focus, axis=1)
    is_outside = np.linalg.norm(points - layout.focus, axis=1) > np.median(radii)
    if is_outside.mean() < _LEAST_SURROUNDINGS or layout.best_path() != "orbit":
        return None
    return Walkway(layout.focus[None], _BEYOND_CAMERAS * float(radii.max()), np.ones_like(radii))


def _weights(run: Run, camera: Camera) -> Tensor:
    """[2, N]: how much of the picture's middle each Gaussian makes, up to 1 in all; and its solid angle."""
    small = camera.with_long_side(TRIAL_SIDE_PX)
    y, x = (((torch.arange(side) + 0.5) / side - 0.5) / _MIDDLE for side in (small.height, small.width))
    window = (-0.5 * (y[:, None].square() + x.square())).exp()
    maps = torch.stack([window / window.sum(), torch.full_like(window, 1 / (small.fx * small.fy))], dim=2)
    return gather(run.model, maps.to(run.model.means), small).clamp_min(0).T


def _point_ahead(run: Run, camera: Camera, usual_depth: float) -> np.ndarray:
    """On the camera's axis, at the median depth of what it shows."""
    eye, forward, depth = camera.center.double(), camera.world_to_camera[2, :3].double(), usual_depth
    if (shown := (weights := _weights(run, camera)[0].cpu()) > 0).any():
        depths, order = ((run.model.means.cpu()[shown] + (eye.new_tensor(run.model.origin) - eye)) @ forward).sort()
        depth = float(depths[(weights[shown][order].cumsum(dim=0) < weights.sum() / 2).sum()])
    return (eye + depth * forward).numpy()
