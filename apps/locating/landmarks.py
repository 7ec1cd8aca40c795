"""The keypoints of renders, whose depth gives each a place in the scene, and a photo's matches with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from apps.rendering.surfaces import render_surface
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from scene.poses.keypoints import Keypoints, PhotoPixels, find_keypoints
from scene.poses.matching import nearest_partners


class Pairs(NamedTuple):
    pixels: np.ndarray  # float64 [M, 2] in the photo
    points: np.ndarray  # float64 [M, 3] in the capture's frame


class Landmarks:
    def __init__(self, model: GaussianModel, cameras: list[Camera], most: int) -> None:
        """With up to `most` keypoints in each camera's render."""

        def renders() -> Iterator[PhotoPixels]:
            for camera in cameras:
                rgb, depth = render_surface(model, camera)
                yield PhotoPixels(rgb.cpu().numpy(), depth=depth.cpu().numpy())

        self._cameras, self._keypoints = cameras, find_keypoints(renders(), most, model.means.device)

    def match_counts(self, photo: Keypoints) -> np.ndarray:
        """Of each render."""
        return (self._partners(photo, slice(None)) >= 0).sum(dim=1).cpu().numpy()

    def matches(self, photo: Keypoints, render: int = 0) -> Pairs:
        """Those with a depth."""
        partners = self._partners(photo, slice(render, render + 1))[0].long()
        depths = self._keypoints.depths[render, partners]
        own = ((partners >= 0) & (depths > 0)).nonzero()[:, 0]
        x, y = self._keypoints.pixels[render, partners[own]].cpu().double().T
        points = self._cameras[render].unproject(x, y, depths[own].cpu().double())
        return Pairs(photo.pixels[0, own].cpu().double().numpy(), points.numpy())

    def _partners(self, photo: Keypoints, renders: slice) -> Tensor:
        """[renders, K]: for each of the photo's keypoints, its match in the render, or -1."""
        room, parts = max(photo.room, self._keypoints.room), (self._keypoints.descriptors[renders], photo.descriptors)
        descriptors = torch.cat([F.pad(each, (0, 0, 0, room - each.shape[1])) for each in parts])
        photos = torch.arange(len(descriptors), device=descriptors.device)
        return nearest_partners(descriptors, torch.cartesian_prod(photos[:-1], photos[-1:]))
