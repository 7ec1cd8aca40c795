import math
from dataclasses import replace

import pytest
import torch

from gaussian_model.model import GaussianModel
from gaussian_model.transform import transformed
from semantics.objects.boxes import upright_box
from semantics.objects.surface_offsets import surface_offsets

UP = torch.tensor([0.0, 0, 1])


def drawn(count, *sizes):
    return torch.rand(count, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * torch.tensor(sizes)


def test_a_box_lies_along_a_cupboards_front_and_side_and_not_askew():
    box = upright_box(torch.cat([drawn(1000, 1, 0.01, 1), drawn(800, 0.01, 0.8, 1)]), UP)
    assert box.rotation[0, 0].abs() > 0.999 and box.size.tolist() == pytest.approx([1, 0.8, 1], abs=0.05)


def test_fog_does_not_thicken_a_flat_things_box():
    points = torch.cat([drawn(1000, 1, 0.02, 1), drawn(150, 1, 0.5, 1)])
    assert upright_box(points, UP, is_flat=True).size.tolist() == pytest.approx([1, 0.02, 1], abs=0.04)


def test_scattered_gaussians_lie_on_the_surface_that_they_draw_after_any_motion(ring_cameras, device):
    count, generator = 6000, torch.Generator().manual_seed(0)
    model = GaussianModel(
        means=(drawn(count, 2, 2, 0.2) - torch.tensor([1, 1, 0.1])).float(),
        quats=torch.randn(count, 4, generator=generator),
        log_scales=torch.full((count, 3), math.log(0.06)),
        opacity_logits=torch.full((count,), -1.5),
        sh=torch.zeros(count, 1, 3),
    ).to(torch.device(device))
    offsets = surface_offsets(model, ring_cameras(4, width=64, height=64, radius=0.5, elevation=3.0))
    places = model.moved_by(offsets)
    assert places[:, 2].std() < 0.5 * model.means[:, 2].std()
    motion = torch.tensor([[0.0, 0, 2, 1], [2, 0, 0, 0], [0, 2, 0, 0]])
    turned = replace(model, means=places)
    assert transformed(model, motion).moved_by(offsets).allclose(transformed(turned, motion).means, atol=1e-3)
