"""One view's way through the native stages: project, bin, blend, and back. csrc/interface.h describes the buffers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .camera import Camera
from .native.backend import backend_for, span
from .native.structs import CONSTANTS, STRUCTS

TILE_SIDE = CONSTANTS["kTileSide"]
TILE_PIXELS = TILE_SIDE**2
SPLAT_FLOATS = 16
SPLAT_GRADIENT_FLOATS = 12
CHANNEL_STEP = 32  # tensor cores take channels in runs of this
GEOMETRY = ("means", "quats", "scales", "opacities", "colors")


class Gaussians(NamedTuple):
    """Contiguous float32 tensors on one device, as `rasterize` has checked them."""

    means: Tensor  # [N, 3]
    quats: Tensor  # [N, 4]
    scales: Tensor  # [N, 3]
    opacities: Tensor  # [N]
    colors: Tensor  # [N, 3] or [N, K, 3]
    features: Tensor | None = None  # [N, D]
    background: Tensor | None = None  # [3]


@dataclass(frozen=True)
class FrameOptions:
    near: float = 0.2
    sh_degree: int | None = None
    antialiased: bool = False
    tensor_cores: bool = True  # where there are any
    activate: bool = False  # scales are logarithms and opacities are logits
    dense: bool = True  # gradients have N rows; otherwise one per visible Gaussian, set only where it was touched
    opacity_penalty: float = 0.0  # loss per unit, on the touched Gaussians
    scale_penalty: float = 0.0
    usual_depth: float = 0.0  # for the statistics: errors count for less in Gaussians nearer than this


class Frame:
    """Projects and bins when made. It keeps what the backward stages need in `buffers`, and none of its outputs."""

    def __init__(self, gaussians: Gaussians, camera: Camera, options: FrameOptions) -> None:
        self.backend = backend_for(gaussians.means.device)
        self.size = camera.height, camera.width
        self.buffers: dict[str, Tensor] = {}
        self._launch = self.backend.new_launch()
        self._native = STRUCTS["Frame"]()
        self._describe(gaussians, camera, options)
        self._project()
        self._bin()

    @property
    def visible(self) -> int:
        return self._native.visible

    @property
    def slots(self) -> int:
        return self._native.slots

    @property
    def product_dtype(self) -> torch.dtype:
        """The narrowest type that the feature stages read and write."""
        return torch.bfloat16 if self._native.tensor_cores else torch.float32

    def blend(self, *, with_depth: bool = True, keep_weights: bool = False) -> tuple[Tensor, ...]:
        """RGB [3, H, W], and depth and alpha [H, W]. With the weights kept, `features_backward` needs no features."""
        native, scratch, empty = self._native, self._scratch, self.backend.empty
        images = [empty((3, *self.size)), *((empty(self.size), empty(self.size)) if with_depth else ())]
        for name, image in zip(("rgb", "depth", "alpha"), images, strict=False):
            setattr(native, name, span(image))
        scratch("transmittance", self.size)
        scratch("pixel_hits", self.size)
        scratch("tile_hits", native.tiles)
        scratch("hit_rows", self._capacity)
        if native.channels or keep_weights:
            scratch("hit_splats", self._capacity)
            scratch("hit_slots", self._capacity)
            scratch("weights", self._capacity * TILE_PIXELS, self.product_dtype)
        self._run("blend")
        self._release("keys", "tile_counts")
        return tuple(images)

    def blend_features(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """[H, W, D], after `blend`."""
        feature_map = self.backend.empty((*self.size, self._native.channels), dtype)
        self._native.feature_map, self._native.map_is_bfloat16 = span(feature_map), dtype == torch.bfloat16
        self._run("blend_features")
        self._release("packed_features", "hit_splats")
        return feature_map

    def features_backward(self, d_map: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """The features' gradient, from the map's: [H, W, D] with any strides."""
        native = self._native
        self._bind_map_gradient(d_map)
        width_bytes = _round_up(native.channels, CHANNEL_STEP) * self.product_dtype.itemsize
        self._scratch("feature_partials", self._capacity * min(width_bytes, CONSTANTS["kPartialBytes"]), torch.uint8)
        d_features = self._new_gradient((native.channels,), dtype)
        if native.dense:
            d_features.zero_()
        native.d_features, native.d_features_is_bfloat16 = span(d_features), dtype == torch.bfloat16
        self._run("blend_features_backward")
        self._release("feature_partials")
        return d_features

    def weights_backward(self, d_map: Tensor) -> None:
        """Have the next `backward` pass the float32 feature map's gradient on to the geometry."""
        self._bind_map_gradient(d_map)
        self._scratch("d_weights", self._capacity * TILE_PIXELS, torch.float32)
        self._run("weights_backward")

    def backward(
        self,
        d_rgb: Tensor | None,
        d_depth: Tensor | None = None,
        d_alpha: Tensor | None = None,
        *,
        statistics: Tensor | None = None,  # [N, 4], added to
        d_centers: Tensor | None = None,  # [rows, 2], filled where touched
    ) -> list[Tensor]:
        """The gradients of GEOMETRY, from contiguous gradients of the images."""
        native = self._native
        native.d_rgb, native.d_depth, native.d_alpha = span(d_rgb), span(d_depth), span(d_alpha)
        native.statistics, native.d_centers = span(statistics), span(d_centers)
        gradients = [self._new_gradient(self.buffers[name].shape[1:]) for name in GEOMETRY[:-1]]
        native.d_colors_is_bfloat16 = narrow = native.tensor_cores and not native.dense and native.sh_stored == 16
        gradients.append(
            self._new_gradient(self.buffers["colors"].shape[1:], torch.bfloat16 if narrow else torch.float32)
        )
        native.d_means, native.d_quats, native.d_scales, native.d_opacities, native.d_colors = map(span, gradients)
        self._scratch("partials", self._capacity * SPLAT_GRADIENT_FLOATS)
        self._scratch("d_splats", _roomy(native.visible) * SPLAT_GRADIENT_FLOATS)
        self._run("blend_backward")
        self._run("project_backward")
        self._release("partials", "d_weights", "d_splats")
        return gradients

    def release_features(self) -> None:
        """Free the largest buffer early, once the feature stages are done."""
        self._release("weights", "hit_slots")

    def adopt(self, buffers: dict[str, Tensor]) -> None:
        """Take back the buffers that autograd kept, wherever they now are."""
        self._launch = self.backend.new_launch()
        for name, tensor in buffers.items():
            self._bind(name, tensor)

    def _describe(self, gaussians: Gaussians, camera: Camera, options: FrameOptions) -> None:
        native = self._native
        (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z), _ = camera.world_to_camera.tolist()
        native.rotation, native.translation = (xx, xy, xz, yx, yy, yz, zx, zy, zz), (x, y, z)
        native.eye = (-xx * x - yx * y - zx * z, -xy * x - yy * y - zy * z, -xz * x - yz * y - zz * z)
        native.fx, native.fy, native.cx, native.cy = camera.fx, camera.fy, camera.cx, camera.cy
        native.height, native.width = self.size
        native.tiles_x = -(-camera.width // TILE_SIDE)
        native.tiles = native.tiles_x * -(-camera.height // TILE_SIDE)
        native.gaussians = gaussians.means.shape[0]
        native.channels = 0 if gaussians.features is None else gaussians.features.shape[1]
        native.sh_stored = gaussians.colors.shape[1] if gaussians.colors.ndim == 3 else 0
        native.sh_used = native.sh_stored if options.sh_degree is None else (options.sh_degree + 1) ** 2
        native.near, native.antialiased, native.activate = options.near, options.antialiased, options.activate
        native.opacity_penalty, native.scale_penalty = options.opacity_penalty, options.scale_penalty
        native.usual_depth = options.usual_depth
        native.tensor_cores, native.dense = options.tensor_cores and self.backend.has_tensor_cores, options.dense
        for name, tensor in zip(gaussians._fields, gaussians, strict=True):
            if tensor is not None:
                self._bind(name, tensor)

    def _project(self) -> None:
        native, scratch = self._native, self._scratch
        count = native.gaussians
        scratch("counters", 3, torch.int64)
        scratch("splats", count * SPLAT_FLOATS)
        for name in ("radii", "visible_index", "visible_rows", "first_slots", "large_splats", "touched_rows"):
            scratch(name, count)
        for name in ("tile_counts", "tile_starts", "tile_order"):
            scratch(name, native.tiles)
        self._run("project")
        if native.slots < 0:
            raise ValueError(
                f"this view has more than 2^31 pairs of a Gaussian and a {TILE_SIDE} x {TILE_SIDE} tile; "
                "render a smaller image, or remove the Gaussians that fill it"
            )
        self._capacity = _roomy(native.slots)

    def _bin(self) -> None:
        native, scratch = self._native, self._scratch
        if native.channels:
            if native.tensor_cores:
                size = _roomy(native.visible) * _round_up(native.channels, CHANNEL_STEP)
                scratch("packed_features", size, torch.bfloat16)
            self._run("pack_features")
        for name in ("keys", "spare_keys", "places"):
            scratch(name, self._capacity, torch.int64)
        scratch("slot_is_hit", self._capacity, torch.uint8)
        self._run("bin")
        self._release("counters", "spare_keys", "places")

    def _bind_map_gradient(self, d_map: Tensor) -> None:
        native = self._native
        reach = 1 + sum((size - 1) * stride for size, stride in zip(d_map.shape, d_map.stride(), strict=True))
        native.feature_map = d_map.data_ptr(), reach * d_map.itemsize
        native.channels = d_map.shape[2]
        native.map_strides, native.map_is_bfloat16 = d_map.stride(), d_map.dtype == torch.bfloat16

    def _new_gradient(self, row_shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
        rows = self._native.gaussians if self._native.dense else _roomy(self._native.visible)
        return self.backend.empty((rows, *row_shape), dtype)

    def _scratch(self, name: str, shape: int | tuple[int, ...], dtype: torch.dtype = torch.int32) -> None:
        """A buffer that only native code looks into, so that its dtype gives no more than a size."""
        self._bind(name, self.backend.empty(shape, dtype))

    def _bind(self, name: str, tensor: Tensor) -> None:
        self.buffers[name] = tensor
        setattr(self._native, name, (tensor.data_ptr(), tensor.nbytes))

    def _release(self, *names: str) -> None:
        for name in names:
            if self.buffers.pop(name, None) is not None:
                setattr(self._native, name, span(None))

    def _run(self, stage: str) -> None:
        self.backend.run(stage, self._native, self._launch)


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _roomy(count: int) -> int:
    """At most an eighth more. Sizes then repeat from view to view, which lets PyTorch's allocator reuse its blocks."""
    return _round_up(count, 1 << max(count.bit_length() - 4, 0))
