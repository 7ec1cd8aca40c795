import sys

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from scene.prepare.gather_photos import copy_photos, extract_frames
from scene.prepare.make_capture import make_capture
from scene.prepare.settings import PrepareSettings
from scripts.prepare import main
from tests.scene.small_capture import noise, open_at, save, write_photos
from utils.user_error import UserError


def photograph_corner(center):
    """Two blotchy walls that meet at x = 0, z = 5, seen along z from `center`."""
    x, y = np.meshgrid((np.arange(240) - 119.5) / 260, (np.arange(180) - 89.5) / 260)
    depth = np.minimum(*((5 - center[2] - side * center[0]) / (1 + side * x) for side in (-1, 1)))
    columns, rows = (np.float32(48 + 11 * (start + depth * ray)) for start, ray in zip(center, (x, y), strict=False))
    return cv2.remap(noise(size=(96, 96)), columns, rows, cv2.INTER_CUBIC)


def write_video(path, frames, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "12"})
        stream.height, stream.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def test_command_solves_poses_and_reports_how_many(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pycolmap")
    centers = np.array([[0.45 * index - 0.9, 0.3 * (index % 2), 0] for index in range(5)])
    for index, center in enumerate(centers):
        save(tmp_path / f"my photos/写真 ({index}).png", photograph_corner(center))
    save(tmp_path / "my photos/写真 (9).png", np.full((180, 240, 3), 99, np.uint8))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "argv", ["prepare.py", "source=my photos", "output=my scan", "camera_model=SIMPLE_PINHOLE"]
    )
    main()
    printed = capsys.readouterr().out
    assert "Registered 5 of 6 photos" in printed and printed.endswith("train.py scene.path='my scan'\n")
    solved = np.array([view.camera.center.numpy() for view in open_at("my scan").views])
    true_gaps, gaps = (np.linalg.norm(places[1:] - places[0], axis=1) for places in (centers, solved))
    np.testing.assert_allclose(gaps / gaps[-1], true_gaps / true_gaps[-1], atol=0.03)


def test_photos_that_cannot_be_solved_leave_nothing_behind(tmp_path):
    pytest.importorskip("pycolmap")
    write_photos(tmp_path / "photos")
    with pytest.raises(UserError, match="no poses could be solved for the 4 photos"):
        make_capture(PrepareSettings(str(tmp_path / "photos"), str(tmp_path / "capture")))
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_an_existing_folder_is_never_written_into(tmp_path):
    write_photos(tmp_path)
    with pytest.raises(UserError, match="already exists"):
        make_capture(PrepareSettings(str(tmp_path), str(tmp_path)))


def test_missing_pycolmap_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    with pytest.raises(UserError, match="pip install pycolmap"):
        make_capture(PrepareSettings(str(tmp_path), str(tmp_path / "capture")))


@pytest.mark.parametrize("setting", [{"frames": 2}, {"max_size": -1}, {"camera_model": "GOPRO"}, {"matching": "all"}])
def test_bad_settings_are_refused_by_key(setting):
    with pytest.raises(UserError, match=f"^{next(iter(setting))} is"):
        PrepareSettings("a", "b", **setting)


def test_photos_are_turned_upright_and_shrunk_or_else_copied(tmp_path, capsys):
    source, target = tmp_path / "source", tmp_path / "target"
    large = [f"sub/large.{suffix}" for suffix in ("JPG", "png", "tif", "ppm", "bmp")]
    write_photos(source, large, (128, 96))
    save(source / "plain.jpg", noise())
    save(source / "turned.png", noise(), orientation=6)
    save(source / "web.webp", noise(), lossless=True)
    (source / "IMG_1.HEIC").touch()
    copy_photos(source, target, 64)
    assert (target / "plain.jpg").read_bytes() == (source / "plain.jpg").read_bytes()
    with Image.open(target / "turned.png") as image:
        assert np.array_equal(image, np.rot90(noise(), -1)) and 0x0112 not in image.getexif()
    assert np.array_equal(cv2.imread(str(target / "web.webp.png"))[..., ::-1], noise())
    assert {cv2.imread(str(target / name)).shape for name in large} == {(48, 64, 3)}
    assert "1 HEIC or raw files are left out" in capsys.readouterr().out


def test_video_keeps_the_sharpest_frame_of_each_stretch(tmp_path):
    sharp = photograph_corner([0, 0, 0])
    write_video(tmp_path / "a.mp4", [sharp if index in (1, 7, 8) else cv2.blur(sharp, (7, 7)) for index in range(12)])
    extract_frames(tmp_path / "a.mp4", tmp_path / "frames", 3, 0)
    assert sorted(int(path.stem[6:]) for path in (tmp_path / "frames").iterdir()) == [1, 7, 8]


def test_portrait_video_is_turned_upright(tmp_path):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV cannot write a rotation")
    upright = photograph_corner([0, 0, 0])
    write_video(tmp_path / "a.mp4", [np.rot90(upright).copy()] * 3, rotation=-90)
    extract_frames(tmp_path / "a.mp4", tmp_path / "frames", 10, 0)
    with Image.open(tmp_path / "frames/frame_000002.jpg") as image:
        assert np.abs(np.array(image, int) - upright).mean() < 15


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"not a video")
    with pytest.raises(UserError, match="as a video"):
        extract_frames(tmp_path / "a.mp4", tmp_path / "frames", 3, 0)
