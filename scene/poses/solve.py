"""Poses, lenses and points from photos alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scene.lens import Lens
from scene.poses.cameras import CX, CY, FX, FY, IS_FISHEYE, K1, Cameras
from scene.poses.global_start import global_start
from scene.poses.incremental import grown, incremental_start
from scene.poses.keypoints import MOST_KEYPOINTS, Keypoints, PhotoPixels, find_keypoints
from scene.poses.lens_terms import FreeTerms, fixed_by_data, is_fisheye, lens_of, terms_of, with_zoom
from scene.poses.matching import Matches, match_pairs, overlapping_pairs, sequence_candidates
from scene.poses.model import ROBUST_PX, ROUGH_TRACKS, SparseModel
from scene.poses.two_view import likeliest_zoom, verified
from scene.poses.verdict import LEAST_PARALLAX, check_solved, doubts, no_poses, rigid_part, without_doubtful_photos
from scene.prepare.stage import stage
from utils.user_error import UserError

_USUAL_FOCAL = {False: 0.9, True: 0.45}  # in long sides, of a perspective lens and of a fisheye
_FOCAL_DOUBT = {False: 0.7, True: 0.15}  # the logarithm of an unsurprising error, of that and of a stated one
_RESTART_ZOOM = 1.15  # a start from a focal length that was this far off is made again
_STRONG_BARREL, _MOST_PLACED = 0.05, 0.8  # fractions of the corner's distance from the centre, and of the photos
_ENOUGH_SEEDS = 1000  # in a photo
_SPREAD = 4.0  # of the solved cameras: their root mean square distance from their middle


class PhotoLens(NamedTuple):
    name: str
    group: int  # photos of one size from one lens have one number
    focal: float | None = None  # in long sides, where the file states it


@dataclass(frozen=True)
class SolveOptions:
    camera_model: str = "OPENCV"  # one of COLMAP's; or auto, which is that, or OPENCV_FISHEYE if that fits better
    is_sequence: bool = False  # look only at photos near in order, and at a few spread over the whole
    is_incremental: bool = False


@dataclass(frozen=True)
class Solution:
    lenses: list[Lens | None]  # at the pictures' sizes, and None for a photo that was left out
    world_to_camera: np.ndarray  # [N, 4, 4]
    points: np.ndarray  # [P, 3]
    colors: np.ndarray  # uint8 [P, 3]
    errors_px: np.ndarray  # [P]
    point_of: np.ndarray  # [O], never falling
    photo_of: np.ndarray  # [O]
    pixels: np.ndarray  # [O, 2]
    warnings: list[str]


def solve_poses(
    pictures: Iterable[PhotoPixels], photos: list[PhotoLens], options: SolveOptions, device: torch.device
) -> Solution:
    """The same inputs give the same bytes on one kind of device."""
    with stage(f"Finding keypoints in {len(photos):,} photos"):
        keypoints = find_keypoints(pictures, MOST_KEYPOINTS, device)
    with stage("Matching"):
        candidates = sequence_candidates(len(photos)) if options.is_sequence else ~np.eye(len(photos), dtype=bool)
        matches = match_pairs(keypoints, overlapping_pairs(keypoints, candidates))
    with stage(f"Solving {len(photos):,} poses {'in turn' if options.is_incremental else 'at once'}"):
        if options.camera_model != "auto":
            return _solution(*solved_model(keypoints, matches, photos, options), options.camera_model)
        return _solution(*_with_the_better_lens(keypoints, matches, photos, options))


def _with_the_better_lens(
    keypoints: Keypoints, matches: Matches, photos: list[PhotoLens], options: SolveOptions
) -> tuple[SparseModel, list[str], str]:
    """A fisheye is tried where a perspective lens places too few photos, or needs a strong distortion."""
    found, refusals = [], []
    for camera_model in ("OPENCV", "OPENCV_FISHEYE"):
        try:
            model, warnings = solved_model(keypoints, matches, photos, replace(options, camera_model=camera_model))
        except UserError as refusal:
            refusals.append(refusal)
            continue
        found.append((model, warnings, camera_model))
        lenses, sizes = model.cameras.lenses[model.is_placed], keypoints.photo_sizes[model.is_placed]
        barrel = -lenses[:, K1] * (sizes.norm(dim=1) / 2 / lenses[:, FX]).square()
        if barrel.median() < _STRONG_BARREL and model.is_placed.float().mean() > _MOST_PLACED:
            break
    if not found:
        raise refusals[0]
    return max(found, key=lambda each: len(each[0].agreeing(matches, ROBUST_PX).pair_of))


def solved_model(
    keypoints: Keypoints, matches: Matches, photos: list[PhotoLens], options: SolveOptions
) -> tuple[SparseModel, list[str]]:
    """With the verdict's warnings."""
    groups = torch.tensor([photo.group for photo in photos], device=keypoints.pixels.device)
    cameras, allowed = _guessed_cameras(keypoints, matches, photos, groups, options), terms_of(options.camera_model)
    free: FreeTerms = [("focal", groups)]
    for _ in range(2):
        model, inliers = started_model(keypoints, matches, cameras, free, options)
        model, free = with_zoom(model, free, 2 * ROBUST_PX)
        free, _ = fixed_by_data(model, free, groups, allowed & {"k1", "k2"}, 2 * ROBUST_PX)
        model = model.adjusted(2 * ROBUST_PX, 20, free)
        zoom = (model.cameras.lenses[:, FX] / cameras.lenses[:, FX]).log()[model.is_placed].abs().mean().exp()
        if zoom < _RESTART_ZOOM:
            break
        cameras = Cameras.at_origin(model.cameras.lenses)

    tolerance_px = keypoints.tolerance_px
    model = without_doubtful_photos(model.triangulated(inliers, tolerance_px), inliers)
    check_solved(model)
    model = grown(model, inliers, 2 * tolerance_px)
    model = model.retriangulated(matches).adjusted(ROBUST_PX, 4, free)
    more, focal_doubt = fixed_by_data(model, free, groups, allowed, ROBUST_PX)
    model = model.adjusted(ROBUST_PX, 6, more).retriangulated(matches).adjusted(ROBUST_PX, 12, more, gain=3e-4)
    whole = without_doubtful_photos(model.filtered(tolerance_px), inliers)
    check_solved(whole)
    rigid = rigid_part(whole)
    check_solved(rigid)
    return rigid, doubts(whole, rigid, inliers, [photo.name for photo in photos], focal_doubt)


def _guessed_cameras(
    keypoints: Keypoints, matches: Matches, photos: list[PhotoLens], groups: Tensor, options: SolveOptions
) -> Cameras:
    """With square pixels, no distortion, and the focal length that the pairs within each group agree on."""
    sizes, fisheye = keypoints.photo_sizes, is_fisheye(options.camera_model)
    lenses = sizes.new_zeros(len(photos), IS_FISHEYE + 1)
    focals = sizes.amax(dim=1) * sizes.new_tensor([photo.focal or _USUAL_FOCAL[fisheye] for photo in photos])
    lenses[:, FX], lenses[:, FY], lenses[:, CX : CY + 1], lenses[:, IS_FISHEYE] = focals, focals, sizes / 2, fisheye
    cameras, zooms = Cameras.at_origin(lenses), torch.ones_like(focals)
    for group, is_stated in {photo.group: photo.focal is not None for photo in photos}.items():
        within = (groups[matches.pairs] == group).all(dim=1)
        search = (keypoints.pixels, matches, within, keypoints.tolerance_px / 2, _FOCAL_DOUBT[is_stated])
        zooms[groups == group] = likeliest_zoom(cameras, *search)
    return cameras.zoomed(zooms)


def started_model(
    keypoints: Keypoints, matches: Matches, cameras: Cameras, free: FreeTerms, options: SolveOptions
) -> tuple[SparseModel, Matches]:
    """A model that is right to about a pixel, on few tracks, and the verified matches. Only the lenses are given."""
    tolerance_px = keypoints.tolerance_px
    inliers, poses = verified(cameras.rays(keypoints.pixels), matches, tolerance_px)
    model = SparseModel.empty(keypoints, cameras, poses.new_zeros(len(cameras), dtype=torch.bool))
    if len(inliers.pairs) < 2:
        raise no_poses(len(cameras))
    if options.is_incremental:
        model, trusted = incremental_start(model, inliers, poses, 2 * tolerance_px), inliers
    else:
        model, trusted = global_start(model, inliers, poses)
    model = model.triangulated(trusted, 8 * tolerance_px).thinned(ROUGH_TRACKS).adjusted(tolerance_px, 30, free)
    model = model.triangulated(inliers, 3 * tolerance_px).thinned(ROUGH_TRACKS).adjusted(2 * ROBUST_PX, 20, free)
    if not model.tracks.count:
        raise no_poses(len(cameras))
    return model, inliers


def _is_seed(model: SparseModel) -> Tensor:
    """[P]: the points to start training from. Their distance is known, and they have a third view.

    A false match gives a point of two views, and then a floater. It is kept only in a photo that has few others.
    """
    tracks, is_deep = model.tracks, model.parallax() > LEAST_PARALLAX
    is_sure = is_deep & (tracks.lengths > 2)
    is_poor = torch.bincount(tracks.photo_of[is_sure[tracks.track_of]], minlength=tracks.photo_count) < _ENOUGH_SEEDS
    return is_sure | (is_deep & (tracks.sums(is_poor[tracks.photo_of].long()) > 0))


def _solution(model: SparseModel, warnings: list[str], camera_model: str) -> Solution:
    """About the middle of the cameras."""
    model = model.with_tracks(*model.tracks.where(_is_seed(model)[model.tracks.track_of]))
    centers, tracks, sizes = model.cameras.centers[model.is_placed], model.tracks, model.keypoints.photo_sizes
    middle = centers.mean(dim=0)
    scale = _SPREAD / (centers - middle).square().sum(dim=1).mean().sqrt()
    cameras = replace(model.cameras, centers=scale * (model.cameras.centers - middle))
    described = zip(cameras.lenses.tolist(), sizes.long().tolist(), model.is_placed.tolist(), strict=True)
    lenses = [
        lens_of(values, width, height, camera_model) if is_placed else None
        for values, (width, height), is_placed in described
    ]
    errors_px = tracks.sums((1e6 * model.errors_px()).long()) / (1e6 * tracks.lengths)
    pixels = model.keypoints.pixels.flatten(0, 1)[tracks.keypoints]
    of_points = scale * (model.points - middle), model.colors(), errors_px
    world_to_camera, points, colors, errors, point_of, photo_of, places = (
        each.cpu().numpy() for each in (cameras.world_to_camera, *of_points, tracks.track_of, tracks.photo_of, pixels)
    )
    return Solution(lenses, world_to_camera, points, colors, errors, point_of, photo_of, places, warnings)
