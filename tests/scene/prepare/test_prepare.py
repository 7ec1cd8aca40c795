import re
import sys

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from scene.prepare.gather_photos import copy_photos, extract_frames
from scene.prepare.make_capture import make_capture
from scene.prepare.settings import PrepareSettings
from scene.prepare.solve_poses import photo_pairs
from scripts.prepare import main
from tests.scene.small_capture import noise, open_at, save, write_photos
from utils.user_error import UserError

FOCAL_PX = 260
# Cameras that only shift, or whose axes all meet, leave the focal length open, and solving them fails now and then.
CENTERS = np.array([[-1.2, 0, 0], [-0.6, 0.6, 0.4], [0, -0.3, -0.3], [0.6, 0.5, 0.2], [1.2, -0.4, 0.5]])
TURNS = np.array([[0.1, 0.25, 0.1], [0.2, 0, -0.1], [-0.15, 0.1, 0.2], [0, -0.2, 0], [-0.1, -0.15, -0.2]])


def photograph_corner(center, turn=(0, 0, 0)):
    """Two blotchy walls that meet at x = 0, z = 5, seen from `center` along z, turned by a rotation vector."""
    x, y = np.meshgrid((np.arange(240) - 119.5) / FOCAL_PX, (np.arange(180) - 89.5) / FOCAL_PX)
    x, y, z = np.tensordot(cv2.Rodrigues(np.float64(turn))[0], [x, y, np.ones_like(x)], 1)
    depth = np.minimum(*((5 - center[2] - side * center[0]) / (z + side * x) for side in (-1, 1)))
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


@pytest.mark.parametrize("mapper", ["global", "incremental"])
def test_command_solves_poses_and_reports_how_many(tmp_path, monkeypatch, capsys, mapper):
    pytest.importorskip("pycolmap")
    monkeypatch.setattr("scene.prepare.solve_poses._PHOTOS_AT_ONCE", 4)
    monkeypatch.setattr("scene.prepare.solve_poses._PAIRS_AT_ONCE", 8)
    for index, (center, turn) in enumerate(zip(CENTERS, TURNS, strict=True)):
        save(tmp_path / f"my photos/写真 ({index}).png", photograph_corner(center, turn))
    save(tmp_path / "my photos/写真 (9).png", np.full((180, 240, 3), 99, np.uint8))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys,
        "argv",
        ["prepare.py", "source=my photos", "output=my scan", "camera_model=SIMPLE_PINHOLE", f"mapper={mapper}"],
    )
    main()
    printed = capsys.readouterr().out
    assert "Registered 5 of 6 photos" in printed and printed.endswith("train.py scene.path='my scan'\n")
    solved = np.array([view.camera.center.numpy() for view in open_at("my scan").views])
    assert len({view.recipe.lens for view in open_at("my scan").views}) == 1
    assert open_at("my scan").views[0].camera.fx == pytest.approx(FOCAL_PX, rel=0.05)
    assert len(re.findall(r"^(Copying|Finding|Matching|Solving) .*: [\d.]+ s$", printed, re.MULTILINE)) == 4
    true_gaps, gaps = (np.linalg.norm(places[1:] - places[0], axis=1) for places in (CENTERS, solved))
    np.testing.assert_allclose(gaps / gaps[-1], true_gaps / true_gaps[-1], atol=0.03)


def test_a_sequence_is_matched_with_its_neighbours_and_with_places_that_it_may_return_to():
    pairs = photo_pairs(150, sequential=True)
    assert {(7, 8), (7, 11), (0, 148)} <= set(pairs) and len(pairs) == len(set(pairs)) < 2000
    assert len(photo_pairs(150, sequential=False)) == 150 * 149 / 2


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


@pytest.mark.parametrize(
    "setting", [{"frames": 2}, {"max_size": -1}, {"camera_model": "GOPRO"}, {"matching": "all"}, {"mapper": "x"}]
)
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
    save(source / "IMG_1.HEIC", noise(), quality=-1, chroma=444)
    (source / "IMG_1.DNG").touch()
    copy_photos(source, target, 64)
    assert (target / "plain.jpg").read_bytes() == (source / "plain.jpg").read_bytes()
    with Image.open(target / "turned.png") as image:
        assert np.array_equal(image, np.rot90(noise(), -1)) and 0x0112 not in image.getexif()
    assert np.array_equal(cv2.imread(str(target / "web.webp.png"))[..., ::-1], noise())
    assert {cv2.imread(str(target / name)).shape for name in large} == {(48, 64, 3)}
    assert np.abs(cv2.imread(str(target / "IMG_1.HEIC.jpg"))[..., ::-1] - noise().astype(int)).mean() < 6
    assert "1 raw files or pictures in other formats are left out" in capsys.readouterr().out


def test_depth_maps_and_masks_are_not_taken_for_photos(tmp_path):
    photos = ["a.color.png", "depth of field.png", "face_mask.png"]
    write_photos(
        tmp_path / "source", [*photos, "depth/a.png", "masks/a.png", "a.color_mask.png", "a.color.png.mask.png"]
    )
    for name in ("a.depth.png", "depth000001.png"):
        save(tmp_path / "source" / name, np.full((32, 48), 1500, np.uint16))
    copy_photos(tmp_path / "source", tmp_path / "target", 0)
    assert sorted(path.name for path in (tmp_path / "target").iterdir()) == photos


def hdr_signal(srgb, transfer):
    """BT.2100's encoding of sRGB colours [N, 3], with white at 203 nits."""
    linear = np.where(srgb > 10, ((srgb / 255 + 0.055) / 1.055) ** 2.4, srgb / 255 / 12.92)
    nits = 203 * linear @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]).T
    if transfer == "smpte2084":
        power = (nits / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    scene = nits / 1000 * ((nits / 1000 @ [0.2627, 0.6780, 0.0593]).clip(1e-9) ** (-0.2 / 1.2))[:, None]
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    )


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_video_is_tone_mapped_to_srgb(tmp_path, capsys, transfer):
    colors = np.array([[200, 30, 30], [40, 170, 60], [40, 60, 200], [128] * 3, [0] * 3, [255] * 3, [400] * 3])
    red, _, blue = (signal := hdr_signal(colors, transfer)).T
    luma = signal @ [0.2627, 0.6780, 0.0593]
    planes = 64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746
    frame = av.VideoFrame(16 * len(colors), 16, "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(np.tile(np.resize(values.round().astype("<u2").repeat(16), plane.line_size // 2), 16))
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        options = {"qp": "0", "color_trc": transfer, "color_primaries": "bt2020", "colorspace": "bt2020nc"}
        stream = container.add_stream("libx264", rate=30, options=options)
        stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, "yuv444p10le"
        for frame.pts in range(3):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    extract_frames(tmp_path / "a.mov", tmp_path / "frames", 3, 0)
    found = cv2.imread(str(tmp_path / "frames/frame_000000.jpg"))[8, 8::16, ::-1].astype(int)
    assert np.abs(found[:5] - colors[:5]).max() <= 5 and "HDR" in capsys.readouterr().out
    assert 235 < found[5].min() <= found[5].max() < found[6].min()  # white, with room for highlights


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
