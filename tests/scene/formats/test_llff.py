import numpy as np
import pytest

from tests.scene.small_capture import assert_is_small_capture, intrinsics, open_at, refusal, write_llff, write_photos


def test_poses_pair_with_photos_in_order_of_name(tmp_path):
    (write_llff(tmp_path) / "images/._00.png").write_bytes(b"stray")
    assert_is_small_capture(open_at(tmp_path), expected_intrinsics=(50, 50, 24, 16), points=False)


def test_small_copies_may_have_other_names(tmp_path):
    write_photos(write_llff(tmp_path) / "images_4", [f"image{index:03d}.png" for index in range(4)], (12, 8))
    assert intrinsics(open_at(tmp_path, images="images_4").views[0]) == pytest.approx((12.5, 12.5, 6, 4))


def test_a_missing_photo_is_refused_because_it_would_shift_the_pairing(tmp_path):
    (write_llff(tmp_path) / "images/01.png").unlink()
    assert "has 4 poses" in refusal(tmp_path)


@pytest.mark.parametrize("table", [np.zeros((4, 15)), np.array([{"a": 1}])])
def test_other_arrays_are_refused(tmp_path, table):
    np.save(write_llff(tmp_path) / "poses_bounds.npy", table)
    assert "poses_bounds.npy" in refusal(tmp_path)
