"""One frame's pictures and raw maps, in colours that hold for a whole sequence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rasterizer import Camera
from rendering.pictures import depth_picture, find_depth_range, surface_depth, surface_depths, to_bytes
from runs.run import Run

_PROBE_VIEWS = 8
_PROBE_WIDTH_PX = 160


class FramePainter:
    def __init__(self, run: Run, cameras: Sequence[Camera], panels: Sequence[str], raw: Sequence[str]) -> None:
        self._model, self._panels, self._raw = run.model, panels, raw
        self._shown = replace(run.model, features=None, decoder=None)
        self._color_bias = run.model.means.new_zeros(3)
        if "features" in panels and run.model.features is not None and run.palette is not None:
            # The palette is linear, so three channels are blended in place of D.
            to_color = run.palette.after(run.model.decoder, run.model.means.device)
            self._shown = replace(self._shown, features=run.model.features @ to_color.weight.T)
            self._color_bias = to_color.bias
        self._depth_range = self._probe_depth_range(cameras) if "depth" in panels else None

    def paint(self, camera: Camera) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The panels as uint8 [H, W, 3], then the raw maps."""
        view = self._shown.render(camera)
        pictures = {"rgb": view.rgb.permute(1, 2, 0)}
        if view.features is not None:
            colors = (view.features.permute(1, 2, 0) + self._color_bias).clamp(0, 1)
            pictures["features"] = colors * view.alpha[..., None]
        if self._depth_range is not None:
            pictures["depth"] = depth_picture(view.depth, view.alpha, self._depth_range)
        maps = {"depth": surface_depth(view.depth, view.alpha), "alpha": view.alpha}
        if "features" in self._raw:
            maps["features"] = self._decoded_features(camera)
        return (
            {name: to_bytes(pictures[name]) for name in self._panels},
            {name: maps[name].contiguous().cpu().numpy() for name in self._raw},
        )

    def _decoded_features(self, camera: Camera) -> Tensor:
        """float16 [H, W, C], decoded a few rows at a time so that the device never holds all C channels."""
        features = self._model.render(camera).features
        assert features is not None
        return torch.cat([self._model.decode(rows).half().cpu() for rows in features.permute(1, 2, 0).split(32)])

    def _probe_depth_range(self, cameras: Sequence[Camera]) -> tuple[float, float]:
        depths = []
        for camera in cameras[:: max(1, len(cameras) // _PROBE_VIEWS)]:
            width = min(camera.width, _PROBE_WIDTH_PX)
            small = camera.resized(width, max(1, camera.height * width // camera.width))
            view = self._shown.render(small, with_features=False)
            depths.append(surface_depths(view.depth, view.alpha))
        return find_depth_range(torch.cat(depths))
