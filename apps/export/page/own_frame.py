"""A frame of the page's own, for a capture whose coordinates may say where on Earth it is."""

from dataclasses import replace

import numpy as np
import torch

from apps.export.page.viewpoints import Viewpoints
from apps.export.page.visits import Visits
from gaussian_model.model import GaussianModel
from gaussian_model.transform import transformed
from scene.camera_paths import pose_at
from utils.robust_extent import median_and_radii

FAR_UNITS = 1000
FAR_RADII = 10  # so that a room in millimetres is not far


def is_georeferenced(model: GaussianModel) -> bool:
    """Whether the scene lies far from its frame's origin, as it does in any national or global grid."""
    middle, radii = median_and_radii(model.means.double())
    return float((middle + middle.new_tensor(model.origin)).norm()) > max(FAR_UNITS, FAR_RADII * float(radii.median()))


def in_own_frame(model: GaussianModel, viewpoints: Viewpoints) -> tuple[GaussianModel, Viewpoints]:
    """About the scene's middle, in the axes of the opening camera.

    A translation is not enough: in a frame centred on the Earth, the up direction gives latitude and longitude.
    """
    middle, similarity = model.means.median(dim=0).values, torch.eye(4, dtype=torch.float64)
    rotation, place = viewpoints.start.world_to_camera[:3, :3].double(), middle.double().cpu().numpy() + model.origin
    similarity[:3, :3] = rotation

    def moved(points: np.ndarray) -> np.ndarray:
        return (points - place) @ rotation.numpy().T

    pose = pose_at(np.eye(3), moved(viewpoints.start.center.double().numpy()))
    return transformed(replace(model, means=model.means - middle, origin=(0.0, 0.0, 0.0)), similarity), replace(
        viewpoints,
        up=rotation.numpy() @ viewpoints.up,
        start=replace(viewpoints.start, world_to_camera=pose),
        target=moved(viewpoints.target),
        walkway=viewpoints.walkway and replace(viewpoints.walkway, places=moved(viewpoints.walkway.places)),
        sights=viewpoints.sights @ rotation.numpy().T,
        visits=Visits(moved(viewpoints.visits.eyes), moved(viewpoints.visits.centers), viewpoints.visits.radii),
    )
