import pytest
import torch

from gaussian_model.columns import BASE_COLOR, FEATURES, GEOMETRY, STATISTICS, add_parameter, moments_of, table_of
from gaussian_model.optimizer import TableAdam
from gaussian_model.table_pass import TablePass
from rasterizer.frame import FrameOptions

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]

GPU = torch.device("cuda")
RATES = {name: 0.001 * (1 + index) for index, name in enumerate([*GEOMETRY, BASE_COLOR, FEATURES])}


def first_moments(table, name):
    return (table[moments_of(name)] & -0x10000).view(torch.float32)


def stepped(model, camera, *, fused, extent=None, degree=3, loss=1.0):
    torch.manual_seed(0)
    table = table_of(model, GPU)
    add_parameter(table, FEATURES, torch.ones(table.count, 8))
    options = FrameOptions(
        sh_degree=degree, tensor_cores=False, activate=True, dense=False, opacity_penalty=0.01, scale_penalty=0.02
    )
    seen = TablePass(table, camera, options, torch.zeros(3, device=GPU), with_features=True, with_depth=True)
    seen.backward_features(torch.randn_like(seen.feature_map()))
    d_images, total = list(map(torch.randn_like, seen.images)), torch.tensor([loss], device=GPU)
    gradients = seen.backward(d_images, with_statistics=True, loss=total, for_sparse_adam=fused)
    assert (gradients.frame is not None) == fused
    TableAdam(table, sparse=True, extent=extent).step(gradients, RATES)
    return table


@pytest.mark.parametrize(("count", "extent", "degree"), [(1, None, 3), (33, 2.0, 0), (700, None, 1), (5000, 2.0, 3)])
def test_the_fused_kernel_takes_the_step_of_the_two_apart(random_model, ring_cameras, count, extent, degree):
    model, camera = random_model(count, sh_degree=3), ring_cameras(radius=1.5)[0]
    fused, again, apart = (stepped(model, camera, fused=each, extent=extent, degree=degree) for each in (1, 1, 0))
    assert all(fused[name].equal(again[name]) for name in fused)
    torch.testing.assert_close(fused[STATISTICS], apart[STATISTICS], rtol=1e-3, atol=1e-6)
    for name in (*GEOMETRY, FEATURES):
        step = apart[name] - (1 if name == FEATURES else getattr(model, name).to(GPU))
        assert (step.any() or count == 1) and (fused[name] - apart[name]).norm() <= 0.05 * step.norm()
        expected = first_moments(apart, name)
        assert (first_moments(fused, name) - expected).norm() <= 5e-3 * expected.norm()


def test_a_loss_that_is_not_finite_changes_nothing(random_model, ring_cameras):
    model = random_model(300, sh_degree=3)
    table = stepped(model, ring_cameras(radius=1.5)[0], fused=True, loss=float("nan"))
    assert all(table[name].cpu().equal(getattr(model, name)) and not table[moments_of(name)].any() for name in GEOMETRY)
