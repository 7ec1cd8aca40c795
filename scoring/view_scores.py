"""The scores of renders against their photos, depth maps and teacher's targets, in training and in evaluate."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel
from rasterizer import Rendering
from scene.capture import Photo, View
from scoring.metrics import feature_cosine, psnr, ssim
from teachers.target_set import TargetSet
from teachers.targets import Target
from utils.expose import exposed

MOST_FEATURE_SIDE_PX = 2048  # at 12 megapixels, 128 channels alone would take 6 GB
SCORES = ("psnr", "ssim", "feature_cosine", "depth_error")

ViewScores = dict[str, float]  # lacks a score that the view has nothing to compare for
Distance = Callable[[Tensor, Tensor, Tensor | None], Tensor]  # of a render, its photo and the valid pixels


class Truth(NamedTuple):
    """What a view is compared with, on the CPU."""

    photo: Photo
    target: Target | None
    depth: Tensor | None


def load_truth(view: View, targets: TargetSet | None) -> Truth:
    target = targets.load(view) if targets is not None and targets.has(view) else None
    return Truth(view.load_photo(), target, view.load_depth() if view.has_depth else None)


def score_view(
    model: GaussianModel,
    view: View,
    targets: TargetSet | None,
    lpips: Distance | None = None,
    gains: Sequence[float] | None = None,
    truth: Truth | None = None,  # if it was read ahead
) -> ViewScores:
    """Renders the view, exposed by its `gains`. The scores are plain numbers, so ranks can exchange them."""
    truth = truth or load_truth(view, targets)
    has_target, small = truth.target is not None, view.camera.shrunk_to(MOST_FEATURE_SIDE_PX)
    is_small = (small.width, small.height) == (view.camera.width, view.camera.height)
    rendering = model.render(view.camera, with_features=has_target and is_small)
    if has_target and not is_small:
        rendering = replace(rendering, features=model.render(small).features)
    return score_rendering(replace(rendering, rgb=exposed(rendering.rgb, gains)), truth, model.decoder, lpips)


def score_rendering(
    rendering: Rendering, truth: Truth, decoder: Decoder | None, lpips: Distance | None = None
) -> ViewScores:
    """Only the photo's valid pixels count; without any, the scores are NaN. `decoder` is for the rendered features."""
    device, photo = rendering.rgb.device, truth.photo
    image, wanted = rendering.rgb.clamp(0, 1), photo.rgb.to(device).permute(2, 0, 1) / 255
    valid = None if photo.valid is None else photo.valid.to(device)
    scores = {"psnr": psnr(image, wanted, valid), "ssim": ssim(image, wanted, valid)}
    if lpips is not None:
        scores["lpips"] = lpips(image, wanted, valid)
    if rendering.features is not None and truth.target is not None:
        scores["feature_cosine"] = feature_cosine(rendering.features, decoder, truth.target.to(device))
    if truth.depth is not None:
        scores["depth_error"] = depth_error(rendering, truth.depth.to(device), valid)
    return {name: float(score) for name, score in scores.items()}


def depth_error(rendering: Rendering, measured: Tensor, valid: Tensor | None) -> Tensor:
    """The median distance in z between the rendered surface and the sensor's. An empty pixel is at depth 0."""
    errors = (rendering.depth / rendering.alpha.clamp_min(1e-6) - measured).abs()
    return errors[measured > 0 if valid is None else valid & (measured > 0)].median()


def mean_scores(by_view: Iterable[ViewScores], names: Sequence[str] = SCORES) -> dict[str, float | None]:
    """Each score's mean over the views that have it, leaving out NaN; None where no view has it."""
    views = list(by_view)
    columns = {name: [scores[name] for scores in views if name in scores] for name in names}
    return {name: float(torch.tensor(values).nanmean()) if values else None for name, values in columns.items()}
