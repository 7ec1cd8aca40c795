import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from scene.poses.keypoints import DESCRIPTOR_LENGTH, PhotoPixels, find_keypoints
from scene.poses.matching import _LEAST_COSINE, _RATIO, match_pairs, nearest_partners, overlapping_pairs
from tests.scene.poses.made_up import normal, speckles


def keypoints_of(pictures, device, most=512):
    return find_keypoints(pictures, most, torch.device(device))


@pytest.mark.parametrize(("width", "height"), [(203, 151), (1300, 930)])  # the first is doubled
def test_keypoints_land_on_blobs_with_their_sizes(width, height, device):
    blobs = np.array([[40.3, 37.8, 2.5, 100], [110.65, 50.1, 4, -100], [60.5, 105.25, 6, 100], [155.9, 100.4, 8, -100]])
    x, y = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    grey = 128 + sum(
        peak * np.exp(-((x - u) ** 2) / 2 / size**2) * np.exp(-((y - v) ** 2) / 2 / size**2)
        for u, v, size, peak in blobs
    )
    found = keypoints_of([PhotoPixels(np.dstack([grey.round().astype(np.uint8)] * 3))], device)
    distances, nearest = torch.cdist(torch.tensor(blobs[:, :2]), found.pixels[0].cpu().double()).min(dim=1)
    assert distances.max() < 0.15 and nearest.max() < len(blobs)
    np.testing.assert_allclose(found.sizes_px[0].cpu()[nearest], blobs[:, 2], rtol=0.2)
    np.testing.assert_allclose(found.colors[0, :, 0].cpu()[nearest], 128 + blobs[:, 3], atol=4)


@pytest.mark.parametrize(("degrees", "zoom"), [(90, 1), (35, 1), (0, 1.7), (-140, 0.75)])
def test_matches_survive_a_rotation_and_a_zoom(degrees, zoom, device):
    rgb, motion = speckles(160, 160), cv2.getRotationMatrix2D((79.5, 79.5), degrees, zoom)
    moved = cv2.warpAffine(rgb, motion, (160, 160), flags=cv2.INTER_CUBIC)
    found = keypoints_of([PhotoPixels(rgb), PhotoPixels(moved)], device)
    matches = match_pairs(found, torch.tensor([[0, 1]], device=device))
    first, second = found.pixels.flatten(0, 1)[matches.keypoints.T].cpu().numpy() - 0.5
    errors = np.linalg.norm(first @ motion[:, :2].T + motion[:, 2] - second, axis=1)
    assert len(errors) > 80 and np.median(errors) < 0.2 and np.mean(errors < 1) > 0.9


def test_keypoints_avoid_masks_and_take_no_depth_at_its_edges(device):
    rgb, x = speckles(160, 120), np.tile(np.arange(160), (120, 1))
    depth = np.where(x < 80, 1, 2).astype(np.float32)
    found = keypoints_of([PhotoPixels(rgb, valid=x >= 80), PhotoPixels(rgb, depth=depth)], device)
    (masked, whole), is_used = found.pixels[..., 0], found.sizes_px > 0
    assert is_used.sum(dim=1).min() > 100 and (masked - 2 * found.sizes_px[0])[is_used[0]].min() >= 80
    expected = ((whole < 77) + 2.0 * (whole >= 83)) * is_used[1]
    assert torch.equal(found.depths[1], expected) and not found.depths[0].any()


def test_a_photo_has_its_strongest_keypoints_whatever_it_is_batched_with(device):
    pictures = [
        PhotoPixels(speckles(*size, seed)) for seed, size in enumerate([(96, 80), (96, 80), (70, 99), (96, 80)])
    ]
    together = keypoints_of(pictures, device)
    assert together.photo_sizes.tolist() == [[96, 80], [96, 80], [70, 99], [96, 80]]
    for photo, picture in enumerate(pictures):
        alone = keypoints_of([picture], device, most=64)
        assert torch.equal(alone.pixels[0], together.pixels[photo, :64])
        assert torch.equal(alone.descriptors[0], together.descriptors[photo, :64])


def test_matches_are_the_clear_and_mutual_nearest(device):
    noise = normal(3, 256, 128, seed=1) * torch.linspace(0, 1.2, 256)[:, None]
    histograms = (normal(256, 128) + noise).clamp(min=0)
    histograms[:, 1:60:2] = histograms[:, :60:2] + 0.1 * normal(3, 30, 128, seed=2).abs()  # twins
    descriptors = (DESCRIPTOR_LENGTH * F.normalize(histograms, dim=2)).round().byte()
    descriptors = torch.stack([each[torch.randperm(256)] for each in descriptors])
    descriptors[1, 100:] = 0
    pairs = torch.tensor([[0, 1], [1, 2], [2, 0]])

    first, second = descriptors[pairs.T].double() / DESCRIPTOR_LENGTH
    cosines = second @ first.mT
    (best, runner_up), (nearest, _) = (each.unbind(dim=2) for each in cosines.topk(2, dim=2))
    is_mutual = cosines.argmax(dim=1).gather(1, nearest) == torch.arange(256)
    expected = nearest.where(is_mutual & (best > _LEAST_COSINE) & (1 - best < _RATIO**2 * (1 - runner_up)), -1)
    found = nearest_partners(descriptors.to(device), pairs.to(device)).cpu()
    assert 150 < (expected >= 0).sum() < 400
    assert (found != expected).sum() <= (0 if device == "cpu" else 20)  # a GPU's cosines are in half precision


def test_overlapping_photos_are_paired_in_any_order(device):
    strip, places = speckles(720, 64), np.random.default_rng(0).permutation(20)
    found = keypoints_of([PhotoPixels(strip[:, 32 * place : 32 * place + 80].copy()) for place in places], device)
    pairs = match_pairs(found, overlapping_pairs(found, ~np.eye(20, dtype=bool))).pairs.cpu().numpy()
    gaps = np.abs(np.diff(places[pairs]))
    assert (gaps == 1).sum() == 19 and gaps.max() <= 2
