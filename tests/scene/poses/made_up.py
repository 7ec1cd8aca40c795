"""Cameras, points, keypoints and matches with a known answer, and pictures of a speckled scene."""

import math
from itertools import combinations

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from scene.distortion import LENS_MODELS
from scene.poses.cameras import Cameras, angles_between
from scene.poses.frames import aligned
from scene.poses.keypoints import Keypoints, PhotoPixels
from scene.poses.matching import Matches

WIDTH, HEIGHT = 800, 600
PINHOLE = [700.0, 700, 400, 300, 0, 0, 0, 0, 0, 0]
PERSPECTIVE = [700.0, 730, 390, 310, -0.15, 0.04, 0.01, 0.003, -0.002, 0]
FISHEYE = [380.0, 390, 410, 295, 0.05, -0.02, 0.004, 0.003, -0.002, 1]


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def facing(centers, targets, lens=PINHOLE, device="cpu"):
    """Level cameras, with +z up."""
    forward = F.normalize(targets - centers, dim=1)
    right = F.normalize(torch.linalg.cross(forward, forward.new_tensor([[0, 0, 1]])), dim=1)
    rotations = torch.stack([right, torch.linalg.cross(forward, right), forward], dim=1)
    lenses = centers.new_tensor(lens).repeat(len(centers), 1)
    return Cameras(*(each.to(device).contiguous() for each in (rotations, centers, lenses)))


def orbit(count, lens=PINHOLE, device="cpu", *, degrees=360, wobble=1.0):
    """At a distance of about 4 from the origin. With no `wobble`, all are at one height and face the same point."""
    angles = torch.arange(count, dtype=torch.float64) * math.radians(degrees) / count
    centers = torch.stack([4 * angles.cos(), 4 * angles.sin(), 1 + wobble * (3 * angles).sin()], dim=1)
    return facing(centers, 0.3 * wobble * normal(count, 3, seed=1), lens, device)


def projected(cameras, points):
    """Pixels [N, P, 2] and depths [N, P], by scene/distortion.py and not by the solver's own projection."""
    local = ((points.cpu() - cameras.centers.cpu()[:, None]) @ cameras.rotations.cpu().mT).numpy()
    pixels = []
    for (x, y, z), lens in zip(local.transpose(0, 2, 1), cameras.lenses.tolist(), strict=True):
        fx, fy, cx, cy, k1, k2, k3, p1, p2, is_fisheye = lens
        distort = LENS_MODELS["THIN_PRISM_FISHEYE" if is_fisheye else "FULL_OPENCV"].distort
        pixels.append(np.stack(distort(x / z, y / z, k1, k2, p1, p2, k3, 0, 0, 0), axis=1) * (fx, fy) + (cx, cy))
    return torch.from_numpy(np.stack(pixels)), torch.from_numpy(local[..., 2])


def observed(cameras, points, *, sees=None, gaps=(1, 2, 3), noise_px=0.2, wrong=0.05):
    """Keypoint k of each photo shows point k. Photos that are `gaps` apart on a ring are matched, some wrongly."""
    (pixels, depths), count, room = projected(cameras, points), len(cameras), len(points)
    is_seen = (depths > 0.5) & (pixels > 0).all(dim=2) & (pixels < torch.tensor([WIDTH, HEIGHT])).all(dim=2)
    is_seen &= True if sees is None else sees
    pixels = ((pixels + noise_px * normal(count, room, 2, seed=2)) * is_seen[..., None]).float()
    random, pairs, matches = np.random.default_rng(3), [], []
    for first, second in combinations(range(count), 2):
        shared = (is_seen[first] & is_seen[second]).nonzero()[:, 0].numpy()
        if min(second - first, count + first - second) in gaps and len(shared) >= 12:
            partners, swapped = shared.copy(), random.random(len(shared)) < wrong
            partners[swapped] = np.roll(shared[swapped], 1)
            matches.append(np.c_[np.full(len(shared), len(pairs)), first * room + shared, second * room + partners])
            pairs.append((first, second))
    rows, device = torch.from_numpy(np.concatenate(matches)), cameras.centers.device
    descriptors, colors = (torch.zeros(count, room, width, dtype=torch.uint8) for width in (128, 3))
    sizes = torch.tensor([[WIDTH, HEIGHT]] * count, dtype=torch.float64)
    fields = pixels, 2.0 * is_seen, descriptors, colors, torch.zeros(count, room), sizes
    return (
        Keypoints(*(each.to(device) for each in fields)),
        Matches(*(each.to(device).contiguous() for each in (torch.tensor(pairs), rows[:, 0], rows[:, 1:]))),
    )


def pose_errors(found, true, is_placed=None):
    """The worst rotation in degrees and the worst distance, once the two are in one frame."""
    is_placed = torch.ones_like(true.centers[:, 0], dtype=torch.bool) if is_placed is None else is_placed
    found = aligned(found, true, is_placed)
    degrees = math.degrees(angles_between(found.rotations, true.rotations)[is_placed].max())
    return degrees, float((found.centers - true.centers).norm(dim=1)[is_placed].max())


def speckles(width, height, seed=0):
    """uint8 [height, width, 3], with grey blobs of several sizes."""
    random = np.random.default_rng(seed)
    layers = (random.standard_normal((height // cell + 1, width // cell + 1)) for cell in (4, 8, 16))
    grey = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.repeat((128 + 30 * grey).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)


def room_pictures(count=6, width=160, height=120):
    """Of the corner of a speckled room, and their cameras."""
    angles = torch.linspace(0.45, 1.1, count, dtype=torch.float64)
    centers = torch.stack([4 * angles.cos(), 4 * angles.sin(), 2.5 + 0.4 * (9 * angles).sin()], dim=1)
    lens = [150.0, 150, width / 2, height / 2, *[0] * 6]
    cameras = facing(centers, 0.5 + 0.2 * normal(count, 3), lens)
    x, y = np.meshgrid(np.arange(width) + 0.5 - width / 2, np.arange(height) + 0.5 - height / 2)
    texture, pictures = speckles(512, 512), []
    for rotation, center in zip(cameras.rotations.numpy(), centers.numpy(), strict=True):
        rays = np.stack([x, y, np.full_like(x, lens[0])], axis=2) @ rotation
        hits = center + rays * (center / np.maximum(-rays, 1e-9)).min(axis=2, keepdims=True)
        texels = 256 + 32 * hits @ np.array([[0.866, 0.5], [-0.866, 0.5], [0, -1]])
        pictures.append(PhotoPixels(cv2.remap(texture, texels.astype(np.float32), None, cv2.INTER_CUBIC)))
    return pictures, cameras
