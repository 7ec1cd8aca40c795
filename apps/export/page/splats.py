"""Gaussians, less their harmonics, quantised to about 16 bytes each. web/splats.js undoes it."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from apps.export.page.arrays import differences, pack
from gaussian_model.model import SH_DC, GaussianModel
from runs.decoding import smallest_three
from utils.morton_order import morton_order

TOP = 1023  # rotations, scales and colours have 10 bits a number
STEPS_PER_SMALL_GAUSSIAN = 32  # of position, along its longest axis
STEPS_PER_RADIUS = (2**13, 2**22)  # the fewest, and the most that 32 bits hold for any float32 position
LOG_SCALE_STEP = 1 / 32
THINNEST = math.exp(-6)  # of a position's step; no picture can tell a thinner axis from this
COLOR_STEP = 1 / 128
BRIGHTEST = 8.0


@dataclass(frozen=True)
class PackedSplats:
    order: Tensor  # int64 [N]: the model's rows, as the page stores them
    center: Tensor  # float64 [3] on the CPU, in the model's frame; the page measures positions from it
    arrays: dict[str, str]
    units: dict[str, Any]  # how to read the arrays


def pack_splats(model: GaussianModel, superpoints: Tensor) -> PackedSplats:
    """Rows are stored superpoint by superpoint, and along a Z-order curve within each, so that they differ little."""
    center = model.means.median(dim=0).values.double()
    cells, radius, step = _position_cells(model.means.double() - center, model.log_scales)
    coarse = cells - cells.amin(dim=0)
    order = morton_order(coarse >> max(0, int(coarse.max()).bit_length() - 16))
    order = order[superpoints[order].argsort(stable=True)]

    least_log_scale = math.log(THINNEST * radius * step)
    colors = (0.5 + SH_DC * model.sh[:, 0]).clamp(-BRIGHTEST, BRIGHTEST)
    darkest = math.floor(float(colors.min()))
    color_step = max(COLOR_STEP, (float(colors.max()) - darkest) / TOP)
    others, largest = smallest_three(model.quats)
    columns = {
        "rotations": torch.column_stack([(others * math.sqrt(2) + 1) * (TOP // 2), largest]),
        "scales": ((model.log_scales - least_log_scale) / LOG_SCALE_STEP).clamp(0, TOP),
        "colors": (colors - darkest) / color_step,
        "opacities": 255 * model.opacity_logits.sigmoid().sqrt()[:, None],  # most are faint, and need finer steps
    }
    arrays = {name: pack(column[order].round().int().T.cpu().numpy()) for name, column in columns.items()}
    arrays["positions"] = pack(differences(cells[order].T.cpu().numpy()))
    arrays["superpoints"] = pack(differences(superpoints[order].cpu().numpy()))
    units = {"position": [radius, step], "logScale": [least_log_scale, LOG_SCALE_STEP], "color": [darkest, color_step]}
    return PackedSplats(order, (center + center.new_tensor(model.origin)).cpu(), arrays, units)


def _position_cells(offsets: Tensor, log_scales: Tensor) -> tuple[Tensor, float, float]:
    """int64 [N, 3] with offset = radius * sinh(step * cell): even steps in the scene, and wider ones far away."""
    longest = log_scales.amax(dim=1).kthvalue(len(offsets) // 20 + 1).values
    small = math.exp(max(float(longest), -40))
    radius = max(float(offsets.norm(dim=1).median()), small)
    fewest, most = STEPS_PER_RADIUS
    step = 1 / min(max(STEPS_PER_SMALL_GAUSSIAN * radius / small, fewest), most)
    return ((offsets / radius).asinh() / step).round().long(), radius, step
