"""From settings to a capture."""

from pathlib import Path

import cv2
import numpy as np
import torch

from rasterizer import Camera
from scene.capture import Capture, View
from scene.formats.colmap_binary import read_cameras, read_images, read_points
from scene.settings import SceneSettings


def open_scene(settings: SceneSettings) -> Capture:
    if settings.path is not None:
        root = Path(settings.path)
    elif settings.name is not None:
        root = Path("data") / settings.name
    else:
        from scene.tabletop import ensure_tabletop

        root = ensure_tabletop()
    model = root / "sparse" / "0"
    lenses = read_cameras(model / "cameras.bin")
    views = []
    for index, image in enumerate(sorted(read_images(model / "images.bin"))):
        w, *axis = image.pose[:4]
        sine = np.linalg.norm(axis)
        pose = np.eye(4)
        pose[:3, :3] = cv2.Rodrigues(np.array(axis) * 2 * np.arctan2(sine, w) / max(sine, 1e-300))[0]
        pose[:3, 3] = image.pose[4:]
        lens = lenses[image.camera_id]
        lens = lens.resized(round(lens.width / settings.downscale), round(lens.height / settings.downscale))
        camera = Camera(torch.from_numpy(pose), lens.fx, lens.fy, lens.cx, lens.cy, lens.width, lens.height)
        held_out = settings.holdout_every > 0 and index % settings.holdout_every == 0
        views.append(View(image.name, camera, held_out, root / "images" / image.name))
    points, colors = read_points(model / "points3D.bin")
    return Capture(root, views, torch.from_numpy(points), torch.from_numpy(colors), (0.0, 0.0, 0.0))
