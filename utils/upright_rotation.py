"""The rotation that stands a scene upright, for each convention of what is up."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

UpAxis = Literal["y", "-y", "z"]  # of glTF; of COLMAP and splat files; of ROS and MuJoCo


def upright_rotation(up: Sequence[float] | np.ndarray, axis: UpAxis) -> np.ndarray:
    """Float64 [4, 4], which takes `up` to `axis`. A level x axis stays as it is."""
    up = np.array(up) / math.hypot(*up)
    left = np.cross(up, [1, 0, 0] if abs(up[0]) < 0.9 else [0, -up[0], 0])
    left /= np.linalg.norm(left)
    rotation = np.eye(4)
    rotation[:3, :3] = np.cross(left, up), *{"y": (up, -left), "-y": (-up, left), "z": (left, up)}[axis]
    return rotation
