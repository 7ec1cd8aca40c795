import json
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import torch

from apps.rendering.fast_png import png_rows, save_png_rows
from apps.rendering.frame_writers import frame_writers
from apps.rendering.sequence import render_sequence
from apps.rendering.settings import RenderSettings
from apps.rendering.shots import frame_names
from apps.rendering.video import video_frame, video_size, write_video
from runs.open import open_run
from runs.run import RunCamera
from runs.save import save_description, save_model
from utils.user_error import UserError


@pytest.fixture
def run(tmp_path, random_model, ring_cameras):
    names = ["cam0/写真 (1).JPG", "cam1/写真 (1).JPG", *(f"f.{index}.png" for index in range(6))]
    cameras = [RunCamera(name, camera, "cam" in name) for name, camera in zip(names, ring_cameras(), strict=True)]
    save_description(tmp_path / "run: é", {}, cameras)
    save_model(tmp_path / "run: é", 3, random_model(), None, None)
    return open_run(tmp_path / "run: é", torch.device("cpu"))


def read_png(path):
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1] / 255


def read_video(path):
    with av.open(str(path)) as file:
        context = file.streams.video[0].codec_context
        assert (context.name, context.pix_fmt) == ("h264", "yuv420p")
        return np.stack([frame.to_ndarray(format="rgb24", src_colorspace="ITU709") for frame in file.decode()]) / 255


def test_held_out_views_keep_their_names_and_values(run):
    folder = render_sequence(run, RenderSettings(path="test", raw=["features", "depth", "alpha"]))
    assert folder == run.folder / "renders/test"
    assert len(list((folder / "rgb").rglob("*.png"))) == 2
    view = run.model.render(run.cameras[1].camera)
    features = view.features.permute(1, 2, 0)
    colors = run.palette.colorize(features, run.model.decoder) * view.alpha[..., None]
    name = "cam1/写真 (1)"
    assert np.abs(read_png(folder / f"rgb/{name}.png") - view.rgb.clamp(0, 1).permute(1, 2, 0).numpy()).max() < 0.003
    assert np.abs(read_png(folder / f"features/{name}.png") - colors.numpy()).max() < 0.003
    assert np.abs(np.load(folder / f"raw_features/{name}.npy") - run.model.decode(features).numpy()).max() < 0.01
    depth, alpha = (np.load(folder / f"raw_{kind}/{name}.npy") for kind in ("depth", "alpha"))
    assert np.allclose(depth * alpha, view.depth.numpy(), atol=1e-5)


def test_the_video_shows_the_panels_side_by_side(run):
    folder = render_sequence(run, RenderSettings(frames=3, downscale=0.5))
    video = read_video(folder / "video.mp4")
    frame = np.hstack([read_png(folder / panel / "00002.png") for panel in ("rgb", "features", "depth")])
    assert video.shape == (3, 50, 3 * 66, 3)
    assert frame.std() > 0.1
    assert np.abs(video[2] - frame).mean() < 0.03


def test_video_keeps_colours_at_odd_and_mixed_sizes(tmp_path, device):
    size, colors = video_size(33, 17), [(200, 30, 90), (10, 220, 40), (255, 255, 255), (0, 0, 255)]
    with write_video(tmp_path / "v.mp4", *size, 30) as append:
        for color, shape in zip(colors, [(17, 33), (90, 90), (9, 11), (2000, 4000)], strict=True):
            picture = torch.tensor(color, dtype=torch.uint8, device=device).expand(*shape, 3)
            append(video_frame(picture, *size).cpu().numpy())
    video = 255 * read_video(tmp_path / "v.mp4")
    assert video.shape == (4, 18, 34, 3)
    assert video[:, 8, 16] == pytest.approx(np.array(colors), abs=6)
    assert video[1, :, :4].max() < 20


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (40, 53)])
def test_a_png_holds_every_byte(tmp_path, device, shape, monkeypatch):
    monkeypatch.setattr("apps.rendering.fast_png._CHUNK_BYTES", 1000)
    picture = torch.randint(256, (*shape, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    save_png_rows(tmp_path / "a.png", png_rows(picture.to(device)).cpu().numpy())
    assert np.array_equal(read_png(tmp_path / "a.png"), picture.numpy() / 255)


def test_frames_reach_the_video_in_order_and_few_wait(monkeypatch, device):
    monkeypatch.setattr("apps.rendering.frame_writers.WAITING_BYTES", 30)
    video, files = [], []
    with frame_writers(lambda planes: video.append(int(planes[0]))) as write_frame:
        for number in range(50):
            frame = torch.full((5,), number, dtype=torch.uint8, device=device)
            write_frame(frame, [(lambda values: files.append(int(values[0])), frame)])
            assert min(len(video), len(files)) >= number - 2
    assert video == sorted(files) == list(range(50))


def test_a_frame_that_cannot_be_written_leaves_the_earlier_render(run, monkeypatch):
    folder = render_sequence(run, RenderSettings(frames=1))

    def fail_last(path, rows):
        if path.stem == "00002":
            raise UserError("the disk is full")

    monkeypatch.setattr("apps.rendering.sequence.save_png_rows", fail_last)
    with pytest.raises(UserError, match="disk is full"):
        render_sequence(run, RenderSettings(frames=3))
    assert len(read_video(folder / "video.mp4")) == 1


def test_a_written_path_renders_again_and_serves_as_keyframes(run, tmp_path):
    first = render_sequence(run, RenderSettings(path="spiral", frames=2))
    again = render_sequence(run, RenderSettings(path=str(first / "path.json"), output=str(tmp_path / "again")))
    assert np.array_equal(read_png(again / "depth/00001.png"), read_png(first / "depth/00001.png"))
    longer = render_sequence(run, RenderSettings(path=str(first / "path.json"), frames=4, panels=["rgb"]))
    assert sorted(path.name for path in longer.glob("[!.]*")) == ["path.json", "rgb", "video.mp4"]
    assert np.abs(read_png(longer / "rgb/00003.png") - read_png(first / "rgb/00001.png")).max() < 0.01


def test_a_shorter_render_removes_only_its_own_old_frames(run):
    folder = render_sequence(run, RenderSettings(frames=3))
    (folder / "rgb/mine.png").touch()
    render_sequence(run, RenderSettings(frames=1))
    assert sorted(path.name for path in (folder / "rgb").iterdir()) == ["00000.png", "mine.png"]


@pytest.mark.parametrize("count", [0, 40])
def test_a_model_without_cameras_or_features_gets_an_orbit(run, random_model, count):
    bare = replace(run, model=random_model(count, stored=0), cameras=[], palette=None)
    video = read_video(render_sequence(bare, RenderSettings(frames=2, downscale=20)) / "video.mp4")
    assert video.shape == (2, 24, 64, 3)
    assert (video.max() > 0.3) == (count > 0)
    with pytest.raises(UserError, match="no cameras"):
        render_sequence(bare, RenderSettings(path="test"))
    with pytest.raises(UserError, match="has none"):
        render_sequence(bare, RenderSettings(raw=["features"]))


def test_a_far_off_run_renders_the_same_orbit(run, tmp_path):
    origin = (4e6, -7e5, 300.0)
    moved = [replace(named, camera=named.camera.seen_from([-value for value in origin])) for named in run.cameras]
    save_description(tmp_path / "far", {}, moved)
    save_model(tmp_path / "far", 3, replace(run.model, origin=origin), None, None)
    near, far = (
        read_png(render_sequence(opened, RenderSettings(frames=2)) / "rgb/00001.png")
        for opened in (run, open_run(tmp_path / "far", torch.device("cpu")))
    )
    assert near.std() > 0.05 and np.abs(near - far).max() < 0.005


def test_frame_names_are_distinct_and_stay_inside():
    names = frame_names(["a.jpg", "A.png", "../../b.jpg", "/etc/c", "f.001", "r_0", "r_0", ".."])
    assert names == ["a.jpg", "A.png", "b", "etc/c", "f.001", "r_0", "r_0_6", "_7"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fx": None}, "fx is None"),
        ({"position": [1, 2]}, "3 numbers"),
        ({"rotation": [[2, 0, 0], [0, 2, 0], [0, 0, 2]]}, "scaled"),
        ({"width": "wide"}, "camera 0"),
    ],
)
def test_a_bad_path_file_is_explained(run, tmp_path, change, words):
    entry = json.loads((run.folder / "cameras.json").read_text())[0]
    (tmp_path / "keys.json").write_text(json.dumps([entry | change]))
    with pytest.raises(UserError, match=words):
        render_sequence(run, RenderSettings(path=str(tmp_path / "keys.json")))


@pytest.mark.parametrize(
    "bad", [{"path": "orbitt"}, {"frames": 0}, {"downscale": 1e-9}, {"up": [0, 0, 0]}, {"panels": []}, {"raw": ["x"]}]
)
def test_a_bad_setting_is_named(run, bad):
    with pytest.raises(UserError, match=f"^{next(iter(bad))} is"):
        render_sequence(run, RenderSettings(**bad))


def test_frames_of_other_kinds_stay_until_a_render_makes_that_kind(run):
    folder = render_sequence(run, RenderSettings(frames=3))
    render_sequence(run, RenderSettings(frames=1, panels=["rgb"]))
    assert len(list(folder.glob("depth/*"))) == 3
    render_sequence(run, RenderSettings(frames=2))
    assert sorted(path.name for path in folder.glob("depth/*")) == ["00000.png", "00001.png"]


def test_another_size_shows_more_to_the_sides_and_stretches_nothing(run):
    camera = run.cameras[0].camera
    settings = RenderSettings(path="test", size=[2 * camera.width + 20, 2 * camera.height], panels=["rgb"])
    frame = read_png(render_sequence(run, settings) / "rgb/cam0/写真 (1).png")
    expected = run.model.render(camera.resized(2 * camera.width, 2 * camera.height)).rgb.clamp(0, 1).permute(1, 2, 0)
    assert np.abs(frame[:, 10:-10] - expected.numpy()).mean() < 0.003


def test_a_background_keeps_its_colour_under_a_photos_exposure(run):
    cameras = [replace(named, exposure=(0.5, 0.5, 0.5)) for named in run.cameras]
    run = replace(run, cameras=cameras, model=replace(run.model, means=run.model.means + 100, background=(0, 0, 1)))
    folder = render_sequence(run, RenderSettings(path="test", background=[1, 0.2, 0]))
    assert np.abs(read_png(folder / "rgb/cam0/写真 (1).png") - [1, 0.2, 0]).max() < 0.003


@pytest.mark.parametrize(
    "keys", [{"size": [9]}, {"size": [9, 9], "downscale": 2}, {"size": [10**6, 9]}, {"background": [255, 255, 255]}]
)
def test_a_bad_size_or_background_is_refused(run, keys):
    with pytest.raises(UserError, match=next(iter(keys))):
        render_sequence(run, RenderSettings(**keys))
