"""Opening a run folder, a model folder of the original Feature 3DGS, or a bare model file."""

import re
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import yaml

from gaussian_model.model import GaussianModel
from runs.additions_file import with_additions
from runs.cameras_file import read_cameras
from runs.features_file import read_features
from runs.model_file import read_model
from runs.objects_file import with_objects
from runs.original import complete_cameras, complete_model, read_cfg_args, teacher_identity
from runs.palette import FeaturePalette, spread_rows
from runs.private_paths import with_private_paths
from runs.run import (
    CAMERAS_FILE,
    CONFIG_FILE,
    FEATURES_FILE,
    FORMAT_VERSION,
    MODELS_FOLDER,
    ORIGINAL_CONFIG_FILE,
    OUTPUTS_FOLDER,
    PLY_FILE,
    Run,
    RunCamera,
    iteration_folder,
)
from utils.user_error import UserError

_SAVED_MODELS = f"{MODELS_FOLDER}/iteration_*/{PLY_FILE}"
_MAX_CONFIG_DEPTH = 32


def open_run(
    folder: Path | str | None, device: torch.device, iteration: int | None = None, axes: str | None = None
) -> Run:
    """`folder` is a run, one of its iteration folders or a model file; None is the newest run, at its last save."""
    root, iteration, ply = _locate(folder, iteration)
    config = read_config(root) if iteration is not None and (root / CONFIG_FILE).is_file() else {}
    cameras = [] if iteration is None else _read_run_cameras(root)
    model, palette, teacher = with_objects(with_additions(read_model(ply, axes), ply), ply).to(device), None, None
    if ply.name == PLY_FILE and ply.with_name(FEATURES_FILE).exists():
        model, palette, teacher = read_features(ply.with_name(FEATURES_FILE), model)
    if iteration is not None and not config and (root / ORIGINAL_CONFIG_FILE).is_file():
        cfg_args = read_cfg_args(root / ORIGINAL_CONFIG_FILE)
        model, config = complete_model(model, root, iteration, cfg_args), {"original": cfg_args}
        teacher = None if model.features is None else teacher_identity(cfg_args)
    palette = palette or _fit_palette(model)
    return with_private_paths(Run(root, iteration or 0, model.to(device), cameras, config, palette, teacher))


def open_cameras(folder: Path | str | None) -> list[RunCamera]:
    """The cameras that `open_run` gives, without reading the model."""
    root, iteration, _ = _locate(folder, None)
    return [] if iteration is None else _read_run_cameras(root)


def newest_run() -> Path:
    """The run under outputs/ that saved a model last."""
    saves = [ply for depth in (1, 2, 3) for ply in OUTPUTS_FOLDER.glob("*/" * depth + _SAVED_MODELS)]
    if not saves:
        raise UserError(f"there is no trained run under '{OUTPUTS_FOLDER.resolve()}'. Train one, or give run=DIR.")
    return max(saves, key=lambda ply: (ply.stat().st_mtime_ns, ply)).parents[2]


def read_config(folder: Path) -> dict[str, Any]:
    """The config that was given to `save_description`."""
    path = folder / CONFIG_FILE
    try:
        config = _shallow_yaml(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"cannot read '{path}': {' '.join(str(error).split())}.") from error
    version = config.pop("format_version", None) if isinstance(config, dict) else None
    if not isinstance(version, int):
        raise UserError(f"'{path}' has no format_version, so it is not a run's. Move it out of the run folder.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"'{path}' has format_version {version}, but this feature3dgs reads up to {FORMAT_VERSION}. Update it."
        )
    return dict(config)


def _shallow_yaml(text: bytes) -> Any:
    """Loading, copying and saving all recurse, so the depth is checked on the parser's events first."""
    opens, closes = yaml.CollectionStartEvent, yaml.CollectionEndEvent
    depths = accumulate(isinstance(event, opens) - isinstance(event, closes) for event in yaml.parse(text))
    if any(depth > _MAX_CONFIG_DEPTH for depth in depths):
        raise ValueError(f"it is nested more than {_MAX_CONFIG_DEPTH} deep, as no run's is. Put back the run's own")
    return yaml.safe_load(text)


def _locate(folder: Path | str | None, wanted: int | None) -> tuple[Path, int | None, Path]:
    """The run folder, the iteration (None for a PLY outside any run) and the PLY."""
    path = newest_run() if folder is None else Path(folder).expanduser()
    if not path.exists():
        raise UserError(f"run '{path}' does not exist. Give the folder that training wrote, or a PLY file.")
    ply = path if path.is_file() else path / PLY_FILE
    if ply.is_file():
        saved_at = _iteration_of(ply.absolute())
        if wanted not in (None, saved_at):
            raise UserError(f"iteration is {wanted}, but '{path}' is one saved model. Give the run's own folder.")
        return (ply.parent, None, ply) if saved_at is None else (ply.absolute().parents[2], saved_at, ply)
    saved = sorted(number for number in map(_iteration_of, path.glob(_SAVED_MODELS)) if number is not None)
    if not saved:
        inner = max(path.glob(f"*/{_SAVED_MODELS}"), default=None)
        hint = f"Did you mean '{inner.parents[2]}'?" if inner else "Give the folder of a finished run, or a PLY file."
        raise UserError(f"run '{path}' has no {_SAVED_MODELS}. {hint}")
    if wanted is not None and wanted not in saved:
        raise UserError(f"iteration is {wanted}, but '{path}' has saved only {', '.join(map(str, saved))}.")
    iteration = saved[-1] if wanted is None else wanted
    return path, iteration, iteration_folder(path, iteration) / PLY_FILE


def _read_run_cameras(root: Path) -> list[RunCamera]:
    cameras = read_cameras(root / CAMERAS_FILE) if (root / CAMERAS_FILE).is_file() else []
    if cameras and (root / ORIGINAL_CONFIG_FILE).is_file() and not (root / CONFIG_FILE).is_file():
        return complete_cameras(cameras, read_cfg_args(root / ORIGINAL_CONFIG_FILE))
    return cameras


def _iteration_of(ply: Path) -> int | None:
    found = re.search(rf"(?:^|/){MODELS_FOLDER}/iteration_(0|[1-9][0-9]*)/[^/]+$", ply.as_posix())
    return int(found[1]) if found else None


def _fit_palette(model: GaussianModel) -> FeaturePalette | None:
    """For a model saved without one. The more opaque half of the Gaussians stands in for what is seen."""
    if model.features is None:
        return None
    opaque = model.opacity_logits.argsort(descending=True, stable=True)[: (len(model) + 1) // 2]
    return FeaturePalette.fit(model.decode(model.features[opaque[spread_rows(len(opaque))]]))
