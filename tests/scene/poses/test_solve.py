from dataclasses import replace

import numpy as np
import pytest
import torch

from rasterizer.debug import debug_mode
from scene.poses.cameras import FX, FY, K1, Cameras
from scene.poses.keypoints import PhotoPixels
from scene.poses.solve import PhotoLens, SolveOptions, _solution, solve_poses, solved_model
from scene.poses.verdict import check_solved
from tests.scene.poses.made_up import (
    FISHEYE,
    PINHOLE,
    facing,
    normal,
    observed,
    orbit,
    pose_errors,
    room_pictures,
    speckles,
)
from utils.user_error import UserError

POINTS = 0.9 * normal(200, 3)
BOTH_MAPPERS = pytest.mark.parametrize("is_incremental", [False, True])


def photos(count):
    return [PhotoLens(f"{number}.jpg", 0) for number in range(count)]


def solved(cameras, points=POINTS, *, options=None, **how):
    return solved_model(*observed(cameras, points, **how), photos(len(cameras)), options or SolveOptions())


def solution_of(pictures, device, **options):
    return solve_poses(pictures, photos(len(pictures)), SolveOptions(**options), torch.device(device))


def assert_recovered(model, true):
    degrees, distance = pose_errors(model.cameras, true)
    assert model.is_placed.all() and degrees < 0.1 and distance < 0.01
    torch.testing.assert_close(model.cameras.lenses[:, :K1], true.lenses[:, :K1], rtol=0.005, atol=0)


@BOTH_MAPPERS
def test_poses_and_a_distorting_lens_are_recovered(is_incremental, device):
    true = orbit(12, [560.0, 560, 400, 300, -0.12, 0, 0, 0, 0, 0], device)
    model, warnings = solved(true, options=SolveOptions(is_incremental=is_incremental))
    assert_recovered(model, true)
    assert not warnings and float(model.cameras.lenses[0, K1]) == pytest.approx(-0.12, abs=0.01)


def test_a_fisheye_is_recovered(device):
    true = orbit(12, [*FISHEYE[:1] * 2, 400, 300, 0.05, 0, 0, 0, 0, 1], device)
    assert_recovered(solved(true, 1.6 * POINTS, options=SolveOptions("OPENCV_FISHEYE"))[0], true)


@BOTH_MAPPERS
def test_pixels_stay_square_on_a_level_orbit(is_incremental, device):
    true = orbit(12, device=device, wobble=0)
    model, _ = solved(true, options=SolveOptions(is_incremental=is_incremental))
    assert_recovered(model, true)
    assert torch.equal(model.cameras.lenses[:, FX], model.cameras.lenses[:, FY])


def test_a_zoom_gives_each_photo_its_focal_length(device):
    true = orbit(12, device=device).zoomed(torch.linspace(0.85, 1.3, 12, dtype=torch.float64, device=device))
    assert_recovered(solved(true)[0], true)


@BOTH_MAPPERS
def test_a_part_that_hangs_by_one_photo_is_named_and_left_out(is_incremental, device):
    true, photo, is_early = orbit(12, device=device, degrees=200), torch.arange(12)[:, None], torch.arange(300) < 180
    sees = torch.where(is_early, photo <= 8, photo >= 8)
    model, warnings = solved(true, 0.8 * normal(300, 3), sees=sees, options=SolveOptions(is_incremental=is_incremental))
    assert model.is_placed.tolist() == [True] * 9 + [False] * 3
    assert pose_errors(model.cameras, true, model.is_placed)[0] < 0.2
    (warning,) = warnings
    assert "3 of 12 photos" in warning and "9.jpg" in warning and (is_incremental or "too loosely" in warning)


@BOTH_MAPPERS
def test_a_camera_that_only_turns_is_refused(is_incremental, device):
    turning = facing(torch.zeros(8, 3).double(), orbit(8, degrees=100, wobble=0.3).centers, PINHOLE, device)
    with pytest.raises(UserError, match="turning on the spot"):
        solved(turning, 3 * normal(1500, 3), options=SolveOptions(is_incremental=is_incremental))


def test_pictures_give_their_poses_and_the_same_bytes_on_any_number_of_threads(device):
    (pictures, true), before, solutions = room_pictures(), torch.get_num_threads(), []
    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            solutions.append(solution_of(pictures, device))
    finally:
        torch.set_num_threads(before)
    first, second = solutions
    degrees, distance = pose_errors(Cameras.of_poses(torch.from_numpy(first.world_to_camera), true.lenses), true)
    assert degrees < 0.5 and distance < 0.03 and first.lenses[0].fx == pytest.approx(150, rel=0.03)
    for name, value in vars(first).items():
        assert np.array_equal(value, getattr(second, name)), name


def test_a_blank_photo_among_good_ones_is_named_and_left_out(device):
    pictures = [*room_pictures()[0], PhotoPixels(np.zeros((120, 160, 3), np.uint8))]
    solution = solution_of(pictures, device)
    assert [lens is None for lens in solution.lenses] == [False] * 6 + [True] and "6.jpg" in solution.warnings[0]


@BOTH_MAPPERS
@pytest.mark.parametrize(
    "pictures",
    [
        [np.zeros((1, 1, 3), np.uint8)] * 3,
        [speckles(5, 40)] * 3,
        [np.full((60, 80, 3), 90, np.uint8)] * 4,
        [speckles(80, 60, seed) for seed in range(4)],
        [speckles(80, 60)],
        [speckles(80, 60)] * 2,
        [speckles(80, 60)] * 4,
    ],
    ids=["one pixel", "a sliver", "blank", "unrelated", "one", "two", "all the same"],
)
def test_photos_that_give_no_poses_get_a_clear_error(pictures, is_incremental, device):
    with pytest.raises(UserError, match="Take sharp photos"):
        solution_of([PhotoPixels(rgb) for rgb in pictures], device, is_incremental=is_incremental)


def test_every_stage_passes_in_the_checked_build(device):
    pictures, _ = room_pictures(4, 131, 97)
    with debug_mode():
        assert all(solution_of(pictures, device).lenses)


@pytest.mark.parametrize(("sure", "place", "are_kept"), [(200, 1e4, False), (200, 0.0, True), (1600, 0.0, False)])
def test_points_of_two_views_refuse_no_video_and_seed_only_photos_that_have_few(sure, place, are_kept):
    model, _ = solved(orbit(12, PINHOLE), 0.6 * normal(sure, 3))
    tracks, count = model.tracks, 12 * model.tracks.count
    pairs = replace(
        tracks, keypoints=tracks.keypoints[:2].repeat(count), track_of=torch.arange(2 * count) // 2, count=count
    )
    points = torch.cat([model.points, model.points.new_full((count, 3), place)])  # far ones have no parallax
    crowded = replace(model, tracks=tracks.followed_by(pairs), points=points)
    check_solved(crowded)
    assert len(_solution(crowded, [], "OPENCV").points) == len(_solution(model, [], "OPENCV").points) + are_kept * count
