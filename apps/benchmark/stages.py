"""Our step's time on the GPU by stage, beside a floor.

A stage's floor is the larger of two times: to move the bytes that it must read and write once, and to do its
arithmetic. The card's rates are measured with a large copy and large matrix products.
"""

import statistics
import warnings
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch.profiler import ProfilerActivity, profile

from apps.benchmark.settings import TARGET_SHAPE
from apps.benchmark.workload import VIEWS, WARM_UP_CALLS, Work, Workload, measure
from rasterizer.frame import TILE_PIXELS, Frame, FrameOptions, Gaussians

# A kernel belongs to the first stage that has a part of its name. The rest are the feature loss's.
KERNELS = {
    "project backward and Adam": ("project_backward_kernel", "adam_kernel"),
    "project": ("project_kernel", "shade_kernel", "clear_kernel"),
    "bin and sort": ("count_kernel", "plan_kernel", "scatter_kernel", "sort_kernel"),
    "blend": ("blend_kernel",),
    "photo loss": ("similarity_kernel", "photo_gradient_kernel"),
    "blend backward": ("blend_backward_kernel", "sum_partials_kernel"),
    "features": ("cull_features_kernel", "_forward_kernel"),
    "features backward": ("_backward_kernel", "sum_slots_kernel", "_parts_kernel", "Memset"),
    "feature loss": ("",),
}
BLEND_FLOPS, BLEND_BACKWARD_FLOPS, PHOTO_LOSS_FLOPS = 20, 50, 1000  # per pixel of a hit; per pixel


@dataclass(frozen=True)
class ViewCounts:
    """Means over the views. A pair is a Gaussian and an 8 x 8 tile that it reaches; a hit gives a pixel weight."""

    gaussians: int
    pixels: int
    visible: int
    touched: int
    pairs: int
    hits: int


@dataclass(frozen=True)
class CardRates:
    bytes_per_ms: float
    flops_per_ms: float
    tensor_flops_per_ms: float


def count_work(workload: Workload) -> ViewCounts:
    leaves, counts = workload.leaves(0), []
    gaussians = Gaussians(**{name: leaf.detach() for name, leaf in leaves.items()})
    for camera in workload.cameras:
        frame = Frame(gaussians, camera, FrameOptions(near=workload.model.near))
        pairs = int(frame.buffers["tile_counts"].sum())
        frame.blend()
        touched = int((frame.buffers["touched_rows"][: frame.visible] >= 0).sum())
        counts.append(
            (camera.width * camera.height, frame.visible, touched, pairs, int(frame.buffers["tile_hits"].sum()))
        )
    return ViewCounts(len(workload.model), *(round(statistics.mean(column)) for column in zip(*counts, strict=True)))


def card_rates(device: torch.device) -> CardRates:
    side, copied = 4096, 2**28

    def copy() -> Work:
        halves = torch.empty(2, copied, dtype=torch.uint8, device=device)
        return lambda _: [halves[0].copy_(halves[1]) for _ in range(8)]

    def product_ms(dtype: torch.dtype) -> float:
        matrix = torch.randn(side, side, dtype=dtype, device=device)
        return measure(lambda: lambda _: [matrix @ matrix for _ in range(4)], device).ms / 4

    flops = 2 * side**3
    return CardRates(
        16 * copied / measure(copy, device).ms, flops / product_ms(torch.float32), flops / product_ms(torch.bfloat16)
    )


def kernel_times(step: Work) -> dict[str, float]:
    """Mean ms per step, by kernel."""
    for call in range(WARM_UP_CALLS):
        step(call)
    torch.cuda.synchronize()
    warnings.filterwarnings("ignore", ".*Profiler clears events")  # about a second cycle, which never comes
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for call in range(2 * VIEWS):
            step(call)
        torch.cuda.synchronize()
    totals = {event.key: event.self_device_time_total for event in profiler.key_averages()}
    return {name: total / (2000 * VIEWS) for name, total in totals.items() if total}


def stage_times(kernels: dict[str, float]) -> dict[str, float]:
    stages: dict[str, float] = defaultdict(float)
    for kernel, ms in kernels.items():
        stages[next(stage for stage, parts in KERNELS.items() if any(part in kernel for part in parts))] += ms
    return stages


def stage_floors(counts: ViewCounts, sh_values: int, channels: int, rates: CardRates) -> dict[str, float]:
    """In ms, in the order of a step."""

    def floor(moved: float, flops: float = 0, tensor_flops: float = 0) -> float:
        return max(moved / rates.bytes_per_ms, flops / rates.flops_per_ms, tensor_flops / rates.tensor_flops_per_ms)

    pixels, touched, weights, row = counts.pixels, counts.touched, counts.hits * TILE_PIXELS, 11 + sh_values
    floors = {
        "project": floor(44 * counts.gaussians + (4 * sh_values + 64) * counts.visible),
        "bin and sort": floor(24 * counts.pairs),
        "blend": floor(64 * counts.visible + 20 * pixels, BLEND_FLOPS * weights),
        "photo loss": floor(27 * pixels, PHOTO_LOSS_FLOPS * pixels),
        "blend backward": floor(112 * touched + 20 * pixels, BLEND_BACKWARD_FLOPS * weights),
        "project backward and Adam": floor((16 * row + 48 + 18 * channels) * touched),
    }
    if channels:
        cells, teacher_channels = TARGET_SHAPE[0] * TARGET_SHAPE[1], TARGET_SHAPE[2]
        decoder_flops = 6 * cells * channels * teacher_channels * (channels < teacher_channels)
        floors |= {
            "features": floor(channels * (4 * touched + 2 * pixels), tensor_flops=2 * weights * channels),
            "feature loss": floor(4 * pixels * channels + 2 * cells * teacher_channels, tensor_flops=decoder_flops),
            "features backward": floor(2 * channels * (touched + pixels), tensor_flops=2 * weights * channels),
        }
    return floors
