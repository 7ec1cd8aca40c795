import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from apps.evaluation.lpips_distance import LpipsDistance
from scene.capture import View
from scene.photo_recipe import PhotoRecipe
from scoring.view_scores import MOST_FEATURE_SIDE_PX, load_truth, mean_scores, score_rendering, score_view
from teachers.targets import DenseTarget


class Difference(torch.nn.Module):
    """Stands in for lpips.LPIPS."""

    def __init__(self, net, verbose):
        super().__init__()
        self.spatial = False

    def forward(self, image, photo, normalize):
        distances = (image - photo).abs().mean(dim=1, keepdim=True)
        return distances if self.spatial else distances.mean(dim=(2, 3), keepdim=True)


@pytest.fixture
def view_of(tmp_path, ring_cameras):
    """Makes a view of the first `width` columns of one noisy photo, of which the first `valid` count."""
    pixels = torch.randint(256, (25, 40, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)

    def make(width=40, valid=None):
        photo, mask = tmp_path / f"{width}.png", None if valid is None else tmp_path / f"mask_{valid}.png"
        Image.fromarray(pixels[:, :width].numpy()).save(photo)
        if mask:
            Image.fromarray((torch.arange(width) < valid).expand(25, -1).numpy()).convert("L").save(mask)
        camera = replace(ring_cameras(width=40)[0], width=width)
        return View(photo.name, camera, True, photo, PhotoRecipe(mask_path=mask))

    return make


def test_a_half_masked_photo_scores_as_its_valid_half(view_of, random_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "lpips", SimpleNamespace(LPIPS=Difference))
    model, lpips = random_model(), LpipsDistance(torch.device("cpu"))
    masked, whole = score_view(model, view_of(valid=20), None, lpips), model.render(view_of().camera)
    half = score_rendering(replace(whole, rgb=whole.rgb[..., :20]), load_truth(view_of(width=20), None), None, lpips)
    assert list(masked) == ["psnr", "ssim", "lpips"] and masked == pytest.approx(half, rel=1e-5)


def test_scores_of_given_renderings_reduce_to_those_of_the_model(view_of, random_model):
    model, views = random_model(), [view_of(), view_of(valid=20)]
    by_view = [score_rendering(model.render(view.camera), load_truth(view, None), model.decoder) for view in views]
    means = mean_scores(score_view(model, view, None) for view in views)
    assert means == mean_scores(by_view) and means["feature_cosine"] is None
    assert means["ssim"] == pytest.approx((by_view[0]["ssim"] + by_view[1]["ssim"]) / 2)
    assert mean_scores([]) == dict.fromkeys(["psnr", "ssim", "feature_cosine", "depth_error"])


def test_a_wholly_masked_photo_counts_for_nothing(view_of, random_model):
    whole, masked = (score_view(random_model(), view, None) for view in (view_of(), view_of(valid=0)))
    assert mean_scores([whole, masked]) == mean_scores([whole])


def test_a_large_views_features_are_scored_on_a_smaller_render(view_of, random_model):
    model, view = random_model(stored=3, decoded=0), view_of()
    cells = torch.nn.functional.adaptive_avg_pool2d(model.render(view.camera).features, (5, 8)).permute(1, 2, 0)
    targets = SimpleNamespace(has=lambda view: True, load=lambda view: DenseTarget(cells, cells.norm(dim=2) > 0.1))
    sizes, large = [], replace(view, camera=view.camera.resized(4000, 25))

    def render(camera, with_features=True):
        sizes.append(camera.width * with_features)
        return model.render(camera, with_features=with_features)

    assert score_view(SimpleNamespace(render=render, decoder=None), large, targets)["feature_cosine"] > 0.9
    assert max(sizes) == MOST_FEATURE_SIDE_PX
