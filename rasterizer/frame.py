"""One view's way through the native stages: project, bin, blend, and back. csrc/interface.h describes the buffers.

`rasterize`, training, sharding and queries all drive the stages through `Frame`, which refuses any order of calls that
would have a kernel follow a stale pointer.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from .camera import Camera
from .fused.resample import resample, taps_within_tiles
from .mode import is_debugging, snapshot_folder
from .native.backend import backend_for
from .native.buffers import Buffers, roomy
from .native.structs import CONSTANTS, STRUCTS, packer

TILE_SIDE = CONSTANTS["kTileSide"]
TILE_PIXELS = TILE_SIDE**2
SPLAT_WORDS = 16  # of four bytes
SPLAT_GRADIENT_WORDS = 12
NARROW_GRADIENT_WORDS = 8  # of a slot, on tensor cores
WARP_CHANNELS = 32  # tensor cores take channels in steps of this
POSE_LANES = 32  # sums that fill whole warps: PyTorch's idle threads would read uninitialised scratch
FEW_PARTS = 500_000  # whose sums are not worth splitting into runs
COUNT_PAIRS_FROM_SLOTS = 3_000_000  # the wait for that count is then a small part of the view's time
GEOMETRY = ("means", "quats", "scales", "opacities", "colors")
_VIEW = packer(STRUCTS["Frame"], last="usual_depth")
_NO_TAPS = STRUCTS["Taps"]()
_GRADIENT_FIELDS = (*(f"d_{name}" for name in GEOMETRY), "d_centers")
_INCOMING_FIELDS = ("d_rgb", "d_depth", "d_alpha", "statistics")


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
    rough: bool = False  # quicker: splats lose their faint rims, and what is nearly hidden has no features or gradient
    opacity_penalty: float = 0.0  # loss per unit, on the touched Gaussians
    scale_penalty: float = 0.0
    usual_depth: float = 0.0  # for the statistics: errors count for less in Gaussians nearer than this
    cull_features: bool = True  # look for features that are not finite, which means reading all the visible ones


class Frame:
    """Projects and bins when made. It keeps what the backward stages need in `buffers`, and none of its outputs."""

    _is_blended = False
    camera_sums: Tensor | None = None  # int64: `backward` adds to it what fused/view_sums.py describes

    def __init__(
        self, gaussians: Gaussians, camera: Camera, options: FrameOptions, buffers: Buffers | None = None
    ) -> None:
        """With `reused_buffers`, the frame is good only until the next one is made with them."""
        self.buffers = Buffers(STRUCTS["Frame"](), backend_for(gaussians.means.device)) if buffers is None else buffers
        self.backend, self._native = self.buffers.backend, self.buffers.struct
        self.size = camera.height, camera.width
        self._launch = self.backend.new_launch()
        if buffers is not None:
            buffers.release("products", "parts", "weight gradients")  # of a frame that was left unfinished
        self._describe(gaussians, camera, options)
        self._project()
        if self._native.channels and options.cull_features:
            self._run("cull_features")
        self._bin()

    @property
    def visible(self) -> int:
        return self._native.visible

    @property
    def slots(self) -> int:
        return self._native.slots

    @property
    def touched_rows(self) -> Tensor:
        """int32 [V], after `blend`: each visible Gaussian's row, or -1 if it gave weight to no pixel."""
        return self.buffers["touched_rows"][: self.visible]

    @property
    def product_dtype(self) -> torch.dtype:
        """The narrowest type that the feature stages read and write."""
        return torch.bfloat16 if self._native.tensor_cores else torch.float32

    @property
    def fuses_with_adam(self) -> bool:
        """A GPU then keeps the geometry's gradients out of memory, and reads each value once."""
        return (
            self.backend.is_cuda and self._native.sh_stored == 16 and not (self._native.dense or self.backend.checked)
        )

    def blend(self, *, with_depth: bool = True, keep_weights: bool = False) -> tuple[Tensor, ...]:
        """Once: RGB [3, H, W], and depth and alpha [H, W]. With the weights kept, any values can be blended after."""
        if self._is_blended:
            raise RuntimeError("this frame is already blended; keep the images, or make another frame")
        buffers, capacity, self._is_blended = self.buffers, self._capacity, True
        rgb = self._image("rgb", (3, *self.size), keep_weights)
        depth = self._image("depth", self.size, keep_weights) if with_depth else None
        alpha = self._image("alpha", self.size, keep_weights) if with_depth else None
        buffers.point_all(("rgb", "depth", "alpha"), (rgb, depth, alpha))
        if self._native.rough and buffers.must_allocate("behind", self.size):
            buffers.allocate("behind", hidden=5 * self.size[0] * self.size[1])
        if self._native.channels or keep_weights:
            self._pair_room = room = capacity if capacity < COUNT_PAIRS_FROM_SLOTS else roomy(self._count_pairs())
            weights = room * TILE_PIXELS * self.product_dtype.itemsize // 4
            buffers.allocate("products", weights=weights, hit_slots=room)
        self._run("blend")
        if not buffers.reused or buffers.holds("products"):  # features need the room more than the allocation costs
            buffers.release("lists", "sums")
        return (rgb,) if depth is None or alpha is None else (rgb, depth, alpha)

    def blend_features(
        self, dtype: torch.dtype = torch.float32, values: Tensor | None = None, *, before_backward: bool = False
    ) -> Tensor:
        """[H, W, D], after `blend`: of the Gaussians' features, or of other float32 `values` [N, D].

        `before_backward` prepares `features_backward` meanwhile, which then waits for no count from the GPU.
        """
        self._expect_weights()
        feature_map = self.backend.empty((*self.size, self._point_at_features(values)), dtype)
        self.buffers.point("feature_map", feature_map)
        self._native.map_is_bfloat16 = dtype == torch.bfloat16
        if before_backward and self._allocate_parts():
            self.backend.side_by_side(lambda: self._run("blend_features"), self._list_parts)
        else:
            self._run("blend_features")
        return feature_map

    def features_backward(
        self,
        d_map: Tensor,  # [H, W, D] with any strides
        dtype: torch.dtype = torch.float32,
        *,
        sampling: str | None = None,  # if given, d_map is the gradient of the map as `resample` left it, of any size
        add_to: Tensor | None = None,  # float32 [N, D], which takes the result's place
    ) -> Tensor:
        """The features' gradient, from the map's."""
        native, buffers = self._native, self.buffers
        self._expect_weights()
        if self._allocate_parts():
            self._list_parts()
        d_map = self._bind_map_gradient(d_map, sampling)
        if add_to is None:
            d_features = self.backend.empty((self._gradient_rows(), native.channels), dtype)
            if native.dense:
                d_features.zero_()
        elif (d_features := add_to).shape != (native.gaussians, native.channels) or add_to.dtype != torch.float32:
            raise ValueError(
                f"add_to is {add_to.dtype} {list(add_to.shape)}; expected float32 {[native.gaussians, native.channels]}"
            )
        buffers.point("d_features", d_features)
        native.d_features_is_bfloat16, native.adds_to_rows = d_features.dtype == torch.bfloat16, add_to is not None
        buffers.allocate("feature sums", feature_partials=self._plan_runs())
        self._run("blend_features_backward")
        buffers.release("feature sums")
        return d_features

    def weights_backward(self, d_map: Tensor, values: Tensor | None = None) -> None:
        """Have the next `backward` pass a float32 map's gradient on to the geometry. Several calls add up."""
        buffers = self.buffers
        if self._point_at_features(values) != d_map.shape[-1]:
            raise ValueError(f"d_map has shape {list(d_map.shape)}; expected {self._native.channels} channels last")
        self._bind_map_gradient(d_map)
        earlier = buffers["d_weights"] if buffers.holds("weight gradients") else None
        buffers.allocate("weight gradients", d_weights=self._pair_room * TILE_PIXELS)
        self._run("weights_backward")
        if earlier is not None:
            buffers["d_weights"].view(torch.float32).add_(earlier.view(torch.float32))

    def backward(
        self,
        d_rgb: Tensor | None,
        d_depth: Tensor | None = None,
        d_alpha: Tensor | None = None,
        *,
        statistics: Tensor | None = None,  # [N, 4], added to
        d_centers: Tensor | None = None,  # [rows, 2], filled where touched
        d_pose: Tensor | None = None,  # float32 [4, 4], added to: the gradient of world_to_camera
        d_colors: Tensor | None = None,  # from `new_color_gradient`
    ) -> list[Tensor]:
        """The gradients of GEOMETRY, from those of the images, which may have any strides."""
        buffers, empty, rows = self.buffers, self.backend.empty, self._gradient_rows()
        d_colors = self.new_color_gradient() if d_colors is None else d_colors
        gradients = [empty((rows, 3)), empty((rows, 4)), empty((rows, 3)), empty((rows,))]
        buffers.point_all(_GRADIENT_FIELDS, (*gradients, None, d_centers))
        self.splats_backward(d_rgb, d_depth, d_alpha, statistics=statistics)
        buffers.point("d_colors", d_colors)  # only now, or it would be cleared again
        if self.camera_sums is not None:
            buffers.point("camera_sums", self.camera_sums)
            self._run("sum_camera")
        self._project_backward(d_pose)
        self.release_gradients()
        return [*gradients, d_colors]

    def splats_backward(self, *d_images: Tensor | None, statistics: Tensor | None = None) -> None:
        """The first half of `backward`. If `fuses_with_adam`, `adam_step` can take the frame and do the rest."""
        shapes = (3, *self.size), self.size, self.size
        laid_out = [self._laid_out(gradient, shape) for gradient, shape in zip_longest(d_images, shapes)]
        self.buffers.point_all(_INCOMING_FIELDS, (*laid_out, statistics))
        native, buffers, stays = self._native, self.buffers, self.buffers.holds("lists")
        slots, rows = (buffers.sizes["lists"], native.gaussians) if stays else (self._capacity, self._visible_room)
        words = slots * (NARROW_GRADIENT_WORDS if native.tensor_cores else SPLAT_GRADIENT_WORDS)
        if buffers.must_allocate("sums", (words, rows)):
            buffers.allocate("sums", partials=words, d_splats=SPLAT_GRADIENT_WORDS * rows)
        self._blend_backward()

    def new_color_gradient(self) -> Tensor:
        """Clearing a dense one is long work for the GPU, which can do it while the host prepares the rest."""
        native, rows = self._native, self._gradient_rows()
        d_colors = self.backend.empty((rows, native.sh_stored, 3) if native.sh_stored else (rows, 3))
        return d_colors.zero_() if native.dense else d_colors

    def release_features(self) -> None:
        """Free the largest buffer early, once the feature stages are done."""
        self.buffers.release("products", "parts")

    def release_gradients(self) -> None:
        """After the last stage. The splats' stay for the next frame if the lists do."""
        self.buffers.release("weight gradients", *(() if self.buffers.holds("lists") else ("sums",)))

    def adopt(self, buffers: Iterable[tuple[str, Tensor]]) -> None:
        """Take back the buffers that autograd kept, wherever they now are."""
        self._launch = self.backend.new_launch()
        self.buffers.adopt(buffers)

    def _describe(self, gaussians: Gaussians, camera: Camera, options: FrameOptions) -> None:
        (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z), _ = camera.world_to_camera.tolist()
        tiles_x, color_shape = -(-camera.width // TILE_SIDE), gaussians.colors.shape
        sh_stored = color_shape[1] if len(color_shape) == 3 else 0
        _VIEW.pack_into(
            self._native,
            0,
            *(xx, xy, xz, yx, yy, yz, zx, zy, zz, x, y, z),
            *(-xx * x - yx * y - zx * z, -xy * x - yy * y - zy * z, -xz * x - yz * y - zz * z),
            *(camera.fx, camera.fy, camera.cx, camera.cy, options.near),
            *(camera.width, camera.height, tiles_x, tiles_x * -(-camera.height // TILE_SIDE)),
            *(gaussians.means.shape[0], 0 if gaussians.features is None else gaussians.features.shape[1]),
            *(sh_stored, sh_stored if options.sh_degree is None else (options.sh_degree + 1) ** 2),
            *(options.antialiased, options.activate, options.tensor_cores and self.backend.has_tensor_cores),
            *(options.dense, options.rough, options.opacity_penalty, options.scale_penalty, options.usual_depth),
        )
        buffers = self.buffers
        self._inputs = gaussians if buffers.reused else None  # the buffers would keep them beyond this frame
        buffers.point_all(gaussians._fields, gaussians, keep=not buffers.reused)

    def _project(self) -> None:
        native, buffers = self._native, self.buffers
        if buffers.must_allocate("view", (native.gaussians, self.size)):
            self._allocate_view(native.gaussians, native.tiles, native.width * native.height)
        self._run("project")
        if native.slots < 0:
            raise ValueError(
                f"this view has more than 2^31 pairs of a Gaussian and a {TILE_SIDE} x {TILE_SIDE} tile; "
                "render a smaller image, or remove the Gaussians that fill it"
            )
        self._capacity, self._visible_room = roomy(native.slots), roomy(native.visible)

    def _allocate_view(self, count: int, tiles: int, pixels: int) -> None:
        self.buffers.bind("radii", self.backend.empty(count, torch.int32))
        self.buffers.allocate(
            "view",
            counters=8,
            splats=count * SPLAT_WORDS,
            visible_index=count,
            visible_rows=count,
            first_slots=count,
            large_splats=count,
            touched_rows=count,
            tile_counts=tiles,
            tile_starts=tiles,
            tile_order=tiles + 1,
            tile_hits=tiles,
            transmittance=pixels,
            pixel_hits=pixels,
        )

    def _bin(self) -> None:
        buffers, capacity = self.buffers, self._capacity
        room = buffers.sizes.get("lists", capacity)
        if not capacity <= room <= 4 * capacity:
            room = capacity
        if buffers.must_allocate("lists", room):
            buffers.allocate("lists", bins=4 * room, spills=4 * room, keys=2 * room)
            buffers.allocate("hits", hit_rows=room, slot_is_hit=-(-room // 4))
        self._run("bin")

    def _image(self, name: str, shape: tuple[int, ...], is_fresh: bool) -> Tensor:
        buffers = self.buffers
        if is_fresh or not buffers.reused:
            return self.backend.empty(shape)
        if buffers.must_allocate(name, shape):
            buffers[name] = self.backend.empty(shape)
        return buffers[name]

    def _count_pairs(self) -> int:
        return int((self.buffers["tile_starts"] + self.buffers["tile_counts"]).max())

    def _allocate_parts(self) -> bool:
        """False if they are listed already, or not needed."""
        native, buffers = self._native, self.buffers
        if not native.tensor_cores or buffers.holds("parts"):
            return False
        room, batches = self._pair_room, native.tiles + 2 * self._pair_room // CONSTANTS["kBatchParts"]
        buffers.allocate("parts", part_counts=2, part_hits=4 * room, batch_parts=4 * batches, slot_parts=self._capacity)
        return True

    def _list_parts(self) -> None:
        """On the current stream, which may be another than the frame's."""
        own, self._launch = self._launch, self.backend.new_launch()
        self._run("list_parts")
        self._launch = own
        self._part_counts = self.backend.fetch(self.buffers["part_counts"])

    def _plan_runs(self) -> int:
        """Choose how many channels go backward at a time, and return the words that their partial sums take."""
        native = self._native
        padded = _round_up(native.channels, WARP_CHANNELS)
        if not native.tensor_cores:
            native.run_channels = min(padded, CONSTANTS["kFloatChannels"])
            return self._capacity * native.run_channels
        native.parts, native.batches = self._part_counts()
        # Each run reads the weights again. So the sums may take as much as a map does, or half as much as the features.
        runs = -(-native.parts // max(native.gaussians, native.width * native.height, FEW_PARTS))
        native.run_channels = min(padded, _round_up(max(padded // max(runs, 1), 2 * WARP_CHANNELS), WARP_CHANNELS))
        return roomy(native.parts) * native.run_channels // 2

    def _point_at_features(self, values: Tensor | None) -> int:
        """Or at the Gaussians' own. Returns the channels."""
        native = self._native
        if values is None:
            values = self._inputs.features if self._inputs else self.buffers.get("features")
        if values is None or values.ndim != 2 or len(values) != native.gaussians or values.dtype != torch.float32:
            found = "none" if values is None else f"{values.dtype} {list(values.shape)}"
            raise ValueError(f"the values to blend are {found}; expected float32 [{native.gaussians}, D]")
        self.buffers.point("features", values)
        native.channels = values.shape[1]
        return native.channels

    def _expect_weights(self) -> None:
        if not self.buffers.holds("products"):
            raise RuntimeError("this frame's blend weights were not kept, or are released; blend with keep_weights")

    def _blend_backward(self) -> None:
        if not self._is_blended:
            raise RuntimeError("this frame is not blended yet, so it has no gradients")
        self._run("blend_backward")

    def _project_backward(self, d_pose: Tensor | None) -> None:
        self._run("project_backward")
        if d_pose is not None:
            by_gaussian = self.backend.empty((-(-self._native.gaussians // POSE_LANES), POSE_LANES, 3, 4)).zero_()
            self.buffers.point("d_poses", by_gaussian)
            self._run("pose_backward")
            d_pose[:3] += by_gaussian.sum(dim=0).sum(dim=0)

    def _laid_out(self, gradient: Tensor | None, shape: tuple[int, ...]) -> Tensor | None:
        if gradient is None:
            return None
        if gradient.shape != shape or gradient.dtype != torch.float32:
            raise ValueError(
                f"an image's gradient is {gradient.dtype} {list(gradient.shape)}; expected float32 {list(shape)}"
            )
        return gradient.contiguous()

    def _bind_map_gradient(self, d_map: Tensor, sampling: str | None = None) -> Tensor:
        """Returns what the stage will read, which the caller keeps alive."""
        native = self._native
        self._expect_weights()
        native.y_taps = native.x_taps = _NO_TAPS
        if sampling is not None and d_map.shape[:-1] != self.size:
            if native.tensor_cores and (taps := taps_within_tiles(d_map, self.size, sampling)):
                native.y_taps, native.x_taps = taps
            else:
                d_map = resample(d_map, self.size, sampling, transposed=True)
        elif d_map.shape[:-1] != self.size:
            raise ValueError(f"d_map has shape {list(d_map.shape)}; expected [{self.size[0]}, {self.size[1]}, D]")
        reach = 1 + sum((size - 1) * stride for size, stride in zip(d_map.shape, d_map.stride(), strict=True))
        native.feature_map = d_map.data_ptr(), reach * d_map.itemsize
        native.channels = d_map.shape[2]
        native.map_strides, native.map_is_bfloat16 = d_map.stride(), d_map.dtype == torch.bfloat16
        return d_map

    def _gradient_rows(self) -> int:
        return self._native.gaussians if self._native.dense else self._visible_room

    def _run(self, stage: str) -> None:
        self.backend.run(stage, self._native, self._launch)


def reused_buffers(device: torch.device) -> Buffers:
    """For a loop that is done with each frame before it makes the next: it then allocates less."""
    return Buffers(STRUCTS["Frame"](), backend_for(device), reused=True)


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def new_frame(gaussians: Gaussians, camera: Camera, options: FrameOptions, buffers: Buffers | None = None) -> Frame:
    if not is_debugging():
        return Frame(gaussians, camera, options, buffers)
    from .debug.checked_frame import CheckedFrame

    return CheckedFrame(gaussians, camera, options, snapshot_folder())
