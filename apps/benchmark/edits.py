"""Edits of the built-in scene, against the ray tracer's pictures of the same scene without the object.

python train.py output=RUN
python -m apps.benchmark.edits RUN                 every object
python -m apps.benchmark.edits RUN teapot apple
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from apps.editing.edit_steps import check_matched
from apps.editing.operations import delete, extract
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.open import open_run
from runs.run import Run
from scene.tabletop.generate import Z_UP_TO_Y_DOWN
from scene.tabletop.lighting import Lighting
from scene.tabletop.photograph import Viewpoint, photograph
from scene.tabletop.still_life import LABELS, PROPS, Prop
from scene.tabletop.trace import trace
from semantics.field import FeatureField
from utils.pick_device import pick_device
from utils.user_error import UserError


@dataclass(frozen=True)
class TracedRemoval:
    """For one object, in each held-out view."""

    cameras: list[Camera]
    without: np.ndarray  # [V, H, W, 3] in 0..1
    masks: np.ndarray  # bool [V, H, W]: where it showed
    silhouettes: np.ndarray  # bool [V, H, W]: where it would show if nothing stood before it


def trace_truth(run: Run, phrase: str, props: Sequence[Prop] = PROPS) -> TracedRemoval:
    cameras, label = [named.camera for named in run.cameras if named.held_out], LABELS.index(phrase)
    lighting, views = Lighting([prop for prop in props if prop.phrase != phrase]), []
    for camera in cameras:
        axes = (camera.world_to_camera[:3, :3].numpy() @ Z_UP_TO_Y_DOWN).astype(np.float32)
        position = (camera.center.numpy() @ Z_UP_TO_Y_DOWN).astype(np.float32)[:, None]
        viewpoint, size = Viewpoint(position, axes, camera.width, camera.height), (camera.height, camera.width)
        y, x = np.indices(size, np.float32).reshape(2, -1) + 0.5
        scenes = props, [prop for prop in props if prop.phrase == phrase]
        masks = (trace(position, viewpoint.directions(x, y), each).labels.reshape(size) == label for each in scenes)
        views.append((photograph(viewpoint, lighting).rgb / 255, *masks))
    return TracedRemoval(cameras, *map(np.stack, zip(*views, strict=True)))


def score_edits(run: Run, rows: torch.Tensor, truth: TracedRemoval) -> dict[str, float]:
    """The plain edit takes exactly the selected Gaussians, and fills nothing. PSNRs pool the views' pixels."""
    check_matched(bool(rows.any()), "delete a selection")
    scores = {}
    for name, is_full in (("plain", False), ("", True)):
        colors, _ = _rendered(delete(run, rows, fill=is_full, clean=is_full).run.model, truth.cameras)
        errors = np.square(colors - truth.without).mean(axis=-1)
        shown = _rendered(extract(run, rows, clean=is_full).run.model, truth.cameras)[1] > 0.5
        scores[f"{name} inside".strip()] = -10 * np.log10(errors[truth.masks].mean())
        scores[f"{name} elsewhere".strip()] = -10 * np.log10(errors[~truth.masks].mean())
        scores[f"{name} IoU".strip()] = (shown & truth.silhouettes).sum() / (shown | truth.silhouettes).sum()
    return scores


def _rendered(model: GaussianModel, cameras: Sequence[Camera]) -> tuple[np.ndarray, np.ndarray]:
    views = [model.render(camera, with_features=False) for camera in cameras]
    colors = torch.stack([view.rgb.clamp(0, 1).permute(1, 2, 0) for view in views])
    return colors.cpu().numpy(), torch.stack([view.alpha for view in views]).cpu().numpy()


def main(folder: str, phrases: Sequence[str]) -> None:
    known = [prop.phrase for prop in PROPS]
    if unknown := set(phrases) - set(known):
        raise UserError(f"the built-in scene has no '{min(unknown)}'; choose from {', '.join(known)}.")
    run = open_run(Path(folder), pick_device("auto"))
    if run.teacher is None or run.teacher["name"] != "synthetic":
        raise UserError(f"run '{folder}' is not of the built-in scene. Train that with: python train.py")
    print(f"{'plain -> edit':12} {'dB inside':>14} {'dB elsewhere':>14} {'IoU extracted':>16}")
    for phrase in phrases or known:
        scores = score_edits(run, FeatureField.of(run).find(phrase).rows, trace_truth(run, phrase))
        digits = {"inside": 2, "elsewhere": 2, "IoU": 4}
        cells = (f"{scores[f'plain {name}']:.{n}f} -> {scores[name]:.{n}f}" for name, n in digits.items())
        print(f"{phrase:12} ", *cells)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        main(sys.argv[1], sys.argv[2:])
    except UserError as error:
        sys.exit(f"error: {error}")
