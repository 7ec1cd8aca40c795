"""Running every measurement, and printing each as it comes."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import torch

from apps.benchmark import passes, stages
from apps.benchmark.our_step import our_step
from apps.benchmark.passes import Renderer, forward_backward, render_ours
from apps.benchmark.peer import PeerRenderer, peer_step, peer_version
from apps.benchmark.poses import pycolmap_version, time_poses
from apps.benchmark.settings import ROWS, SuiteSettings
from apps.benchmark.whole_command import time_command
from apps.benchmark.workload import Measurement, Work, Workload, device_name, measure
from utils.user_error import UserError

CHECKED_CHANNELS = 128
TOLERANCE = 0.01  # in relative L2; bfloat16 features come closest to it


class _Kind(NamedTuple):
    row: str  # its name in the `rows` key
    work: str
    ours: Callable[..., Work]  # of a workload and `channels`
    theirs: Callable[..., Work] | None  # of a workload, a peer and the channels


_RENDER_FP32 = partial(render_ours, precision="fp32")
_SPARSE_PEER_STEP = partial(peer_step, sparse=True)
_KINDS = (
    _Kind("forward", "forward", partial(passes.forward, render=render_ours), passes.forward),
    _Kind("backward", "forward + backward", partial(forward_backward, render=render_ours), forward_backward),
    _Kind("fp32", "forward + backward, fp32", partial(forward_backward, render=_RENDER_FP32), forward_backward),
    _Kind("step", "step", partial(our_step, sparse=True, rough=True), _SPARSE_PEER_STEP),
    _Kind("step", "step, exact frames only", partial(our_step, sparse=True), _SPARSE_PEER_STEP),
    _Kind("fp32", "step, fp32", partial(our_step, sparse=True, precision="fp32"), _SPARSE_PEER_STEP),
    _Kind("dense", "step, dense Adam", partial(our_step, sparse=False), partial(peer_step, sparse=False)),
    _Kind("term", "step, one more term", partial(our_step, sparse=True, with_term=True), None),
)


def run_suite(workload: Workload, settings: SuiteSettings) -> dict[str, Any]:
    device, camera = workload.device, workload.views[0].camera
    on_gpu = device.type == "cuda"
    unasked = ("poses",) if on_gpu else ("poses", "command", "stages")
    rows = settings.rows or [row for row in ROWS if row not in unasked]
    if "poses" in rows and settings.peer:
        pycolmap_version()
    if "stages" in rows and not on_gpu:
        raise UserError("rows has stages, which times a GPU's kernels. Leave it out on a CPU.")
    chosen = [kind for kind in _KINDS if kind.row in rows]
    version = peer_version(device) if settings.peer and any(kind.theirs for kind in chosen) else None
    counts = stages.count_work(workload)
    results: dict[str, Any] = {
        "device": device_name(device),
        "torch": str(torch.__version__),
        "gsplat": version,
        "counts": asdict(counts),
        "sh_in_use": float(workload.model.sh.any(dim=2).sum() / len(workload.model)),
    }
    print(f"{results['device']}, PyTorch {results['torch']}, gsplat {results['gsplat'] or 'left out'}")
    print(
        f"{counts.gaussians:,} Gaussians, on average with {results['sh_in_use']:.1f} harmonics that are not zero; "
        f"{len(workload.views)} views of {camera.width} x {camera.height}, "
        f"on average with {counts.visible:,} visible, {counts.touched:,} touched "
        f"and {counts.pairs:,} pairs on 8 x 8 tiles"
    )
    peers = [PeerRenderer(chunk) for chunk in sorted(set(settings.channel_chunks))] if version else []
    if peers:
        results["disagreement"] = _check_agreement(workload, peers[0])
    results["rows"] = _compare(workload, settings.channels, chosen, peers) if chosen else []
    if settings.scaling:
        results["scaling"] = _scale_up(workload)
    if "poses" in rows:
        results["poses"] = time_poses(workload.capture.views, settings.matching, device, with_peer=settings.peer)
    if "command" in rows:
        torch.cuda.empty_cache()
        results["command"] = time_command(list(workload.training_keys), device)
    if "stages" in rows:  # last, because the profiler leaves every later launch a little slower
        results["stages"] = _profile(workload, settings.channels, counts)
    return results


def _check_agreement(workload: Workload, peer: Renderer) -> dict[str, float]:
    errors = passes.disagreement(workload, render_ours, peer, CHECKED_CHANNELS)
    print("Relative difference from gsplat: " + ", ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    for name, error in errors.items():
        if not error < TOLERANCE:
            raise UserError(f"{name} differs from gsplat's by {error:.2g}, so their times cannot be compared.")
    return errors


def _compare(
    workload: Workload, widths: list[int], kinds: list[_Kind], peers: list[PeerRenderer]
) -> list[dict[str, Any]]:
    @cache
    def best(set_up: Callable[..., Work], channels: int) -> tuple[Measurement, int] | None:
        found = [
            (measure(partial(set_up, workload, peer, channels), workload.device), peer.channel_chunk)
            for peer in peers
            if peer.channel_chunk <= channels or peer is peers[0]
        ]
        return min(found, key=lambda pair: pair[0].ms, default=None)

    print(f"\n{'Work':<26}{'D':>5}{'ms':>9}{'gsplat':>9}{'ratio':>8}{'GB':>8}{'gsplat':>8}{'share':>7}{'chunk':>7}")
    rows = []
    for channels, kind in product(widths, kinds):
        ours = measure(partial(kind.ours, workload, channels=channels), workload.device)
        rows.append(_row(kind.work, channels, ours, best(kind.theirs, channels) if kind.theirs else None))
    return rows


def _row(work: str, channels: int, ours: Measurement, best: tuple[Measurement, int] | None) -> dict[str, Any]:
    row = {"work": work, "channels": channels, "ours": asdict(ours)}
    start, memory = f"{work:<26}{channels:>5}{ours.ms:>9.2f}", f"{ours.peak_bytes / 1e9:>8.2f}"
    if best is None:
        print(f"{start}{'':>17}{memory}")
        return row
    theirs, chunk = best
    speedup, fraction = theirs.ms / ours.ms, ours.peak_bytes / max(theirs.peak_bytes, 1)
    print(f"{start}{theirs.ms:>9.2f}{speedup:>7.1f}x{memory}{theirs.peak_bytes / 1e9:>8.2f}{fraction:>7.2f}{chunk:>7}")
    return row | {"gsplat": asdict(theirs), "channel_chunk": chunk, "speedup": speedup, "memory_share": fraction}


def _scale_up(workload: Workload) -> list[dict[str, Any]]:
    title = f"Forward + backward, D = {CHECKED_CHANNELS}"
    print(f"\n{title:<30}{'Gaussians':>12}{'pixels':>12}{'pairs':>12}{'ms':>9}{'GB':>8}")
    rows = []
    changes: dict[str, Callable[[Workload], Workload]] = {
        "as it is": lambda same: same,
        "10 times the Gaussians": Workload.with_more_gaussians,
        "10 times the pixels": Workload.with_more_pixels,
    }
    for name, change in changes.items():
        larger = change(workload)
        counts = stages.count_work(larger)
        found = measure(partial(forward_backward, larger, render_ours, CHECKED_CHANNELS), workload.device)
        sizes = f"{counts.gaussians:>12,}{counts.pixels:>12,}{counts.pairs:>12,}"
        print(f"{name:<30}{sizes}{found.ms:>9.2f}{found.peak_bytes / 1e9:>8.2f}")
        rows.append({"workload": name, **asdict(counts), **asdict(found)})
    return rows


def _profile(workload: Workload, widths: list[int], counts: stages.ViewCounts) -> list[dict[str, Any]]:
    rates = stages.card_rates(workload.device)
    rows: list[dict[str, Any]] = []
    for channels in widths:
        kernels = stages.kernel_times(our_step(workload, channels, sparse=True))
        floors = stages.stage_floors(counts, workload.model.sh[0].numel(), channels, rates)
        times = {stage: stages.stage_times(kernels)[stage] for stage in floors}
        totals = {"ms": times | {"all": sum(times.values())}, "floor_ms": floors | {"all": sum(floors.values())}}
        rows.append({"channels": channels, **totals, "kernel_ms": kernels})
    print(f"\n{'Stage, ms (floor)':<20}" + "".join(f"{f'D = {channels}':>16}" for channels in widths))
    for stage in max((row["ms"] for row in rows), key=len):
        cells = [f"{row['ms'][stage]:.3f} ({row['floor_ms'][stage]:.3f})" if stage in row["ms"] else "" for row in rows]
        print(f"{stage:<20}" + "".join(f"{cell:>16}" for cell in cells))
    return rows
