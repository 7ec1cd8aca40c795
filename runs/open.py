"""Opening a run folder, a model folder of the original Feature 3DGS, or a bare model file."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import yaml

from gaussian_model.model import GaussianModel
from runs.additions_file import with_additions
from runs.cameras_file import read_cameras
from runs.features_file import read_features
from runs.find import find_model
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
    ORIGINAL_CONFIG_FILE,
    PLY_FILE,
    Run,
    RunCamera,
)
from utils.user_error import UserError

_MAX_CONFIG_DEPTH = 32


def open_run(
    folder: Path | str | None,
    device: torch.device,
    iteration: int | None = None,
    axes: str | None = None,
    *,
    with_features: bool = True,
) -> Run:
    """`folder` is a run, one of its iteration folders or a model file; None is the newest run, at its last save."""
    root, iteration, ply = find_model(folder, iteration)
    config = read_config(root) if iteration is not None and (root / CONFIG_FILE).is_file() else {}
    cameras = [] if iteration is None else _read_run_cameras(root)
    model = with_objects(with_additions(read_model(ply, axes, device).to(device), ply), ply)
    palette = teacher = None
    if with_features and ply.name == PLY_FILE and ply.with_name(FEATURES_FILE).exists():
        model, palette, teacher = read_features(ply.with_name(FEATURES_FILE), model)
    if iteration is not None and not config and (root / ORIGINAL_CONFIG_FILE).is_file():
        cfg_args = read_cfg_args(root / ORIGINAL_CONFIG_FILE)
        model, config = complete_model(model, root, iteration, cfg_args), {"original": cfg_args}
        teacher = None if model.features is None else teacher_identity(cfg_args)
    palette = palette or _fit_palette(model)
    return with_private_paths(Run(root, iteration or 0, model.to(device), cameras, config, palette, teacher))


def open_cameras(folder: Path | str | None) -> list[RunCamera]:
    """The cameras that `open_run` gives, without reading the model."""
    root, iteration, _ = find_model(folder, None)
    return [] if iteration is None else _read_run_cameras(root)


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


def _read_run_cameras(root: Path) -> list[RunCamera]:
    cameras = read_cameras(root / CAMERAS_FILE) if (root / CAMERAS_FILE).is_file() else []
    if cameras and (root / ORIGINAL_CONFIG_FILE).is_file() and not (root / CONFIG_FILE).is_file():
        return complete_cameras(cameras, read_cfg_args(root / ORIGINAL_CONFIG_FILE))
    return cameras


def _fit_palette(model: GaussianModel) -> FeaturePalette | None:
    """For a model saved without one. The more opaque half of the Gaussians stands in for what is seen."""
    if model.features is None:
        return None
    opaque = model.opacity_logits.argsort(descending=True, stable=True)[: (len(model) + 1) // 2]
    return FeaturePalette.fit(model.decode(model.features[opaque[spread_rows(len(opaque))]]))
