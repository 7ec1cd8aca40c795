"""The user's own selections: a mask of the Gaussians, or a mask drawn on one view."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.model_stamp import check_stamp
from runs.run import Run
from semantics.blend import gather
from semantics.image_lookup import look_up
from utils.mask_file import read_mask
from utils.npy_file import map_npy
from utils.user_error import UserError

_SHOWN = 0.05  # pixels' worth of weight


def rows_in_file(run: Run, file: Path) -> Tensor:
    """From a .npy of bool [N], as a query's selection.npy is, or of zeros and ones."""
    mask, model = _read_array(file).squeeze(), run.model
    if mask.shape != (len(model),):
        raise UserError(
            f"'{file}' has shape {list(mask.shape)}, but the scene has {len(model):,} Gaussians at this step. "
            "Give one value for each, in the first step, or VIEW@FILE for a mask drawn on a view."
        )
    check_stamp(file, run)
    return torch.from_numpy(mask).to(model.means.device)


def rows_under_mask(model: GaussianModel, camera: Camera, file: Path) -> Tensor:
    """What shows within the mask, and its far side: what is hidden behind that, to a depth of its own width."""
    mask = _read_array(file).squeeze() if file.suffix.lower() == ".npy" else read_mask(file)
    if mask.ndim != 2 or abs(mask.shape[1] * camera.height / mask.shape[0] / camera.width - 1) > 0.03:
        raise UserError(
            f"the mask '{file}' has shape {list(mask.shape)}, but its view is {camera.width} wide and "
            f"{camera.height} high. Draw it on that photo, at any scale."
        )
    image = torch.from_numpy(mask.astype(np.float32))[None, None]
    image = F.interpolate(image, (camera.height, camera.width), mode="area")[0].to(model.means.device)
    inside, total = gather(model, torch.stack([image[0], torch.ones_like(image[0])], dim=-1), camera).T
    front = (total > _SHOWN) & (inside > total / 2)
    if not front.any():
        return front
    covered, depths = look_up(image, camera.seen_from(model.origin), model.means)
    middle = depths[front].median()
    width = middle * float(image.sum() / (camera.fx * camera.fy)) ** 0.5
    rows = front | ((total <= _SHOWN) & (covered[0] > 0.5) & (depths > middle - width / 2) & (depths < middle + width))
    if (table := model.objects) is None:
        return rows
    counts = table.sum_by_superpoint(torch.stack([rows, ~rows], dim=1).float())
    return (counts[:, 0] > counts[:, 1])[table.superpoints] | (
        front & (inside > 0.9 * total) & (depths < middle + width)
    )


def _read_array(file: Path) -> np.ndarray:
    try:
        values = map_npy(file)
    except OSError as error:
        raise UserError(f"cannot read the selection '{file}': {error.strerror or error}. Check its name.") from error
    except ValueError as error:
        raise UserError(f"'{file}' is cut short, or is not a plain .npy array. Save it with numpy.save.") from error
    if values.dtype.kind not in "biuf" or not np.isin(values, (0, 1, 255)).all():
        raise UserError(f"'{file}' is not a mask of true and false. Save one, such as labels == 3 or scores > 0.5.")
    return np.asarray(values) != 0
