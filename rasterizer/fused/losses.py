"""The training losses, each fused with its gradient."""

import torch
from torch import Tensor

from ..native.backend import backend_for, span
from ..native.buffers import Buffers
from ..native.structs import CONSTANTS, STRUCTS
from .resample import native_resampling
from .view_sums import EXPOSURE_SUMS, Exposure

TOTALS_AT_ONCE = 128


class PhotoLoss:
    """(1 - w) L1 + w (1 - SSIM). It keeps its memory, so a gradient is good until the next call."""

    def __init__(self, ssim_weight: float, totals_at_once: int = TOTALS_AT_ONCE) -> None:
        self._native, self._totals_at_once = STRUCTS["PhotoLoss"](0, 0, ssim_weight), totals_at_once
        self._buffers: Buffers | None = None
        self._spare_totals: list[Tensor] = []

    def __call__(
        self,
        image: Tensor,  # float32 [3, H, W]
        photo: Tensor,  # uint8 [H, W, 3]
        valid: Tensor | None,  # bool [H, W]
        exposure: Exposure | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The four values [loss, L1, SSIM, mean squared error], and the image's gradient."""
        (_, height, width), native, sums = image.shape, self._native, exposure and exposure.sums
        _check("image", image, (3, height, width), torch.float32, image)
        _check("photo", photo, (height, width, 3), torch.uint8, image)
        _check("valid", valid, (height, width), torch.bool, image)
        _check("exposure.sums", sums, (EXPOSURE_SUMS,), torch.int64, image)
        backend, buffers = backend_for(image.device), self._buffers
        if buffers is None or buffers.backend is not backend:
            self._buffers, self._spare_totals = (buffers := Buffers(native, backend, reused=True)), []
        if buffers.must_allocate("scratch", (height, width)):
            native.width, native.height, side = width, height, CONSTANTS["kSsimBlockSide"]
            buffers.allocate(
                "scratch", slopes=9 * height * width, block_sums=9 * -(-height // side) * -(-width // side)
            )
            buffers.bind("d_image", backend.empty((3, height, width)))
        if not self._spare_totals:
            self._spare_totals = list(backend.empty((self._totals_at_once, 4)).unbind())
        totals = self._spare_totals.pop()
        buffers.point_all(("image", "photo", "valid", "totals", "exposure_sums"), (image, photo, valid, totals, sums))
        if exposure is not None:
            native.gains, native.encoded_gains = exposure.gains, exposure.encoded_gains
        backend.run("photo_loss", native)
        return totals, buffers["d_image"]


def photo_loss(
    image: Tensor, photo: Tensor, valid: Tensor | None, ssim_weight: float, exposure: Exposure | None = None
) -> tuple[Tensor, Tensor]:
    """One call of a `PhotoLoss`."""
    return PhotoLoss(ssim_weight, totals_at_once=1)(image, photo, valid, exposure)


def depth_loss(
    depth: Tensor,  # float32 [H, W], as blended
    alpha: Tensor,
    inverse_depth: Tensor,  # float32 of any size: one over the sensor's, and 0 where there is none
    valid: Tensor | None,  # bool [H, W]
    weight: float,
    noise: float,  # the relative error up to which Huber's loss is a square
    opaque_weight: float,  # of the transmittance
) -> tuple[Tensor, Tensor, Tensor]:
    """Partial sums of `weight` times the pixels' mean loss, and the gradients of depth and alpha."""
    height, width = depth.shape
    sensor_height, sensor_width = inverse_depth.shape
    backend = backend_for(depth.device)
    _check("depth", depth, (height, width), torch.float32, depth)
    _check("alpha", alpha, (height, width), torch.float32, depth)
    _check("inverse_depth", inverse_depth, (sensor_height, sensor_width), torch.float32, depth)
    _check("valid", valid, (height, width), torch.bool, depth)
    d_depth, d_alpha, row_sums = backend.empty((height, width)), backend.empty((height, width)), backend.empty(height)
    numbers = width, height, sensor_width, sensor_height, weight / (height * width), noise, opaque_weight
    spans = map(span, (depth, alpha, inverse_depth, valid, d_depth, d_alpha, row_sums))
    backend.run("depth_loss", STRUCTS["DepthLoss"](*numbers, *spans))
    return row_sums, d_depth, d_alpha


def feature_loss_(
    feature_map: Tensor,  # [H, W, C], float32, or bfloat16 on a GPU
    size: tuple[int, int],  # of the cells that it is resampled to
    sampling: str,
    targets: Tensor,  # float16 [M, C]
    target_rows: Tensor | None,  # int32 [cells], below M and -1 where nothing counts; by default M is cells
    *,
    squared: bool,
    scale: float,
) -> tuple[Tensor, Tensor]:
    """Partial sums of `scale` times the absolute or squared error, and its gradient [*size, C].

    A map that has that size already becomes the gradient.
    """
    height, width, channels = feature_map.shape
    dtype = torch.bfloat16 if feature_map.is_cuda and feature_map.dtype == torch.bfloat16 else torch.float32
    _check("feature_map", feature_map, (height, width, channels), dtype, feature_map)
    _check_targets(targets, target_rows, size[0] * size[1], channels, feature_map)
    backend = backend_for(feature_map.device)
    d_cells = feature_map if size == (height, width) else backend.empty((*size, channels), dtype)
    partial_sums = backend.empty(size[0] * -(-size[1] // CONSTANTS["kLossBlockCells"]))
    cells, spans = native_resampling(feature_map, d_cells, sampling), map(span, (targets, target_rows, partial_sums))
    backend.run("feature_loss", STRUCTS["FeatureLoss"](cells, squared, scale, *spans))
    return partial_sums, d_cells


def fits_decoded_loss(dtype: torch.dtype, channels: int, dim: int) -> bool:
    return dtype == torch.bfloat16 and channels % 8 == dim % 8 == 0 and dim <= CONSTANTS["kMostDecodedDim"]


def decoded_loss(
    feature_map: Tensor,  # [H, W, D], where `fits_decoded_loss`
    size: tuple[int, int],  # of the cells that it is resampled to, bilinearly
    weight: Tensor,  # float32 [C, D]
    bias: Tensor,  # float32 [C]
    targets: Tensor,  # these two as for `feature_loss_`
    target_rows: Tensor | None,
    *,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Partial sums of `scale` times the decoded cells' absolute error, and the gradients of cells, weight and bias."""
    cells, (channels, dim), backend = size[0] * size[1], weight.shape, backend_for(feature_map.device)
    if not fits_decoded_loss(feature_map.dtype, channels, dim):
        raise ValueError(f"no kernel decodes {dim} channels of {feature_map.dtype} to {channels}; use PyTorch")
    _check("feature_map", feature_map, (*feature_map.shape[:2], dim), torch.bfloat16, feature_map)
    _check("weight", weight, (channels, dim), torch.float32, feature_map)
    _check("bias", bias, (channels,), torch.float32, feature_map)
    _check_targets(targets, target_rows, cells, channels, feature_map)
    feature_map, targets = (each.clone() if each.data_ptr() % 16 else each for each in (feature_map, targets))
    block = CONSTANTS["kDecodedBlockCells"]
    all_cells, runs = cells + -cells % block, -(-channels // 32)
    packed, signs = backend.empty(16 * runs * CONSTANTS["kMostDecodedDim"]), backend.empty(2 * runs * all_cells)
    partial_sums = backend.empty(all_cells // 16)
    latents, d_latents = (backend.empty((*size, dim), torch.bfloat16) for _ in range(2))
    by_slice = backend.empty((CONSTANTS["kDecoderSlices"], channels * (dim + 1)))
    spans = map(span, (weight, bias, targets, target_rows, packed, signs, partial_sums, d_latents, by_slice))
    resampling = native_resampling(feature_map, latents, "bilinear")
    backend.run("decoded_loss", STRUCTS["DecodedLoss"](resampling, channels, scale, *spans))
    d_weight, d_bias = by_slice.sum(dim=0).split_with_sizes((channels * dim, channels))
    return partial_sums, d_latents, d_weight.view(channels, dim), d_bias


def _check_targets(targets: Tensor, target_rows: Tensor | None, cells: int, channels: int, beside: Tensor) -> None:
    _check("targets", targets, (cells if target_rows is None else len(targets), channels), torch.float16, beside)
    _check("target_rows", target_rows, (cells,), torch.int32, beside)


def _check(name: str, tensor: Tensor | None, shape: tuple[int, ...], dtype: torch.dtype, beside: Tensor) -> None:
    if tensor is None:
        return
    if tensor.shape != shape or tensor.dtype != dtype or tensor.device != beside.device or not tensor.is_contiguous():
        raise ValueError(
            f"{name} is {tensor.dtype} {list(tensor.shape)} on {tensor.device}; "
            f"expected contiguous {dtype} {list(shape)} on {beside.device}"
        )
