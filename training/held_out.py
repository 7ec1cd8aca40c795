"""Scores and pictures of the model on views that it does not train on."""

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from rendering.metrics import feature_cosine, psnr, ssim
from rendering.pictures import depth_picture
from runs.palette import FeaturePalette
from scene.capture import View
from teachers.target_set import TargetSet


def score_views(model: GaussianModel, views: list[View], targets: TargetSet | None) -> dict[str, float | None]:
    """Means over the views of psnr, ssim and feature_cosine; None where there is nothing to compare."""
    scores: dict[str, list[Tensor]] = {"psnr": [], "ssim": [], "feature_cosine": []}
    device = model.means.device
    for view in views:
        has_target = model.features is not None and targets is not None and targets.has(view)
        rendering, photo = model.render(view.camera, with_features=has_target), view.load_photo()
        image, wanted = rendering.rgb.clamp(0, 1), photo.rgb.to(device).permute(2, 0, 1) / 255
        valid = torch.ones_like(image[0], dtype=torch.bool) if photo.valid is None else photo.valid.to(device)
        scores["psnr"].append(psnr(image[:, valid], wanted[:, valid]))
        scores["ssim"].append(ssim(image * valid, wanted * valid))
        if targets is not None and rendering.features is not None:
            target = targets.load(view).to(device).dense()
            scores["feature_cosine"].append(feature_cosine(rendering.features, model.decoder, target))
    return {name: float(torch.stack(values).nanmean()) if values else None for name, values in scores.items()}


def view_pictures(
    model: GaussianModel, view: View, targets: TargetSet | None, palette: FeaturePalette | None
) -> dict[str, Tensor]:
    """[H, W, 3] in 0..1, by name. The teacher's and the rendered features share the palette."""
    rendering = model.render(view.camera)
    pictures = {
        "photo": view.load_photo().rgb / 255,
        "render": rendering.rgb.permute(1, 2, 0).clamp(0, 1),
        "depth": depth_picture(rendering.depth, rendering.alpha),
    }
    if palette is not None and rendering.features is not None:
        pictures["features"] = palette.colorize(rendering.features.permute(1, 2, 0), model.decoder)
    if palette is not None and targets is not None and targets.has(view):
        target = targets.load(view).to(model.means.device).dense()
        colors = palette.colorize(target.values)
        pictures["teacher"] = colors if target.valid is None else colors * target.valid[..., None]
    return pictures
