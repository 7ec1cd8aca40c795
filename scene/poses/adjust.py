"""Given poses made to fit their photos, with the sensor's depth and the given poses as priors."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rasterizer import Camera
from scene.capture import View, sums_by_photo
from scene.poses.bundle import Prior
from scene.poses.cameras import ALL_TERMS, CENTER, POSE_TERMS, ROTATION, Cameras, angles_between
from scene.poses.frames import aligned, disagreement, with_fixed_offset
from scene.poses.given import cameras_of, picture_of, view_cameras
from scene.poses.keypoints import LONGEST_SIDE_PX, MOST_KEYPOINTS, Keypoints, find_keypoints
from scene.poses.lens_terms import FreeTerms
from scene.poses.matching import Matches, match_pairs, overlapping_pairs
from scene.poses.model import ROBUST_PX, ROUGH_TRACKS, SparseModel
from scene.poses.solve import SolveOptions, started_model
from scene.poses.two_view import epipolar_errors, verified
from scene.poses.verdict import agreement
from utils.thread_map import thread_map
from utils.user_error import UserError

_CENTER_SIGMA, _ROTATION_SIGMA = 0.02, math.radians(1)  # of a given pose; the former in the distance to the scene
_FOCAL_SIGMA = 0.1
# Typical epipolar errors: from the first, the photos give the start; from the second, nothing else can.
_FAR_OFF, _HOPELESS = math.radians(1), math.radians(5)
_SAME_PATH = 0.2  # the most `disagreement` of two solutions for one capture
_LEAST_AGREEMENT = 0.5  # of the verified matches with the adjusted poses
_MOST_DISAGREEMENT = math.radians(10)  # of a pair's rotation with the given one, before its matches are taken for false
_LEAST_OBSERVATIONS = 15  # for a view to be placed by its own matches


def adjusted_cameras(
    views: list[View], device: torch.device, *, moves_poses: bool, fits_focal: bool
) -> tuple[list[Camera], list[str]]:
    """In the frame and unit of the given ones, and notes for the summary. No cameras if the photos have no matches."""
    seen = [view.shrunk_to(LONGEST_SIDE_PX) for view in views]
    keypoints = find_keypoints(thread_map(partial(picture_of, with_depth=True), seen), MOST_KEYPOINTS, device)
    matches = match_pairs(keypoints, overlapping_pairs(keypoints, ~np.eye(len(views), dtype=bool)))
    given = cameras_of(seen, device)
    notes: list[str] = []
    inliers, poses = verified(given.rays(keypoints.pixels), matches, keypoints.tolerance_px)
    if len(inliers.pairs) < 2:
        return [], notes
    free: FreeTerms = [("focal", given.lenses.unique(dim=0, return_inverse=True)[1])] * fits_focal
    start, error = given, _typical_error(given, keypoints, inliers)
    if moves_poses and error > _FAR_OFF:
        if found := _from_the_photos(given, keypoints, matches, free, notes):
            start, given = found
        elif error > _HOPELESS:
            raise _misfit(error)

    rotations = (each[:, :9].view(-1, 3, 3) for each in (poses, start.relative_poses(inliers.pairs)))
    inliers = inliers.of_pairs(angles_between(*rotations) < _MOST_DISAGREEMENT)
    model = SparseModel.empty(keypoints, start, poses.new_ones(len(views), dtype=torch.bool))
    model = _fitted(replace(model, moves_poses=moves_poses), given, matches, inliers, free)
    if moves_poses and error > _FAR_OFF and agreement(model, inliers).mean() < _LEAST_AGREEMENT:
        raise _misfit(error)
    is_tied = model.tracks.per_photo >= _LEAST_OBSERVATIONS
    if is_tied.sum() < 3:
        return [], notes
    cameras = _carried(aligned(model.cameras, given, is_tied), given, is_tied) if moves_poses else model.cameras
    if any(view.face for view in views):
        cameras = _as_panoramas(cameras, given, views, model.tracks.per_photo)
    elif loose := int((~is_tied).sum()) * moves_poses:
        notes.append(f"{loose} photos have too few matches for a pose of their own, and move as their neighbours do")
    return view_cameras(cameras, seen, views), notes


def _fitted(model: SparseModel, given: Cameras, matches: Matches, inliers: Matches, free: FreeTerms) -> SparseModel:
    tolerance_px, side_px = model.keypoints.tolerance_px, float(model.keypoints.photo_sizes.max())
    model = model.triangulated(inliers, side_px / 8).thinned(ROUGH_TRACKS)
    if not model.tracks.count:
        return model
    weights = model.points.new_zeros(len(model.cameras), ALL_TERMS)
    weights[:, CENTER], weights[:, ROTATION] = (_CENTER_SIGMA * model.distance_to_scene()) ** -2, _ROTATION_SIGMA**-2
    weights[:, POSE_TERMS] = _FOCAL_SIGMA**-2
    model = replace(model, prior=Prior(given, weights))
    model = model.adjusted(4 * tolerance_px, 15, free, gain=1e-2)
    model = model.triangulated(inliers, 4 * tolerance_px).thinned(ROUGH_TRACKS).adjusted(2 * ROBUST_PX, 20, free)
    return model.retriangulated(matches).adjusted(ROBUST_PX, 15, free, gain=3e-4).filtered(tolerance_px)


def _typical_error(cameras: Cameras, keypoints: Keypoints, inliers: Matches) -> float:
    """In radians."""
    rays = cameras.rays(keypoints.pixels)
    errors_px = epipolar_errors(rays, inliers, cameras.relative_poses(inliers.pairs))
    return float((errors_px * rays[inliers.keypoints[:, 0], 3]).median())


def _from_the_photos(
    given: Cameras, keypoints: Keypoints, matches: Matches, free: FreeTerms, notes: list[str]
) -> tuple[Cameras, Cameras] | None:
    """Cameras solved afresh in the given frame, and the given ones. None if the two are not of one path.

    Poses of a robot's body or a marker, or with other camera axes, are the camera's but for a fixed offset, which the
    given ones then get.
    """
    try:
        model = started_model(keypoints, matches, Cameras.at_origin(given.lenses), free, SolveOptions())[0]
    except UserError:
        return None
    solved, is_placed = model.cameras, model.is_placed
    offset = with_fixed_offset(given, solved, is_placed)
    before, after = (disagreement(aligned(solved, each, is_placed), each, is_placed) for each in (given, offset))
    if not min(before, after) < _SAME_PATH:
        return None
    if after < before / 2:
        degrees = math.degrees(angles_between(offset.rotations, given.rotations)[0])
        notes.append(
            f"the given poses are not the camera's own, but fixed to it: the camera is {degrees:.0f} degrees and "
            f"{float((offset.centers[0] - given.centers[0]).norm()):.3g} units from them"
        )
        given = offset
    return _carried(aligned(solved, given, is_placed), given, is_placed), given


def _misfit(error: float) -> UserError:
    return UserError(
        f"the capture's poses do not fit its photos: matches between them are typically {math.degrees(error):.0f} "
        "degrees off, and no fixed offset of the camera explains that. They may be inverted, or belong to other "
        "photos. Solve new poses with scripts/prepare.py, or train on these with refine.pose=false."
    )


def _as_panoramas(cameras: Cameras, given: Cameras, views: list[View], observations: Tensor) -> Cameras:
    """The faces of a panorama all take the mean of their moves, weighted by their observations."""
    rotations = (given.rotations.mT @ cameras.rotations).flatten(1)  # in the world's axes, which the faces share
    moves = torch.cat([rotations, cameras.centers - given.centers, torch.ones_like(rotations[:, :1])], dim=1)
    sums = torch.from_numpy(sums_by_photo(views, (moves * (observations[:, None] + 1e-3)).cpu().numpy()))
    left, _, right = torch.linalg.svd(sums[:, :9].reshape(-1, 3, 3))
    centers = given.centers + (sums[:, 9:12] / sums[:, 12:]).to(moves)
    return replace(cameras, rotations=given.rotations @ (left @ right).to(moves), centers=centers)


def _carried(cameras: Cameras, given: Cameras, is_tied: Tensor) -> Cameras:
    """Views without matches take the corrections of their neighbours in order, as far as neighbours share them."""
    if is_tied.all():
        return cameras
    tied, steps = is_tied.cpu().numpy(), cameras.steps_from(given).cpu().numpy()
    for term in steps.T[:POSE_TERMS]:
        known = term[tied]
        correlation = max(known[1:] @ known[:-1] / (known @ known + 1e-300), 0)
        term[~tied] = correlation * np.interp(np.flatnonzero(~tied), np.flatnonzero(tied), known)
    moved = given.moved(given.centers.new_tensor(steps))
    rotations = cameras.rotations.where(is_tied[:, None, None], moved.rotations)
    return replace(cameras, rotations=rotations, centers=moved.centers)
