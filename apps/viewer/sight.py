"""What a camera shows of a selection."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from apps.viewer.stage import Stage
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from scene.camera_paths import looking_at
from semantics.blend import blend, weights_in_pixel
from semantics.selection import Selection
from utils.connected_components import connected_components

_TRIAL_PX = 160
_SHOWN, _WELL_SHOWN = 0.2, 0.6  # of a selection
_TRIED_PLACES = 12
_CELL = 0.02  # in the distance from the camera; pieces lie more than three cells apart


def view_of(selection: Selection, camera: Camera, stage: Stage) -> tuple[np.ndarray, np.ndarray] | None:
    """Where to stand and what to look at, or None if `camera` shows it. It turns on the spot if that is enough."""
    if not selection.matched or _fraction_shown(selection.model, selection.rows, camera) >= _SHOWN:
        return None
    model, rows, layout = selection.model, (selection.instances or [selection])[0].rows, stage.layout
    target = model.means[rows].nanmedian(dim=0).values.cpu().double().numpy() + model.origin
    rays = target - layout.centers
    distances = np.linalg.norm(rays, axis=1)
    facing = np.argsort(-(rays * layout.axes[:, 2]).sum(axis=1) / distances)[: 3 * _TRIED_PLACES : 3]
    eyes, tried = layout.centers[facing], []
    for eye in [camera.center.double().numpy(), *(map(stage.walkway.nearest, eyes) if stage.walkway else eyes)]:
        tried.append((_fraction_shown(model, rows, looking_at(target, eye, layout.up, camera)), eye))
        if tried[-1][0] >= _WELL_SHOWN:
            break
    return max(tried, key=lambda each: each[0])[1], target


def _fraction_shown(model: GaussianModel, rows: Tensor, camera: Camera) -> float:
    """That is within the picture, and is not hidden by the rest."""
    small = camera.shrunk_to(_TRIAL_PX)
    alone = model.bare().select(rows)
    x, y, z = small.seen_from(model.origin).project(alone.means)
    is_within = (z > 0) & small.contains(x, y)
    unhidden = blend(model, rows.float(), small).sum() / blend(alone, torch.ones_like(z), small).sum().clamp_min(1e-6)
    return float(is_within.float().mean() * unhidden)


def piece_at(model: GaussianModel, rows: Tensor, camera: Camera, x: int, y: int) -> Tensor | None:
    """bool [N]: those of `rows` that hang together with the ones in that pixel. None if they hardly show there."""
    weights = weights_in_pixel(model, camera, x, y) * rows
    if weights.sum() < _SHOWN:
        return None
    clicked = weights.argmax()
    distance = (model.means[clicked] - camera.seen_from(model.origin).center.to(model.means)).norm()
    side = max(_CELL * distance, model.log_scales[clicked].max().exp())
    cells, cell_of = (
        ((model.means[rows] - model.means[clicked]) / side).nan_to_num().round().unique(dim=0, return_inverse=True)
    )
    pairs = KDTree(cells.cpu().numpy()).query_pairs(3, output_type="ndarray")
    groups = connected_components(torch.from_numpy(pairs), len(cells)).to(rows.device)
    groups = torch.full_like(rows, -1, dtype=torch.int64).masked_scatter(rows, groups[cell_of])
    return groups == groups[clicked]
