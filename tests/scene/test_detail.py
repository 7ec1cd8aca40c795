from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from scene.capture import Photo
from scene.detail import photo_detail
from training.settings import ScheduleSettings

BLOCKS = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8).repeat(12, 0).repeat(12, 1)


def detail_of(pixels, valid=None):
    return photo_detail([SimpleNamespace(load_photo=lambda: Photo(torch.from_numpy(pixels), valid))])


def test_blur_lowers_the_sharpness_and_a_blank_backdrop_lowers_only_the_texture():
    sharp, blurred = detail_of(BLOCKS), detail_of(cv2.GaussianBlur(BLOCKS, (0, 0), 4))
    on_white = detail_of(np.pad(BLOCKS, ((100,), (100,), (0,)), constant_values=255))
    assert blurred.sharpness < ScheduleSettings.blurred_sharpness
    assert min(sharp.sharpness, on_white.sharpness) > ScheduleSettings.usual_sharpness
    assert on_white.texture < sharp.texture / 3


def test_what_a_mask_hides_does_not_count():
    noisy, valid = BLOCKS.copy(), torch.ones(BLOCKS.shape[:2], dtype=torch.bool)
    noisy[:, :60], valid[:, :60] = np.random.default_rng(1).integers(256, size=(144, 60, 3)), False
    assert detail_of(noisy, valid) == detail_of(BLOCKS, valid) == pytest.approx(detail_of(BLOCKS), rel=0.2)
