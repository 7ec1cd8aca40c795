"""Feature files written by other tools, as targets. Their maps are stretched over the photo before undistortion."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from scene.capture import View
from scene.photo_file import INVERSE_ORIENTATIONS, read_orientation, read_size
from scene.photo_recipe import oriented_map
from teachers.array_file import as_features, read_array, reading
from teachers.masks.named_masks import mean_under
from teachers.models.pretrained import fitted_size
from teachers.targets import DenseTarget, Masks, RegionTarget, Target
from utils.npy_file import map_npy
from utils.user_error import UserError

ORIGINAL_SUFFIX = "_fmap_CxHxW.pt"
LANGSPLAT_IDS, LANGSPLAT_EMBEDDINGS = "_s.npy", "_f.npy"
LANGSPLAT_LEVELS = 4
_SAME_ASPECT = 0.02


def has_channels_last(file: Path, view: View) -> bool:
    """Whether a map is [h, w, C] rather than [C, h, w]: the reading whose aspect is nearer the photo's wins."""
    if file.name.endswith(ORIGINAL_SUFFIX):
        return False
    first, second, third = _read_map(file).shape
    width, height = read_size(view.path)
    last_misfit, first_misfit = (abs(math.log(aspect * height / width)) for aspect in (second / first, third / second))
    is_last = last_misfit < first_misfit
    is_other_square = second == (third if is_last else first)  # as from a model that stretches its input
    if is_other_square or abs(last_misfit - first_misfit) < _SAME_ASPECT:
        raise UserError(
            f"'{file}' has shape {[first, second, third]}, which could be [C, h, w] or [h, w, C]. "
            "Add teacher.channels_last=false for the first, or true for the second."
        )
    return is_last


def read_dense(file: Path, view: View, channels_last: bool = False) -> DenseTarget:
    values = _read_map(file)
    return DenseTarget(*view.undistort_map(as_features(values if channels_last else values.permute(1, 2, 0), file)))


def read_sam(file: Path, view: View) -> DenseTarget:
    """The original's exporter rotates a photo upright, and leaves the padding beside a portrait one in its map."""
    values, orientation = _read_map(file).permute(1, 2, 0), read_orientation(view.path)
    width, height = read_size(view.path)
    if orientation >= 5:
        width, height = height, width
    rows, columns = fitted_size(height, width, max(values.shape[:2]))
    return DenseTarget(*view.undistort_map(as_features(_as_stored(values[:rows, :columns], orientation), file)))


def has_langsplat_mask(ids_file: Path, level: int | None) -> bool:
    """Whether a pixel has a mask in the levels that `read_langsplat` reads."""
    with reading(ids_file):
        levels = map_npy(ids_file)
        if levels.ndim != 3 or len(levels) != LANGSPLAT_LEVELS:
            return True  # which it will refuse
        wanted = levels[1:] if level is None else levels[level : level + 1]
        return any((part != -1).any() for ids in wanted for part in (ids[len(ids) // 2 :][:1], ids))  # mostly one row


def read_langsplat(ids_file: Path, embeddings_file: Path, view: View, level: int | None) -> RegionTarget:
    """One level's masks; or, with no level, each pixel's mean embedding over the small, medium and large masks."""
    levels, embeddings = _read_langsplat(ids_file, embeddings_file)
    if level is None:
        ids, rows = _combinations(levels[1:], len(embeddings))
        embeddings = F.normalize(F.pad(embeddings.float(), (0, 0, 0, 1))[rows].sum(1), dim=1).half()
    else:
        ids = levels[level]
    ids, valid = _in_view(_as_stored(ids.int(), read_orientation(view.path)), view)
    return RegionTarget(ids if valid is None else ids.masked_fill(~valid, -1), embeddings)


def read_langsplat_masks(ids_file: Path, embeddings_file: Path, view: View) -> Masks:
    """Those of all four levels."""
    levels, embeddings = _read_langsplat(ids_file, embeddings_file)
    ids, rows = _combinations(levels, len(embeddings))
    members = torch.zeros(len(rows), len(embeddings) + 1, dtype=torch.bool)
    members[torch.arange(len(rows))[:, None], rows] = True
    ids, valid = _in_view(_as_stored(ids.int(), read_orientation(view.path)), view)
    return Masks(ids, members[:, :-1], embeddings, valid=valid)


def read_instance_masks(file: Path, target: Target, view: View) -> Masks:
    """From a picture of instance numbers. A mask's embedding is the mean of the target under it."""
    numbers, ids = read_array(file).int().unique(return_inverse=True)
    ids, valid = _in_view(ids.int(), view)
    embeddings = mean_under(ids == torch.arange(len(numbers))[:, None, None], target)
    return Masks(ids, torch.eye(len(numbers), dtype=torch.bool), embeddings, valid=valid)


def _read_langsplat(ids_file: Path, embeddings_file: Path) -> tuple[Tensor, Tensor]:
    embeddings = read_array(embeddings_file)
    if embeddings.ndim != 2:
        raise UserError(f"'{embeddings_file}' has shape {list(embeddings.shape)}; LangSplat's is [masks, channels].")
    return _read_levels(ids_file, len(embeddings)), as_features(embeddings, embeddings_file)


def _in_view(stored_ids: Tensor, view: View) -> tuple[Tensor, Tensor | None]:
    """Undistorted and no larger than the view, and which cells count."""

    def fitted(cells: Tensor) -> Tensor:
        for axis, pixels in enumerate((view.camera.height, view.camera.width)):
            if cells.shape[axis] > pixels:
                cells = cells.index_select(axis, (2 * torch.arange(pixels) + 1) * cells.shape[axis] // (2 * pixels))
        return cells.contiguous()

    ids, valid = view.undistort_map(stored_ids)
    return fitted(ids), None if valid is None else fitted(valid)


def _read_map(file: Path) -> Tensor:
    values = read_array(file)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim != 3:
        raise UserError(f"'{file}' has shape {list(values.shape)}; a feature map is [C, h, w] or [h, w, C].")
    return values


def _read_levels(file: Path, mask_count: int) -> Tensor:
    levels = read_array(file)
    if levels.ndim != 3 or len(levels) != LANGSPLAT_LEVELS:
        raise UserError(f"'{file}' has shape {list(levels.shape)}; LangSplat's is [4, H, W]. Write it again.")
    ids = levels.long()
    if (ids != levels).any() or ids.min() < -1 or ids.max() >= mask_count:
        raise UserError(
            f"'{file}' holds values from {levels.min():g} to {levels.max():g}, but its embeddings allow whole numbers "
            f"from -1 to {mask_count - 1}. Write both files again, in one run."
        )
    return ids


def _combinations(levels: Tensor, mask_count: int) -> tuple[Tensor, Tensor]:
    """Ids [L, H, W] to one id per combination of masks, -1 for none at all, and each one's masks [M, L] or -1."""
    base = mask_count + 1
    places = base ** torch.arange(len(levels))
    codes, ids = ((levels + 1) * places[:, None, None]).sum(0).unique(return_inverse=True)
    return ids.masked_fill((levels < 0).all(0), -1), codes[:, None] // places % base - 1


def _as_stored(upright_map: Tensor, orientation: int) -> Tensor:
    """Undo the EXIF rotation that OpenCV gave the photo when another tool read it."""
    return oriented_map(upright_map, INVERSE_ORIENTATIONS.get(orientation, orientation))
