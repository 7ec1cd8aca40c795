import pytest
import torch

from rasterizer.frame import Frame, FrameOptions, Gaussians


def rendered(case, device, *, rough, tensor_cores=True):
    """The images, the gradients under a smooth loss, and the number of hits."""
    gaussians = Gaussians(**{name: tensor.to(device) for name, tensor in case.tensors.items()})
    frame = Frame(gaussians, case.camera, FrameOptions(rough=rough, tensor_cores=tensor_cores))
    images = frame.blend()
    gradients = frame.backward(*(torch.full_like(image, 1 / (1 + index)) for index, image in enumerate(images)))
    return images, gradients, int(frame.buffers["tile_hits"].sum())


def error(found, exact):
    return float((found - exact).norm() / exact.norm())


@pytest.mark.parametrize("tensor_cores", [False, True])
@pytest.mark.parametrize(("count", "opacity"), [(600, 1.0), (6000, 0.1)])
def test_a_rough_frame_is_near_the_exact_one_with_far_fewer_hits(make_case, device, count, opacity, tensor_cores):
    case = make_case(count=count, channels=0, size=0.2)
    case = case.changed(opacities=opacity * case.tensors["opacities"])
    rough, again, exact = (
        rendered(case, device, rough=each, tensor_cores=tensor_cores) for each in (True, True, False)
    )
    assert max(map(error, rough[0], exact[0])) < 0.02
    assert max(map(error, rough[1], exact[1])) < 0.1
    assert rough[2] < 0.6 * exact[2]
    assert all(map(torch.equal, [*rough[0], *rough[1]], [*again[0], *again[1]]))


@pytest.mark.parametrize("layers", [40, 700])
def test_what_is_hidden_gets_no_gradient_but_counts_in_that_of_the_splats_before_it(make_case, device, layers):
    case = make_case(count=layers, channels=0, sh_count=0, width=11, height=9)
    depths = torch.linspace(1, 3, layers)
    case = case.changed(
        means=case.camera.unproject(torch.full((layers,), 5.0), torch.full((layers,), 4.0), depths),
        scales=torch.full((layers, 3), 9.0),  # so that each fills the image, and has no rim to lose
        opacities=torch.full((layers,), 6 / layers),
    )
    (_, rough, _), (_, exact, _) = (rendered(case, device, rough=each, tensor_cores=False) for each in (True, False))
    front, back = slice(None, layers // 3), slice(-layers // 3, None)
    assert error(rough[3][front], exact[3][front]) < 1e-3
    assert exact[3][back].all() and not rough[3][back].any()


@pytest.mark.parametrize("tensor_cores", [False, True])
def test_features_lack_only_what_is_hidden_and_go_back_by_the_same_weights(make_case, device, tensor_cores):
    case = make_case(count=600, size=0.2)
    case = case.changed(features=torch.ones(600, 8))
    gaussians = Gaussians(**{name: tensor.to(device) for name, tensor in case.tensors.items()})
    frame = Frame(gaussians, case.camera, FrameOptions(rough=True, tensor_cores=tensor_cores))
    alpha, feature_map = frame.blend()[2], frame.blend_features()
    lacking = alpha - feature_map[..., 0]
    assert lacking.min() > -0.01 and 0.001 < lacking.mean() < 0.03
    d_features = frame.features_backward(torch.ones_like(feature_map))
    assert float(d_features.sum()) == pytest.approx(float(feature_map.sum()), rel=2e-3)
