import warnings
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from scene.photo_file import read_size
from tests.scene.small_capture import intrinsics, noise, open_at, refusal, save, write_photos, write_text_model

RGB = noise()
GREY = RGB[..., :1].repeat(3, 2)


@pytest.fixture
def root(tmp_path):
    """A capture of one photo, a.png, which the test writes in any format."""
    write_text_model(tmp_path / "sparse/0", ["a.png"])
    (tmp_path / "images").mkdir()
    return tmp_path


def photo(root, **settings):
    return open_at(root, **settings).views[0].load_photo()


def test_reading_on_threads_leaves_the_users_warnings_on(root):
    cv2.imwrite(str(file := root / "images/a.png"), RGB)

    def read_and_warn(turn):
        read_size(file)
        warnings.warn(f"the user's own {turn}", stacklevel=1)

    with pytest.warns(UserWarning) as heard, ThreadPoolExecutor(8) as pool:
        list(pool.map(read_and_warn, range(200)))
    assert sum("the user's own" in str(each.message) for each in heard) == 200


@pytest.mark.parametrize(
    ("suffix", "stored", "expected"),
    [
        *((suffix, RGB[..., ::-1], RGB) for suffix in ("png", "tif", "bmp", "webp", "ppm")),
        *((suffix, RGB[..., 0], GREY) for suffix in ("png", "pgm")),
        *((suffix, RGB[..., ::-1].astype(np.uint16) * 257, RGB) for suffix in ("png", "tif")),
        ("png", RGB[..., 0].astype(np.uint16) * 257, GREY),
        ("png", np.dstack([RGB[..., ::-1], np.full((32, 48), 255)]).astype(np.uint16) * 257, RGB),
    ],
)
def test_formats_and_depths_give_the_same_pixels(root, suffix, stored, expected):
    cv2.imwrite(str(root / f"images/a.{suffix}"), stored)
    assert np.array_equal(photo(root).rgb, expected)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("P", "png"), ("LA", "png"), ("1", "png"), ("L", "jpg"), ("CMYK", "jpg"), ("LA", "tif")]
)
def test_colour_modes_look_as_in_pillow(root, mode, suffix):
    path = root / f"images/a.{suffix}"
    Image.fromarray(RGB).convert(mode).save(path)
    with Image.open(path) as image:
        assert np.abs(photo(root).rgb.numpy() - np.array(image.convert("RGB"), int)).max() <= 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
@pytest.mark.parametrize("downscale", [1, 2])
def test_exif_rotation_is_ignored_when_the_stored_photo_fits(root, suffix, orientation, downscale):
    save(root / f"images/a.{suffix}", RGB)
    plain = photo(root, downscale=downscale).rgb
    save(root / f"images/a.{suffix}", RGB, orientation)
    assert torch.equal(photo(root, downscale=downscale).rgb, plain)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_exif_rotation_is_applied_when_only_the_turned_photo_fits(root, suffix, orientation):
    stored = noise(size=(32, 48))
    save(root / "turned.png", stored, orientation)
    with Image.open(root / "turned.png") as image:
        expected = np.array(ImageOps.exif_transpose(image))
    save(root / f"images/a.{suffix}", stored, orientation)
    assert np.array_equal(photo(root).rgb, expected)


def test_masks_and_features_turn_with_their_photo(root):
    stored = noise(size=(32, 48))
    save(root / "images/a.png", stored, 6)
    save(root / "masks/a.png", stored[..., 0] > 99)
    capture = open_at(root)
    loaded, (features, valid) = photo(root), capture.views[0].undistort_map(torch.from_numpy(stored).float())
    assert torch.equal(features, loaded.rgb.float()) and "EXIF rotation" in capture.summary()
    assert torch.equal(loaded.valid, loaded.rgb[..., 0] > 99) and torch.equal(valid, loaded.valid)


@pytest.mark.parametrize(("size", "cause"), [((32, 48), "rotated"), ((48, 28), "cropped")])
def test_a_photo_of_another_shape_is_refused(root, size, cause):
    save(root / "images/a.png", noise(size=size))
    message = refusal(root)
    assert f"a.png' is {size[0]} x {size[1]}, but its camera is 48 x 32" in message and cause in message


@pytest.mark.parametrize("size", [(12, 8), (10, 6), (96, 64)])
def test_resized_photos_rescale_the_intrinsics(root, size):
    write_photos(root / "images_4", ["a.jpg"], size)
    across, down = size[0] / 48, size[1] / 32
    for capture in (open_at(root), open_at(root, images="images_4")):
        assert intrinsics(capture.views[0]) == pytest.approx((50 * across, 52 * down, 23 * across, 17 * down))
        assert "photos are from images_4/" in capture.summary()


@pytest.mark.parametrize(
    ("camera", "size"),
    [((518, 294), (320, 180)), ((518, 350), (600, 400)), ((518, 252), (640, 320)), ((800, 604), (400, 300))],
)
def test_a_camera_stretched_for_a_network_is_rescaled_on_each_axis(root, camera, size):
    write_text_model(root / "sparse/0", ["a.png"], f"PINHOLE {camera[0]} {camera[1]} 500 510 260 130")
    save(root / "images/a.png", noise(size=size))
    capture, (across, down) = open_at(root), np.divide(size, camera)
    assert intrinsics(capture.views[0]) == pytest.approx((500 * across, 510 * down, 260 * across, 130 * down))
    assert "each axis" in capture.summary()


@pytest.mark.parametrize(
    ("camera", "size"), [((518, 518), (180, 320)), ((518, 280), (320, 180)), ((400, 303), (400, 301))]
)
def test_a_crop_is_not_taken_for_a_stretch(root, camera, size):
    write_text_model(root / "sparse/0", ["a.png"], f"PINHOLE {camera[0]} {camera[1]} 500 510 260 130")
    save(root / "images/a.png", noise(size=size))
    assert "cropped" in refusal(root)


@pytest.mark.parametrize("downscale", [1, 2, 3])
def test_colour_under_transparency_never_shows(root, downscale):
    rgba = np.full((32, 48, 4), (0, 200, 0, 255), np.uint8)
    rgba[:, :23] = 255, 0, 0, 0
    save(root / "images/a.png", rgba)
    composited = photo(root, downscale=downscale, background=[0, 0, 1])
    assert composited.valid is None and not composited.rgb[..., 0].any()
    assert composited.rgb[0, 0].tolist() == [0, 0, 255]

    view = open_at(root, downscale=downscale, alpha="ignore").views[0]
    ignored = view.load_photo()
    assert torch.equal(ignored.valid, ignored.rgb[..., 1] == 200) and ignored.valid.float().mean() == pytest.approx(
        0.5, abs=0.03
    )
    assert view.undistort_map(torch.zeros(2, 4, 5))[1].tolist() == [[False, False, True, True]] * 2


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_partial_transparency_blends(root, suffix):
    save(root / f"images/a.{suffix}", np.full((32, 48, 4), (200, 0, 100, 51), np.uint8))
    assert photo(root, background=[1, 1, 1]).rgb[0, 0].tolist() == [244, 204, 224]


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("masks/a.png", 1),
        *((f"masks/{name}", 255) for name in ("a.png.png", "a.jpg", "a.png.mask.png", "a.mask.png", "a_mask.png")),
        *((name, 255) for name in ("images/a.png.mask.png", "images/a_mask.png", "_mask/a.png")),
    ],
)
def test_masks_are_used_unless_turned_off(root, name, level):
    keep = np.arange(48)[None].repeat(32, 0) > 20
    save(root / "images/a.png", RGB)
    save(root / name, keep.astype(np.uint8) * level)
    assert "registered" not in open_at(root).summary() and not open_at(root).warnings
    assert np.array_equal(photo(root).valid, keep) and photo(root, masks="none").valid is None


def test_masks_that_match_no_photo_get_a_warning(root):
    save(root / "images/a.png", RGB)
    save(root / "masks/0001.png", RGB)
    (warning,) = open_at(root).warnings
    assert "match no photo" in warning and "'0001.png'" in warning and "'a.png.png'" in warning
    save(root / "masks/a.png", RGB)
    assert not open_at(root).warnings


def test_a_posed_photo_is_no_mask(root):
    write_text_model(root / "sparse/0", ["a.png", "a_mask.png"])
    write_photos(root / "images", ["a.png", "a_mask.png"])
    assert [view.recipe.mask_path for view in open_at(root).views] == [None, None]


def test_masks_that_do_not_fit_are_refused(root):
    save(root / "images/a.png", RGB)
    assert "has no mask for any photo" in refusal(root, masks="cutouts")
    save(root / "masks/a.png", noise(size=(20, 20)))
    assert "is 20 x 20" in refusal(root)


def test_a_photo_above_the_limit_is_refused(root):
    save(root / "images/a.png", np.zeros((1, 32_001), np.uint8))
    assert "above the limit of 32,000" in refusal(root)


def test_a_plain_photo_at_the_best_compression_is_no_false_header(root):
    Image.new("L", (3000, 2000)).save(root / "images/a.jpg", progressive=True, optimize=True, quality=1)
    assert "views of 6 megapixels train slowly; scene.downscale=2" in open_at(root).summary()
    Image.new("1", (3000, 2000)).save(root / "images/a.png", optimize=True)
    assert open_at(root, downscale=2).views[0].camera.width == 1500


@pytest.mark.parametrize("camera", ["48 32", "32 48"])
@pytest.mark.parametrize("has_rotation_box", [True, False])
def test_heic_photos_are_read_upright_or_as_the_sensor_saw_them(root, has_rotation_box, camera):
    exif = Image.Exif()
    exif[0x0112] = 6
    write_text_model(root / "sparse/0", ["a.HEIC"], f"PINHOLE {camera} 50 50 20 20")
    save(root / "images/a.HEIC", RGB, exif=exif.tobytes() if has_rotation_box else exif, quality=-1, chroma=444)
    assert np.abs(photo(root).rgb.numpy() - (RGB if camera == "48 32" else np.rot90(RGB, -1)).astype(int)).max() <= 3


@pytest.mark.parametrize(
    ("listed", "converted"), [("a.HEIC", "a.png"), ("a.HEIC", "a.HEIC.png"), ("a.exr", "a.png"), ("a.DNG", "a.tif")]
)
def test_poses_find_the_converted_photo(root, listed, converted):
    write_text_model(root / "sparse/0", [listed])
    save(root / "images" / converted, RGB)
    for _ in ("without the original", "beside it"):
        assert np.array_equal(photo(root).rgb, RGB) and not open_at(root).notes
        (root / "images" / listed).write_bytes(b"original")


@pytest.mark.parametrize(
    ("listed", "stored", "cause"),
    [("a.exr", "a.exr", "EXR format"), ("a", "a.dng", "DNG format"), ("a.png", "a.png", "not recognised as JPEG")],
)
def test_a_format_that_is_not_read_is_not_called_damaged(root, listed, stored, cause):
    write_text_model(root / "sparse/0", [listed])
    save(root / "images" / stored, RGB, format="GIF")
    assert cause in refusal(root) and "damaged" not in refusal(root)
