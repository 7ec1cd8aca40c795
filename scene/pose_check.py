"""Whether the poses and the points of a capture agree."""

import numpy as np
import torch

from scene.capture import View

_VIEWS, _POINTS = 32, 2048  # how many of each are looked at


def pose_warning(views: list[View], points: np.ndarray) -> str | None:
    views = [view for view in views if not view.face]  # a panorama has every point in view, whatever its pose
    if len(points) < 16 or not views:
        return None
    sample = torch.tensor(points[:: len(points) // _POINTS + 1], dtype=torch.float64)
    ahead, behind = [], []
    for view in views[:: len(views) // _VIEWS + 1]:
        x, y, z = (values.numpy() for values in view.camera.project(sample))
        inside = view.camera.contains(x, y)
        ahead.append(np.mean(inside & (z > 0)))
        behind.append(np.mean(inside & (z < 0)))
    # A capture with a background has a few points in every direction, so "behind" counts as well as "nowhere".
    blind = np.array(ahead) < np.maximum(0.002, np.array(behind) / 3)
    if blind.mean() < 0.75:
        return None
    return (
        f"the points fall outside nearly every view (a typical view holds {np.median(ahead):.1%} of them), so the "
        "poses probably use another convention: COLMAP is world-to-camera with z forward, transforms.json is "
        "camera-to-world with z backward, and the points must be in the same frame"
    )
