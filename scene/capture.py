"""A capture, whatever its format on disk: posed pinhole views and sparse points."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rasterizer import Camera
from scene.depth_recipe import DepthRecipe
from scene.lens import Lens
from scene.panorama import Panorama
from scene.photo_recipe import PhotoRecipe


@dataclass(frozen=True, eq=False)
class Photo:
    rgb: Tensor  # uint8 [H, W, 3], undistorted, at the camera's size, composited on the capture's background
    valid: Tensor | None  # bool [H, W]; None when every pixel counts


@dataclass(frozen=True, eq=False)
class View:
    name: str  # relative to the photo folder, with its extension and "/" separators; of a panorama, FACE/that
    camera: Camera  # a float64 pose in the capture's own frame; pinhole, after undistortion and downscale
    held_out: bool
    path: Path
    recipe: PhotoRecipe = field(default_factory=PhotoRecipe)
    depth: DepthRecipe | None = None
    given: Camera | None = None  # the capture's own, where `camera` was adjusted

    @property
    def face(self) -> str | None:
        """Which of a panorama's six views it is."""
        return self.recipe.lens.face if isinstance(self.recipe.lens, Panorama) else None

    @property
    def photo_name(self) -> str:
        """What the files that go with its stored photo are named after."""
        return self.name.partition("/")[2] if self.face else self.name

    @property
    def given_camera(self) -> Camera:
        return self.given or self.camera

    @property
    def has_depth(self) -> bool:
        return self.depth is not None

    def load_photo(self) -> Photo:
        """Read the photo from disk. Thread-safe, and the heavy work releases the GIL."""
        rgb, valid = self.recipe.apply_to_photo(self.path, self.camera.width, self.camera.height)
        return Photo(torch.from_numpy(rgb), None if valid is None else torch.from_numpy(valid))

    def load_depth(self) -> Tensor:
        """float32 [H, W]: the sensor's depth as this camera's z, in the capture's unit, and 0 where there is none.

        The photo's mask is not applied. Thread-safe, and the heavy work releases the GIL.
        """
        camera = self.camera
        if self.depth is None:
            return torch.zeros(camera.height, camera.width)
        lens = self.recipe.lens
        if lens is None or (self.depth.camera and not lens.distorted):  # a sensor of its own follows an adjusted lens
            lens = Lens(camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy)
        read, shared = self.depth.read, self.recipe.shared
        stored = read() if shared is None else shared.get(self.depth, lambda: [read()])[0]
        return torch.from_numpy(self.depth.register(stored, lens, camera.width, camera.height))

    def adjusted_to(self, camera: Camera) -> View:
        return replace(self, camera=camera.resized(self.camera.width, self.camera.height), given=self.given_camera)

    def shrunk_to(self, side_px: int) -> View:
        return replace(self, camera=self.camera.shrunk_to(side_px))

    def undistort_map(self, stored_map: Tensor) -> tuple[Tensor, Tensor | None]:
        """Send a map that is stretched over the stored photo through the photo's own undistortion and crop.

        Floating-point values [h, w, C] are sampled bilinearly, and integer ids [h, w] by nearest neighbour. The result
        keeps the map's dtype and density and covers exactly this view. With it comes a bool [h', w'] that is false
        where the lens saw nothing or the photo is masked, or None when every cell counts.
        """
        return self.recipe.apply_to_map(self.path, stored_map)


def sums_by_photo(views: list[View], rows: np.ndarray) -> np.ndarray:
    """[M, ...]: for each view, the sum of the rows of all that are cut from its photo. Only a panorama has several."""
    photos = np.unique([view.photo_name for view in views], return_inverse=True)[1]
    sums = np.zeros_like(rows)
    np.add.at(sums, photos, rows)
    return sums[photos]


@dataclass(frozen=True, eq=False)
class Capture:
    root: Path
    views: list[View]
    points: Tensor  # float64 [P, 3]; P may be 0
    point_colors: Tensor  # uint8 [P, 3]
    background: tuple[float, float, float]
    notes: tuple[str, ...] = ()  # choices made while reading
    warnings: tuple[str, ...] = ()  # what was skipped or looks wrong
    up: tuple[float, float, float] | None = None  # against gravity, where the capture's format says
    focal_is_guess: bool = False  # the capture states no intrinsics for its photos
    is_solved: bool = False  # its poses were solved here, from these photos
    is_metric: bool = False  # its depth maps, in their own unit, fit its poses: so those are in metres
    source: Path | None = None  # the video or the folder of bare photos that `root` holds upright copies of

    @property
    def has_depth(self) -> bool:
        return any(view.has_depth for view in self.views)

    @property
    def train_views(self) -> list[View]:
        return [view for view in self.views if not view.held_out]

    @property
    def test_views(self) -> list[View]:
        return [view for view in self.views if view.held_out]

    @property
    def extent(self) -> float:
        """The scene's scale: 1.1 times the largest distance of a training camera from their mean.

        Cameras that are almost in one place say nothing about scale, so the distance to the points stands in.
        """
        return self._extent[0]

    @cached_property
    def _extent(self) -> tuple[float, bool]:
        """The extent, and whether the cameras gave it."""
        poses = torch.stack([view.given_camera.world_to_camera for view in self.train_views]).double()
        centers = -(poses[:, :3, :3] * poses[:, :3, 3:]).sum(1)
        middle = centers.mean(0)
        radius = 1.1 * float((centers - middle).norm(dim=1).max())
        sample = self.points[:: len(self.points) // 4096 + 1]
        distance = float((sample - middle).norm(dim=1).median()) if len(sample) else 0.0
        rounding = 1e-12 * float(middle.norm())
        if radius > max(0.01 * distance, rounding):
            return radius, True
        return (distance if distance > rounding else 1.0), False

    def summary(self) -> str:
        """A few lines for the start of training: views, size, points, and what was skipped and why."""
        sizes = Counter((view.camera.width, view.camera.height) for view in self.views)
        (width, height), _ = sizes.most_common(1)[0]
        other_sizes = f" and {len(sizes) - 1} more size{'s' * (len(sizes) > 2)}" if len(sizes) > 1 else ""
        warnings = list(self.warnings)
        if not self._extent[1]:
            warnings.append(
                "the training cameras are almost in one place, so their extent is degenerate and depth is poorly "
                f"constrained; using a scene extent of {self.extent:.3g}"
            )
        lines = [
            f"{len(self.views):,} view{'s' * (len(self.views) > 1)} "
            f"({len(self.train_views):,} training, {len(self.test_views):,} held out) "
            f"at {width} x {height}{other_sizes}, {len(self.points):,} points",
            *self.notes,
            *(f"warning: {warning}" for warning in warnings),
        ]
        return "\n  ".join([f"Capture {self.root}", *lines])
