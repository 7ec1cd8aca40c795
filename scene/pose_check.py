"""Whether the poses and the points of a capture agree."""

import numpy as np

from scene.capture import View

_VIEWS, _POINTS = 32, 2048  # how many of each are looked at


def pose_warning(views: list[View], points: np.ndarray) -> str | None:
    if len(points) < 16:
        return None
    sample = points[:: len(points) // _POINTS + 1]
    ahead, behind = [], []
    for view in views[:: len(views) // _VIEWS + 1]:
        camera = view.camera
        pose = camera.world_to_camera.numpy()
        x, y, z = pose[:3, :3] @ sample.T + pose[:3, 3:]
        with np.errstate(all="ignore"):
            column, row = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
        inside = (column >= 0) & (column <= camera.width) & (row >= 0) & (row <= camera.height)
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
