"""The progress bar and TensorBoard."""

import time
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from runs.event_log import EventLog
from training.distributed.local import Placement, StepReport
from training.health import Health
from training.terms.photo import photo_curves
from utils.peak_memory import peak_memory_bytes
from utils.pictures import to_bytes

SUMMARY_STEPS = 100  # losses leave the device this often, or sooner on a slow one
SUMMARY_SECONDS = 1.0


class Monitor:
    def __init__(self, folder: Path, first_step: int, iterations: int, placement: Placement, health: Health) -> None:
        self._log = EventLog(folder, first_step + 1)
        self._bar = tqdm(initial=first_step, total=iterations, desc="Training", unit="step", dynamic_ncols=True)
        self._placement, self._iterations, self._health = placement, iterations, health
        self._reports: list[StepReport] = []
        self._since = time.perf_counter()

    def record(self, step: int, report: StepReport) -> None:
        self._reports.append(report)
        seconds = time.perf_counter() - self._since
        if step % SUMMARY_STEPS == 0 or step == self._iterations or seconds > SUMMARY_SECONDS:
            self._summarise(step, seconds)
            self._reports, self._since = [], time.perf_counter()

    def record_held_out(self, step: int, scores: dict[str, float | None], pictures: dict[str, Tensor]) -> None:
        self._log.add_scalars(step, {f"held_out/{name}": value for name, value in scores.items() if value is not None})
        self._log.add_pictures(step, {f"view/{name}": to_bytes(picture) for name, picture in pictures.items()})
        self._since = time.perf_counter()

    def warn(self, message: str) -> None:
        self._bar.write(f"warning: {message}")

    def flush(self) -> None:
        """Put the curves on disk, so that a run resumed from here leaves no gap in them."""
        self._log.flush()

    def close(self) -> None:
        self._bar.close()
        self._log.close()

    def _summarise(self, step: int, seconds: float) -> None:
        reports, gaussians, non_finite = self._reports, self._reports[-1].gaussians, {}
        visible = [report.visible for report in reports]
        scalars = {
            "model/gaussians": gaussians,
            "model/visible": sum(visible) / len(reports),
            "speed/step_ms": 1000 * seconds / len(reports),
            "speed/peak_memory_gb": peak_memory_bytes(self._placement.device) / 1e9,
            "loss/total": 0.0,
        }
        for name in dict.fromkeys(name for report in reports for name in report.losses):
            given = [report.losses[name] for report in reports if name in report.losses]
            if name != "photo" and given[0].numel() > 1:  # a kernel's parts, whose number differs from view to view
                values = torch.cat(given).sum().cpu()[None] / len(given)
            elif name == "photo":
                scalars |= photo_curves(totals := torch.stack(given).cpu())
                values = totals[:, 0]
            else:
                values = torch.stack([loss.reshape(()) for loss in given]).float().cpu()
            finite = values[values.isfinite()]
            non_finite[name], scalars[f"loss/{name}"] = len(values) - len(finite), float(finite.mean())
            scalars["loss/total"] += scalars[f"loss/{name}"]
        self._log.add_scalars(step, scalars)
        psnr = f"PSNR {scalars['train/psnr']:.2f}, " if "photo" in non_finite else ""
        self._bar.set_postfix_str(f"loss {scalars['loss/total']:.4f}, {psnr}N {gaussians:,}", refresh=False)
        self._bar.update(len(reports))
        for warning in self._health.review(step, visible, gaussians, non_finite, int(reports[-1].dropped)):
            self.warn(warning)
