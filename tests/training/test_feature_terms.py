"""The fused feature losses and the lift, against plain PyTorch through the float64 reference."""

from contextlib import closing

import pytest
import torch
from torch.nn import functional

from gaussian_model.decoder import Decoder
from rasterizer.reference import rasterize_reference
from scene.open_scene import open_scene
from training.distributed.local import Placement
from training.distributed.ranks import Ranks
from training.trainer import EXACT_EVERY, Extensions, Trainer
from training.training_data import open_data
from utils.pick_device import pick_device


@pytest.fixture
def lifted(settings_of, device, loss):
    """A trainer whose features have just joined, and its data."""
    settings = settings_of(f"features.loss={loss} features.start=5 features.dim=5 precision=fp32 device={device}")
    placement = Placement(Ranks(pick_device(device)))
    data = open_data(settings, open_scene(settings.scene), placement.ranks)
    with closing(Trainer(data, data.plan(), placement, Extensions())) as trainer:
        trainer.train_step()
        trainer.join_features()
        yield trainer, data


def exact_map(model, view, features):
    geometry = model.means, model.quats, model.log_scales.exp(), model.opacity_logits.sigmoid(), model.sh
    given = (tensor.cpu().double() for tensor in geometry)
    return rasterize_reference(*given, view.camera, features=features, near=model.near).features[None]


def exact_decoder(model):
    return Decoder(*(part.cpu().double().requires_grad_() for part in vars(model.decoder).values()))


def assert_close(found, expected):
    assert (found.cpu() - expected).norm() < 2e-3 * expected.norm()  # encoded targets are float16


@pytest.mark.parametrize("loss", ["l1", "l2"])
def test_the_lift_is_the_blend_weighted_mean_of_the_targets(lifted):
    trainer, data = lifted
    model, decoder, sums, totals = trainer.model(), exact_decoder(trainer.model()), 0, 0
    for view in data.capture.train_views:
        target = data.targets.load(view).values.double()
        weights = functional.adaptive_avg_pool2d(
            exact_map(model, view, torch.eye(len(model)).double()), target.shape[:2]
        )
        sums += weights[0].flatten(1) @ ((target - decoder.bias) @ decoder.weight).flatten(0, 1)
        totals += weights[0].flatten(1).sum(dim=1, keepdim=True)
    assert_close(model.features, sums / totals)


@pytest.mark.parametrize("loss", ["l1", "l2"])
def test_a_feature_loss_and_its_gradients_match_autograd(lifted, loss):
    trainer, data = lifted
    model, view = trainer.model(), data.capture.train_views[2]
    rendering = trainer._render(view, EXACT_EVERY)
    parts, gradients = trainer.features(rendering, view, EXACT_EVERY), rendering.table_pass.gradients

    features, decoder = model.features.cpu().double().requires_grad_(), exact_decoder(model)
    rendered, target = exact_map(model, view, features), data.targets.load(view).values.double()
    if loss == "l1":
        cells = functional.interpolate(rendered, target.shape[:2], mode="bilinear", align_corners=True)
        expected = (decoder(cells[0].permute(1, 2, 0)) - target).abs().mean()
    else:
        cells = functional.adaptive_avg_pool2d(rendered, target.shape[:2])[0].permute(1, 2, 0)
        expected = ((cells - (target - decoder.bias) @ decoder.weight) / trainer.features.feature_size).square().mean()
    expected.backward()
    rows = gradients.touched_rows
    assert_close(parts.sum(), expected)
    assert_close(gradients.columns["features"][: len(rows)][rows >= 0], features.grad[rows[rows >= 0].cpu()])
    for name, part in vars(decoder).items() if loss == "l1" else ():
        assert_close(trainer.features._d_decoder[name], part.grad)
