"""The Gaussians themselves: for splat viewers, for NumPy, or for the original Feature 3DGS."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from apps.export.original import write_original
from apps.export.settings import ENGINE_FORMATS, VIEWER_FORMATS, ExportSettings
from apps.export.sh_palette import with_sh_palette
from apps.export.target import export_target, file_result
from gaussian_model.model import GaussianModel
from gaussian_model.transform import transformed
from runs.chunks import write_rows
from runs.colors import label_colors, painted
from runs.gltf import write_gltf
from runs.model_stamp import check_stamp
from runs.ply import write_ply
from runs.ply_compressed import write_compressed_ply
from runs.run import Run
from runs.sog import SOG_PALETTE_SIZE, write_sog
from runs.splat import write_splat
from runs.spz import write_spz
from semantics.up_direction import up_of
from utils.atomic_write import atomic_write
from utils.npy_file import map_npy
from utils.robust_extent import median_and_radii
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

_ROWS_PER_CHUNK = 16_384
_SOG_REACH_RADII = 3


def export_gaussians(run: Run, settings: ExportSettings, inputs: Sequence[Path]) -> Path:
    """Write a run less its non-finite Gaussians, and return the file or folder. Only a SOG's may be on a GPU."""
    name = f"{'features' if settings.format == 'npy' else settings.color}.{settings.suffixes[0]}"
    target = export_target(run, settings, name)
    model, usable = in_chosen_colors(run, settings), usable_rows(run.model)
    if not usable.all():
        model = model.select(usable)
    if not len(model) and settings.format in ENGINE_FORMATS:
        raise UserError(f"run '{run.folder}' has no Gaussians, which format={settings.format} needs. Use format=ply.")
    if settings.up is not None and settings.format != "splats":  # whose node does it
        model = transformed(model, torch.from_numpy(upright_rotation(settings.up, "-y")))
    if settings.format == "sog":
        model = _about_its_middle(model)
    if any(model.origin) and settings.format in VIEWER_FORMATS:
        print(f"The scene is far from the origin, so positions are measured from {list(model.origin)}.")
    if settings.format == "original":
        write_original(target, replace(run, model=model))
    else:
        with file_result(settings, target, inputs).writing() as stage:
            _write(stage / target.name, replace(run, model=model), settings)
    return target


def in_chosen_colors(run: Run, settings: ExportSettings) -> GaussianModel:
    model = run.model
    if model.features is None and (settings.color == "features" or settings.format == "npy"):
        raise UserError(f"run '{run.folder}' has no features to export. Train it with a teacher.")
    if model.features is not None and not model.features.sum().isfinite():
        print("Some features are NaN or infinite; those count as 0.")
        model = replace(model, features=model.features.nan_to_num(0, 0, 0))
    if settings.labels is not None:
        labels = _read_labels(file := Path(settings.labels).expanduser(), len(model))
        check_stamp(file, run)
        return painted(model, label_colors(labels))
    if settings.color == "features" and model.features is not None and run.palette is not None:
        return painted(model, run.palette.colorize(model.features, model.decoder))
    return model


def usable_rows(model: GaussianModel) -> Tensor:
    """The same rows in every format, so that row i of the .npy is Gaussian i of the others."""
    columns = [model.means, model.quats, model.log_scales, model.log_scales.exp(), model.opacity_logits[:, None]]
    sums = torch.stack([column.sum(dim=1) for column in (*columns, model.sh.flatten(1))])
    usable = sums.isfinite().all(dim=0) & (model.quats.norm(dim=1) > 0)
    if not usable.all():
        print(f"Left out {(~usable).sum():,} of {len(model):,} Gaussians, which hold NaN, infinity or no rotation.")
    return usable


def _read_labels(path: Path, count: int) -> Tensor:
    """One label per Gaussian. A boolean mask becomes label 0 and grey."""
    try:
        labels = map_npy(path)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read labels '{path}' as a .npy file: {error}.") from error
    if labels.shape != (count,) or labels.dtype.kind not in "biu":
        raise UserError(
            f"labels '{path}' is {labels.dtype} of shape {list(labels.shape)}; expected {count} whole numbers, "
            "one for each Gaussian of the run."
        )
    return torch.from_numpy(np.array(labels, np.int64)) - int(labels.dtype.kind == "b")


def _write_features(path: Path, model: GaussianModel) -> None:
    """float32 [N, C], in the teacher's channels."""
    assert model.features is not None
    shape = (len(model), model.channels)
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for rows in model.features.split(_ROWS_PER_CHUNK):
            write_rows(file, [model.decode(rows)])


def _about_its_middle(model: GaussianModel) -> GaussianModel:
    """Only if it lies to one side of the origin, where a SOG's positions are too coarse."""
    middle, radii = median_and_radii(model.means)
    if middle.norm() <= _SOG_REACH_RADII * radii.median():
        return model
    x, y, z = np.add(model.origin, middle.tolist()).tolist()
    return replace(model, means=model.means - middle, origin=(x, y, z))


def _write(path: Path, run: Run, settings: ExportSettings) -> None:
    model = run.model
    match settings.format:
        case "ply":
            write_ply(path, model, centered=True)
        case "splat":
            write_splat(path, model)
        case "spz":
            write_spz(path, model, settings.spz_axes.upper())
        case "sog":
            write_sog(path, *with_sh_palette(model, [named.camera for named in run.cameras], SOG_PALETTE_SIZE))
        case "compressed.ply":
            write_compressed_ply(path, model)
        case "splats":
            write_gltf(path, model, settings.up or up_of(run).tolist())
        case _:
            _write_features(path, model)
