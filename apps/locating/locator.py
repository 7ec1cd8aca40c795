"""Where a new photo was taken: PnP on matches with renders of the run's cameras, then of the pose found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from apps.locating.landmarks import Landmarks
from apps.locating.lens_choice import (
    OTHER_LENS_GAIN,
    ROUGH_TOLERANCE_PX,
    TOLERANCE_PX,
    LensFit,
    best_fit,
    expected_lenses,
    has_shape,
    zoomed,
)
from apps.rendering.surfaces import training_cameras
from rasterizer import Camera
from runs.run import Run
from scene.photo_file import oriented, read_orientation, read_pixels, read_size, shrunk
from scene.poses.keypoints import Keypoints, PhotoPixels, find_keypoints
from scene.poses.pose_fit import PoseFit
from teachers.pictures import Picture, picture_pixels
from utils.user_error import UserError

MOST_VIEWS = 150
LEAST_AGREEING = 20  # matches, for a photo to count as located
LEAST_AGREEING_FRACTION = 0.15
_SEARCH_SIDE_PX, _SEARCH_KEYPOINTS = 400, 704
_SIDE_PX, _KEYPOINTS = 800, 3008  # every tolerance is at this side
_CANDIDATES, _ATTEMPTS, _MOST_ROUNDS = 8, 3, 6
_LEAST_PROMISING = 12  # agreeing matches, for another round
_SETTLED_PX = 1.0  # between the photo and the last render
_WIDEST_COSINE = math.cos(math.radians(75))
_ZOOMS = (0.5, 0.7, 1.4, 2.0)  # of the run's lens, to start from


@dataclass(frozen=True)
class Location:
    camera: Camera  # at the photo's size, in the capture's frame
    matches: int  # that agree with it
    error_px: float  # their median, at the photo's size
    is_lens_fitted: bool  # the run's intrinsics did not fit the photo


class Locator:
    """Make one per run and keep it: the first photo pays for rendering the run's views."""

    def __init__(self, run: Run) -> None:
        self._model, self._cameras = run.model, training_cameras(run, MOST_VIEWS, "locating a photo")

    @torch.no_grad()
    def locate(self, photo: Picture | str, intrinsics: Sequence[float] | None = None) -> Location:
        """`intrinsics` are fx, fy, cx and cy in the photo's pixels."""
        photo = Path(photo).expanduser() if isinstance(photo, str | Path) else photo
        rgb = self._pixels(photo)
        height, width = rgb.shape[:2]
        given = None if intrinsics is None else _given_lens(intrinsics, width, height)
        small = shrunk(rgb, _SIDE_PX)
        keypoints = self._keypoints(small, _KEYPOINTS)
        name = f"photo '{photo}'" if isinstance(photo, Path) else "the photo"

        most = 0
        for start, lenses in self._rough_poses(small, keypoints, given, (width, height))[:_ATTEMPTS]:
            found, errors = self._refine(start, lenses, keypoints, is_given=given is not None)
            agreeing, camera = errors[errors < TOLERANCE_PX], found.fit.camera
            if len(agreeing) >= max(LEAST_AGREEING, LEAST_AGREEING_FRACTION * len(errors)):
                _check_lens(found, name, is_given=given is not None)
                error_px = float(np.median(agreeing)) * width / camera.width
                return Location(camera.resized(width, height), len(agreeing), error_px, found.is_fitted)
            most = max(most, len(agreeing))
        advice = "Check the intrinsics" if given else "If it is from another camera, give its intrinsics"
        raise UserError(
            f"{name} was not found in this scene: only {most} of its {int(keypoints.sizes_px.count_nonzero()):,} "
            f"keypoints agree on a pose. It shows another place, or too little that the capture saw. {advice}."
        )

    def _pixels(self, photo: Picture) -> np.ndarray:
        """A file is rotated as its EXIF says, unless only its stored shape is that of the run's cameras."""
        if not isinstance(photo, Path):
            return np.ascontiguousarray(picture_pixels(photo)[..., :3].numpy())
        if not photo.is_file():
            raise UserError(f"photo '{photo}' is not a file. Check its name.")
        (width, height), orientation = read_size(photo), read_orientation(photo)
        fits_stored = any(has_shape(camera, width, height) for camera in self._cameras)
        fits_rotated = any(has_shape(camera, height, width) for camera in self._cameras)
        stays = orientation >= 5 and fits_stored and not fits_rotated
        return oriented(read_pixels(photo)[..., :3], 1 if stays else orientation)

    def _keypoints(self, rgb: np.ndarray, most: int) -> Keypoints:
        """At full contrast, so that a dim photo has as many."""
        bright = cv2.normalize(rgb, np.empty(0), 0, 255, cv2.NORM_MINMAX)
        return find_keypoints([PhotoPixels(bright)], most, self._model.means.device)

    @cached_property
    def _views(self) -> Landmarks:
        cameras = [camera.with_long_side(_SEARCH_SIDE_PX) for camera in self._cameras]
        return Landmarks(self._model, cameras, _SEARCH_KEYPOINTS)

    def _rough_poses(
        self, small: np.ndarray, keypoints: Keypoints, given: Camera | None, full_size: tuple[int, int]
    ) -> list[tuple[PoseFit, list[Camera]]]:
        """From the views with the most matches, best supported first, each with the lenses that are expected.

        All are at the size of `small`.
        """
        height, width = small.shape[:2]
        counts = self._views.match_counts(self._keypoints(shrunk(small, _SEARCH_SIDE_PX), _SEARCH_KEYPOINTS))
        poses = []
        for rank, index in enumerate(np.argsort(-counts, kind="stable")[:_CANDIDATES]):
            view, pairs = self._cameras[index], self._views.matches(keypoints, index)
            lenses = [lens.resized(width, height) for lens in ([given] if given else expected_lenses(view, *full_size))]
            others = [zoomed(lenses[0], zoom) for zoom in _ZOOMS if given is None and rank == 0]
            for lens in (*lenses, *others):
                fit = PoseFit(lens).solved(*pairs, ROUGH_TOLERANCE_PX)
                if fit and _see_from_one_side(fit.camera, view, pairs.points):
                    support = fit.support(*pairs, ROUGH_TOLERANCE_PX)
                    poses.append((support if lens is lenses[0] else support / OTHER_LENS_GAIN, fit, lenses))
        return [(fit, lenses) for _, fit, lenses in sorted(poses, key=lambda pose: -pose[0])]

    def _refine(
        self, start: PoseFit, lenses: list[Camera], keypoints: Keypoints, *, is_given: bool
    ) -> tuple[LensFit, np.ndarray]:
        """The fit, and the errors of its last matches. A render from nearly the right place matches far better."""
        found = LensFit(start)
        for _ in range(_MOST_ROUNDS):
            rendered = found.fit
            pairs = Landmarks(self._model, [rendered.camera], _KEYPOINTS).matches(keypoints)
            found = best_fit(rendered, lenses, pairs, is_given=is_given)
            errors = found.fit.errors(*pairs)
            agree = errors < TOLERANCE_PX
            if agree.sum() < _LEAST_PROMISING or np.median(rendered.errors(*pairs)[agree]) < _SETTLED_PX:
                break
        return found, errors


def _check_lens(found: LensFit, name: str, *, is_given: bool) -> None:
    if is_given and found.is_fitted:
        raise UserError(
            f"{name} is of this scene, but the intrinsics do not fit it, as after a crop or a stretch, or if it is "
            "distorted. Give those of the photo as it is now, or none."
        )
    if found.is_loose:
        raise UserError(
            f"{name} is of this scene, but the run's lens does not fit it, and it shows too little depth or detail to "
            "fix both a lens and a pose. Give its intrinsics, or the photo as it was before any crop or stretch."
        )


def _see_from_one_side(first: Camera, second: Camera, points: np.ndarray) -> bool:
    """Keypoints do not match across a wider angle. A mirrored photo of a flat thing fits a pose behind it."""
    rays = [F.normalize(torch.from_numpy(points) - camera.center.cpu(), dim=1) for camera in (first, second)]
    return bool((rays[0] * rays[1]).sum(dim=1).median() > _WIDEST_COSINE)


def _given_lens(intrinsics: Sequence[float], width: int, height: int) -> Camera:
    try:
        fx, fy, cx, cy = map(float, intrinsics)
        is_valid = 1 < fx < math.inf and 1 < fy < math.inf and 0 <= cx <= width and 0 <= cy <= height
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise UserError(
            f"intrinsics is {' '.join(str(intrinsics).split())}; give [fx,fy,cx,cy] in the pixels of the photo, "
            f"which is {width} x {height}."
        )
    return Camera(torch.eye(4, dtype=torch.float64), fx, fy, cx, cy, width, height)
