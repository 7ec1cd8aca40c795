"""Scoring a saved run's renders against its capture's photos and its teacher's targets."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tqdm import tqdm

from apps.evaluation.aligned_view import ALIGNED_SCORES, score_aligned
from apps.evaluation.lpips_distance import LpipsDistance
from apps.evaluation.run_capture import open_targets, scored_views
from runs.run import Run
from scene.capture import Capture, View
from scoring.view_scores import load_truth, mean_scores, score_view
from utils.thread_map import thread_map
from utils.user_error import UserError

SCORES = ("psnr", "ssim", "lpips", "feature_cosine", "depth_error")


def score_photos(
    run: Run, capture: Capture, views: Mapping[str, View], notes: list[str], *, align: bool = False
) -> dict[str, Any]:
    """Means over the held-out views, or over the training views of a run without any. `notes` says why one is None."""
    chosen, targets, lpips = scored_views(views), None, None
    try:
        targets = open_targets(run, capture, chosen)
    except UserError as error:
        notes.append(f"No teacher agreement: {error}")
    try:
        lpips = LpipsDistance(run.model.means.device)
    except UserError as error:
        notes.append(f"No LPIPS: {error}")
    cameras, by_view = {named.name: named for named in run.cameras}, []
    read_ahead = thread_map if targets is None or targets.are_regions else map  # dense targets are too large
    truths = read_ahead(partial(load_truth, targets=targets), chosen.values())
    for (name, view), truth in zip(tqdm(chosen.items(), desc="Scoring", unit="view", leave=False), truths, strict=True):
        named = cameras[name]
        seen = replace(view, camera=named.camera.resized(view.camera.width, view.camera.height))
        aligned = score_aligned(run.model, seen, named.exposure, capture.extent, lpips) if align else {}
        by_view.append(score_view(run.model, seen, targets, lpips, named.exposure, truth) | aligned)
    means = mean_scores(by_view, (*SCORES, *ALIGNED_SCORES) if align else SCORES)
    for name, mean in means.items():
        if mean is not None and not math.isfinite(mean):
            means[name] = None
            notes.append(f"No {name}: it is {mean}, since the views have too few valid pixels or no error at all.")
    return means | {"photos": len(chosen), "photos_trained_on": not any(view.held_out for view in chosen.values())}
