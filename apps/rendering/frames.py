"""One frame's pictures and raw maps, in colours that hold for a whole sequence."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from apps.rendering.strips import render_strips
from rasterizer import Camera
from runs.run import Run
from utils.atomic_write import atomic_write
from utils.expose import exposed
from utils.pictures import as_uint8, depth_picture, find_depth_range, surface_depth, surface_depths

_GPU_FRACTION = 1 / 8  # of its memory, for one strip
_PROBE_VIEWS = 8
_PROBE_WIDTH_PX = 160


class FramePainter:
    def __init__(
        self,
        run: Run,
        cameras: Sequence[Camera],
        panels: Sequence[str],
        raw: Sequence[str],
        background: Sequence[float] | None = None,
    ) -> None:
        self._model, self._panels, self._raw = run.model, panels, raw
        self._shown = replace(run.model, features=None, decoder=None)
        self._background = None if background is None else run.model.means.new_tensor(background)
        if background is not None:  # it is added after a photo's exposure, which would tint it
            self._shown = replace(self._shown, background=(0.0, 0.0, 0.0))
        self._color_bias = run.model.means.new_zeros(3)
        if "features" in panels and run.model.features is not None and run.palette is not None:
            # The palette is linear, so three channels are blended in place of D.
            to_color = run.palette.after(run.model.decoder, run.model.means.device)
            self._shown = replace(self._shown, features=run.model.features @ to_color.weight.T)
            self._color_bias = to_color.bias
        self._depth_range = self._probe_depth_range(cameras) if "depth" in panels else None
        device = run.model.means.device
        self._strip_bytes = None
        if device.type == "cuda":  # where each strip costs more in launches than in work
            self._strip_bytes = int(_GPU_FRACTION * torch.cuda.get_device_properties(device).total_memory)

    def paint(
        self, camera: Camera, gains: Sequence[float] | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """On the model's device: the panels as uint8 [H, W, 3], then the raw depth and alpha as float32 [H, W]."""
        size, empty = (camera.height, camera.width), self._model.means.new_empty
        panels = {name: empty((*size, 3), dtype=torch.uint8) for name in self._panels}
        raw = {name: empty(size) for name in self._raw if name != "features"}
        for strip in render_strips(self._shown, camera, self._strip_bytes):
            pictures = {"rgb": exposed(strip.rgb, gains).permute(1, 2, 0)}
            if self._background is not None:
                pictures["rgb"] = pictures["rgb"] + (1 - strip.alpha[..., None]) * self._background
            if strip.features is not None:
                pictures["features"] = (strip.features + self._color_bias).clamp(0, 1) * strip.alpha[..., None]
            if self._depth_range is not None:
                pictures["depth"] = depth_picture(strip.depth, strip.alpha, self._depth_range)
            for name, panel in panels.items():
                panel[strip.rows] = as_uint8(pictures[name])
            for name, values in raw.items():
                values[strip.rows] = strip.alpha if name == "alpha" else surface_depth(strip.depth, strip.alpha)
        return panels, raw

    def save_features(self, path: Path, camera: Camera) -> None:
        """A .npy of float16 [H, W, C], which is never whole in memory."""
        shape = (camera.height, camera.width, self._model.channels)
        with atomic_write(path) as partial, partial.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": shape})
            for strip in render_strips(self._model, camera):
                assert strip.features is not None
                file.write(strip.features.half().cpu().numpy().data)

    def _probe_depth_range(self, cameras: Sequence[Camera]) -> tuple[float, float]:
        depths = []
        for camera in cameras[:: max(1, len(cameras) // _PROBE_VIEWS)]:
            width = min(camera.width, _PROBE_WIDTH_PX)
            small = camera.resized(width, max(1, camera.height * width // camera.width))
            view = self._shown.render(small, with_features=False)
            depths.append(surface_depths(view.depth, view.alpha))
        return find_depth_range(torch.cat(depths))
