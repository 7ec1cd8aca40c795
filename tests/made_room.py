"""Rooms with chequered walls, and the cameras of someone who walked through them. +z is up."""

import math

import numpy as np
import torch

from gaussian_model.model import SH_DC, GaussianModel
from rasterizer import Camera
from runs.run import Run, RunCamera
from scene.camera_paths import looking_at

HEIGHT, EYE_HEIGHT, SPACING = 2.5, 1.5, 0.125
UP = np.array([0.0, 0.0, 1.0])


def slab(low, high):
    """Points [N, 3] that fill a box, which may be flat."""
    sides = [torch.arange(a, b + SPACING / 2, SPACING) for a, b in zip(low, high, strict=True)]
    return torch.cartesian_prod(*sides)


def shell(length=6.0, width=4.0):
    """The floor, the ceiling and the walls of a room with a corner at the origin."""
    top = (length, width, HEIGHT)
    faces = [((0, 0, 0), (*top[:axis], 0, *top[axis + 1 :])) for axis in range(3)]
    faces += [((0,) * axis + (top[axis],) + (0,) * (2 - axis), top) for axis in range(3)]
    return torch.cat([slab(*face) for face in faces])


def looking(eye, degrees, pitch=-0.2):
    eye, yaw = np.array([*eye, EYE_HEIGHT][:3], float), math.radians(degrees)
    lens = Camera(torch.eye(4), 70, 70, 48, 32, 96, 64)
    return looking_at(eye + np.array([math.cos(yaw), math.sin(yaw), pitch]), eye, UP, lens)


def looking_about(*places):
    return [looking(place, degrees) for place in places for degrees in range(0, 360, 60)]


def room_run(folder, means, cameras):
    """Green and black squares, before a red background."""
    is_green = ((means + SPACING / 2) / (3 * SPACING)).floor().sum(dim=1, keepdim=True) % 2
    model = GaussianModel(
        means=means,
        quats=torch.ones(len(means), 4),
        log_scales=torch.full_like(means, math.log(0.55 * SPACING)),
        opacity_logits=torch.full((len(means),), 5.0),
        sh=((is_green * torch.tensor([0.0, 1, 0]) - 0.5) / SH_DC)[:, None],
        background=(1.0, 0.0, 0.0),
    )
    return Run(folder, 1, model, [RunCamera(f"{n}.png", each, False) for n, each in enumerate(cameras)], {}, None, None)
