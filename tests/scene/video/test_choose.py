import cv2
import numpy as np
import pytest

from scene.video import choose_frames, cut_frames
from scene.video.picture_format import PictureFormat
from scene.video.video_file import VideoFile
from tests.scene.video.small_video import HEIGHT, WIDTH, pan, window, write_video
from utils.user_error import UserError


def chosen(tmp_path, frames, count):
    return np.array([frame.number for frame in choose_frames(write_video(tmp_path / "a.mp4", frames), count, 0)])


def test_sharp_frames_are_preferred(tmp_path):
    sharp = [1, 7, 11, 18, 22]
    frames = [frame if index in sharp else cv2.blur(frame, (7, 1)) for index, frame in enumerate(pan(25))]
    assert chosen(tmp_path, frames, 5).tolist() == sharp


@pytest.mark.parametrize(("tremor_px", "count"), [(0, 50), (0.15, 30)])
def test_a_pause_gives_one_frame(tmp_path, tremor_px, count):
    tremor = np.random.default_rng(0).uniform(-tremor_px, tremor_px, (100, 2))
    frames = [*pan(10, 4), *(window(40 + x, y) for x, y in tremor), *pan(21, 4)[11:]]
    numbers = chosen(tmp_path, frames, count)
    assert len(numbers) >= 20 and ((numbers >= 10) & (numbers < 110)).sum() == 1


def test_a_quick_pan_gets_more_frames(tmp_path):
    places = np.cumsum([0.3] * 130 + [5] * 30 + [0.3] * 130)
    numbers = chosen(tmp_path, [window(x) for x in places], 20)
    assert len(numbers) == 20 and np.diff(places[numbers]).max() < 2 * np.ptp(places) / 20


@pytest.mark.parametrize("motion", ["zoom", "turntable"])
def test_motion_without_a_shift_counts(tmp_path, motion):
    def frame(time):
        change = cv2.getRotationMatrix2D(
            (WIDTH / 2, HEIGHT / 2), *((0, 1.02**time) if motion == "zoom" else (4 * time, 1))
        )
        moved = cv2.warpAffine(window(0), change, (WIDTH, HEIGHT))
        subject = cv2.circle(
            np.zeros_like(moved), (WIDTH // 2, HEIGHT // 2), 99 if motion == "zoom" else 16, (1, 1, 1), -1
        )
        return np.where(subject, moved, window(0))

    numbers = chosen(tmp_path, [frame(max(0, time)) for time in range(-30, 30)], 10)
    assert len(numbers) == 10 and (numbers < 30).sum() <= 1


@pytest.mark.parametrize("step", [12, 45])  # which optical flow can follow, and cannot
def test_a_slide_show_loses_no_two_neighbours(tmp_path, step):
    frames = [cv2.blur(frame, (5, 5)) if 10 <= index < 16 else frame for index, frame in enumerate(pan(37, step))]
    numbers = chosen(tmp_path, frames, 30)
    assert len(numbers) == 30 and np.diff([-1, *numbers, 37]).max() == 2


def test_a_slide_show_gives_each_photo_once(tmp_path):
    assert (chosen(tmp_path, [frame for frame in pan(12, 45) for _ in range(9)], 30) // 9).tolist() == list(range(12))


def test_a_still_video_is_refused(tmp_path):
    with pytest.raises(UserError, match="hardly moves"):
        chosen(tmp_path, [window(0)] * 20, 10)


@pytest.mark.parametrize(
    ("name", "x264", "is_divisible"),
    [
        ("a.mp4", "keyint=24", True),
        ("a.mkv", "keyint=26:open-gop=1", True),
        ("a.ts", "keyint=24", True),
        ("a.mp4", "keyint=24:intra-refresh=1", False),
        ("a.h264", "keyint=24", False),
    ],
)
def test_any_number_of_cores_gives_the_frames_of_one_decoder(tmp_path, monkeypatch, name, x264, is_divisible):
    video, results = write_video(tmp_path / name, pan(260), x264), []
    for cores in (1, 5):
        monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda cores=cores: cores)
        results.append([(frame.number, frame.pixels.tobytes()) for frame in choose_frames(video, 40, 0)])
    cut = cut_frames(video, [number for number, _ in results[0]], 0)
    assert results[0] == results[1] == [(frame.number, frame.pixels.tobytes()) for frame in cut]
    lengths = VideoFile(video).map_segments(lambda frames: [sum(1 for _ in frames)], 96)
    assert sum(lengths) == 260 and len(lengths) == (3 if is_divisible else 1)


@pytest.mark.parametrize(("max_size", "conversions"), [(0, 10), (32, 30)])
def test_a_steady_video_is_decoded_once_and_large_frames_are_held_small(tmp_path, monkeypatch, max_size, conversions):
    calls = []
    for owner, name in ((VideoFile, "map_segments"), (PictureFormat, "pixels")):
        inner = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, inner=inner, **k: calls.append(inner.__name__) or inner(*a, **k))
    assert len(choose_frames(write_video(tmp_path / "a.mp4", pan(240)), 10, max_size)) == 10
    assert calls.count("map_segments") == 1 and calls.count("pixels") == conversions
