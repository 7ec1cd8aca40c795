"""How well each photo frames some points, without rendering any."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rasterizer import Camera

_MARGIN = 1.3
_LEAST_SIDE_PX = 8


class Framing:
    """Projects into all cameras at once."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras = cameras
        poses = [camera.world_to_camera[:3].cpu().double() for camera in cameras]
        self._poses = torch.stack(poses) if poses else torch.zeros(0, 3, 4).double()
        lenses = [(each.fx, each.fy, each.cx, each.cy, each.width, each.height) for each in cameras]
        self._focals, self._centers, self._sizes = torch.tensor(lenses).double().view(-1, 3, 2, 1).unbind(dim=1)

    def crops(self, points: Tensor, side_px: int, most: int) -> list[Camera]:
        """Cropped to float64 points [M, 3], best first: large in the photo, and whole.

        Neighbours rank alike and are hidden alike, so more and more are skipped.
        """
        local = self._poses[..., :3] @ points.T + self._poses[..., 3:]
        pixels = local[:, :2] / local[:, 2:] * self._focals + self._centers
        in_photo = ((local[:, 2:] > 0) & (pixels >= 0) & (pixels < self._sizes)).all(dim=1, keepdim=True)
        low, high = pixels.where(in_photo, torch.inf).amin(dim=2), pixels.where(in_photo, -torch.inf).amax(dim=2)
        sides = (_MARGIN * (high - low).amax(dim=1)).clamp_min(_LEAST_SIDE_PX)
        merits = in_photo[:, 0].double().mean(dim=1) ** 3 * sides.clamp_max(2 * side_px).sqrt()
        crops, order = [], merits.argsort(descending=True, stable=True)[: int((merits > 0).sum())].tolist()
        for row in [order[rank] for step in range(most) if (rank := step * (step + 1)) < len(order)]:
            (x, y), side = ((low[row] + high[row] - sides[row]) / 2).tolist(), float(sides[row])
            camera, zoom = self._cameras[row], side_px / side
            lens = {"fx": camera.fx, "fy": camera.fy, "cx": camera.cx - x, "cy": camera.cy - y}
            crops.append(replace(camera, width=side_px, height=side_px, **{key: zoom * px for key, px in lens.items()}))
        return crops
