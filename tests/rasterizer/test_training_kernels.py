import pytest
import torch
from torch.nn import functional

from rasterizer.frame import Frame, FrameOptions, Gaussians, reused_buffers
from rasterizer.fused.adam import AdamColumn, adam_step
from rasterizer.fused.losses import decoded_loss, depth_loss, feature_loss_, photo_loss
from rasterizer.fused.resample import resample
from scoring.metrics import ssim


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (15, 17), (70, 33)])
def test_photo_loss_matches_autograd(device, size, masked):
    photo = torch.randint(256, (*size, 3), dtype=torch.uint8)
    wanted = photo.permute(2, 0, 1).double() / 255
    image = (wanted + 0.2 * torch.randn(3, *size)).contiguous().requires_grad_()
    valid = torch.rand(size) > 0.3 * masked
    l1, similarity = ((image - wanted) * valid).abs().mean(), ssim(image * valid, wanted * valid)
    loss = 0.8 * l1 + 0.2 * (1 - similarity)
    loss.backward()

    arguments = image.detach().float().to(device), photo.to(device), valid.to(device) if masked else None
    totals, gradient = photo_loss(*arguments, 0.2)
    expected = torch.stack([loss, l1, similarity, ((image - wanted) * valid).square().mean()])
    torch.testing.assert_close(totals.cpu().double(), expected.detach(), atol=1e-5, rtol=1e-4)
    assert (gradient.cpu() - image.grad).norm() <= 1e-4 * image.grad.norm()


@pytest.mark.parametrize("mode", ["bilinear", "area"])
@pytest.mark.parametrize(("size", "channels"), [((1, 1), 3), ((5, 7), 16), ((40, 20), 13), ((23, 31), 8)])
def test_resampling_and_its_transpose_match_pytorch(device, mode, size, channels):
    source, incoming = torch.randn(23, 31, channels, requires_grad=True), torch.randn(*size, channels)
    corners = True if mode == "bilinear" else None
    expected = functional.interpolate(source.permute(2, 0, 1)[None], size, mode=mode, align_corners=corners)
    expected = expected[0].permute(1, 2, 0)
    expected.backward(incoming)
    for dtype, tolerance in [(torch.float32, 1e-4), (torch.bfloat16, 4e-2)][: 1 + (device == "cuda")]:
        result = resample(source.detach().to(device, dtype), size, mode)
        back = resample(incoming.to(device, dtype), (23, 31), mode, transposed=True)
        torch.testing.assert_close(result.cpu().float(), expected.detach(), atol=tolerance, rtol=tolerance)
        torch.testing.assert_close(back.cpu().float(), source.grad, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize(
    ("size", "channels", "regions"), [((9, 37), 3, False), ((5, 19), 40, False), ((3, 7), 24, True)]
)
def test_feature_loss_matches_autograd(device, squared, size, channels, regions):
    feature_map, cells = torch.randn(9, 37, channels).bfloat16().float(), size[0] * size[1]
    values = resample(feature_map, size, "area").flatten(0, 1).clone().requires_grad_()
    targets = torch.randn(7 if regions else cells, channels).half()
    rows = torch.randint(-1, 7, (cells,)) if regions else torch.arange(cells)
    errors = (values - targets[rows])[rows >= 0]
    loss = 0.25 * (errors.square() if squared else errors.abs()).sum()
    loss.backward()
    for dtype in [torch.float32, torch.bfloat16][: 1 + (device == "cuda")]:
        work, given = (
            feature_map.to(device, dtype, copy=True),
            (targets.to(device), rows.int().to(device) if regions else None),
        )
        partial_sums, d_cells = feature_loss_(work, size, "area", *given, squared=squared, scale=0.25)
        torch.testing.assert_close(partial_sums.sum().cpu(), loss.detach())
        torch.testing.assert_close(d_cells.flatten(0, 1).cpu(), values.grad.to(dtype))


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("regions", [False, True])
@pytest.mark.parametrize(
    ("size", "channels", "dim"),
    [((1, 1), 8, 8), ((5, 17), 40, 64), ((33, 65), 168, 72), ((9, 3), 512, 128), ((17, 9), 264, 192)],
)
def test_the_decoded_loss_matches_autograd(device, size, channels, dim, regions):
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs tensor cores")
    # Small whole numbers, sampled at quarters of a pixel, make every product exact, and many errors 0.
    feature_map, cells = torch.randint(-2, 3, (9, 17, dim)).float(), size[0] * size[1]
    weight, bias = (torch.randint(-2, 3, shape).float() for shape in ((channels, dim), (channels,)))
    leaves = [each.clone().requires_grad_() for each in (resample(feature_map, size, "bilinear"), weight, bias)]
    targets = torch.randint(-2, 3, (7 if regions else cells, channels)).half()
    rows = torch.randint(-1, 7, (cells,)) if regions else torch.arange(cells)
    loss = 0.25 * (functional.linear(*leaves).flatten(0, 1) - targets[rows])[rows >= 0].abs().sum()
    loss.backward()
    given = *(each.to(device) for each in (weight, bias, targets)), rows.int().to(device) if regions else None
    partial_sums, *gradients = decoded_loss(feature_map.to(device, torch.bfloat16), size, *given, scale=0.25)
    torch.testing.assert_close(partial_sums.sum().cpu(), loss.detach())
    for found, leaf in zip(gradients, leaves, strict=True):
        assert torch.equal(found.cpu(), leaf.grad.to(found.dtype))


@pytest.mark.parametrize(
    ("size", "sampling"), [((1, 1), "area"), ((9, 11), "area"), ((20, 5), "bilinear"), ((40, 20), "bilinear")]
)
@pytest.mark.parametrize(("count", "channels"), [(120, 5), (120, 40), (4000, 264)])
def test_a_gradient_at_cells_is_that_of_its_pixels_and_can_be_added_to_rows(
    make_case, device, count, channels, size, sampling
):
    case = make_case(count=count, channels=0, size=0.3)
    case = case.changed(opacities=case.tensors["opacities"] * 100 / count)  # so that lists grow long
    gaussians = Gaussians(**{name: tensor.to(device) for name, tensor in case.tensors.items()})
    frame, exact = (Frame(gaussians, case.camera, FrameOptions(tensor_cores=wanted)) for wanted in (True, False))
    frame.blend(keep_weights=True), exact.blend(keep_weights=True)
    d_cells = torch.randn(*size, channels, device=device).to(frame.product_dtype)
    expected = exact.features_backward(resample(d_cells.float(), frame.size, sampling, transposed=True))
    found = frame.features_backward(d_cells, sampling=sampling)
    assert (found - expected).norm() < 1e-2 * expected.norm()
    assert torch.equal(frame.features_backward(d_cells, sampling=sampling, add_to=found.clone()), 2 * found)


def test_counting_the_pairs_saves_memory_and_changes_no_bit(make_case, device, monkeypatch):
    case = make_case(width=70, height=50, channels=8)
    gaussians = Gaussians(**{name: tensor.to(device) for name, tensor in case.tensors.items()})
    results, sizes = [], []
    for from_slots in (10**9, 0):
        monkeypatch.setattr("rasterizer.frame.COUNT_PAIRS_FROM_SLOTS", from_slots)
        frame = Frame(gaussians, case.camera, FrameOptions())
        frame.blend()
        frame.weights_backward(feature_map := frame.blend_features())
        results.append([feature_map, frame.features_backward(feature_map), *frame.backward(None)])
        sizes.append(len(frame.buffers["weights"]))
    assert all(map(torch.equal, *results)) and sizes[1] < sizes[0]


def new_column(shape, device):
    return torch.randn(shape, device=device), torch.zeros(shape, dtype=torch.int32, device=device)


def test_adam_follows_pytorch(device):
    columns = [new_column(shape, device) for shape in [(70,), (70, 3), (70, 16, 3), (70, 129)]]
    starts = [values.clone() for values, _ in columns]
    theirs = [values.clone().requires_grad_() for values, _ in columns]
    optimizer = torch.optim.Adam(theirs, lr=0.01, eps=1e-15)
    for step in range(1, 41):
        for tensor in theirs:
            tensor.grad = 1e-7 * (torch.randn_like(tensor) + 0.3)
        optimizer.step()
        adam_step([AdamColumn(*column, t.grad, step, 0.01) for column, t in zip(columns, theirs, strict=True)])
    for (values, _), tensor, start in zip(columns, theirs, starts, strict=True):
        assert (values - tensor).norm() < 0.01 * (tensor - start).norm()


def test_the_second_moment_decays_although_each_step_is_below_its_resolution(device):
    values, moments = new_column((500, 4), device)
    for step in range(1, 1002):
        adam_step([AdamColumn(values, moments, torch.full_like(values, float(step == 1)), step, 0.0)])
    second = (moments << 16).view(torch.float32)  # a bfloat16 in the lower half
    assert float(second.mean()) == pytest.approx(0.001 * 0.999**1000, rel=0.01)


@pytest.mark.parametrize("dense", [False, True])
def test_compact_gradients_reach_their_rows(device, dense):
    values, moments = new_column((6, 12), device)
    adam_step([AdamColumn(values, moments, torch.ones_like(values), 1, 0.0)])
    before = values.clone()
    touched = torch.tensor([4, -1, 0], dtype=torch.int32, device=device)
    inverse = torch.tensor([2, 1, -1, -1, 0, -1], dtype=torch.int32, device=device)
    gradient = torch.tensor([-50, float("nan"), -50], device=device)[:, None].repeat(1, 12)
    column = AdamColumn(values, moments, gradient, 2, 0.1, head=3, head_learning_rate=1.0)
    adam_step([column], touched_rows=touched, visible_index=inverse if dense else None)
    moves = values - before
    assert moves[:, 5].sign().tolist() == [1, -dense, -dense, -dense, 1, -dense]
    torch.testing.assert_close(moves[:, 2], 10 * moves[:, 3], atol=1e-4, rtol=0.01)


def test_nothing_non_finite_reaches_the_values(device):
    values, moments = new_column((5, 4), device)
    before, gradient = values.clone(), torch.ones_like(values)
    adam_step([AdamColumn(values, moments, gradient, 1, 0.1)], loss=torch.tensor([float("nan")], device=device))
    assert torch.equal(values, before) and not moments.any()
    gradient[0], gradient[1], gradient[2] = float("nan"), float("inf"), 1e30
    adam_step([AdamColumn(values, moments, gradient, 1, 0.1)])
    assert torch.equal(values[:3], before[:3]) and (values[3:] < before[3:]).all()


def test_reused_buffers_give_the_same_bits_through_changes_of_size(make_case, device):
    buffers = reused_buffers(torch.device(device))
    cases = [(0, 33, 5, 0.1), (50, 33, 5, 0.02), (50, 33, 0, 0.5), (50, 33, 5, 0.3), (0, 9, 0, 0.1), (400, 17, 40, 0.1)]
    for count, width, channels, size in cases:
        case = make_case(count=count, width=width, channels=channels, size=size)
        gaussians = Gaussians(**{name: tensor.to(device) for name, tensor in case.tensors.items()})
        results = []
        for given in (buffers, None):
            frame = Frame(gaussians, case.camera, FrameOptions(), given)
            (rgb,) = frame.blend(with_depth=False)
            results.append([rgb, *([frame.blend_features()] if channels else []), *frame.backward(rgb)])
            frame.release_features()
        assert all(torch.equal(kept, fresh) for kept, fresh in zip(*results, strict=True))


def test_adam_trains_any_number_of_columns_and_counts_what_it_drops(device):
    columns = [new_column((5, 1 + 4 * index), device) for index in range(11)]
    before, dropped = [values.clone() for values, _ in columns], torch.zeros(1, dtype=torch.int64, device=device)
    gradients = [torch.ones_like(values) for values in before]
    gradients[0][2], gradients[10][3, :2] = float("nan"), float("inf")
    adam_step(
        [AdamColumn(*each, given, 1, 0.1) for each, given in zip(columns, gradients, strict=True)], dropped=dropped
    )
    assert all((values[0] < old[0]).all() for (values, _), old in zip(columns, before, strict=True)) and dropped == 3


@pytest.mark.parametrize("gradient", [torch.ones(6, 4), torch.ones(4, 2).T, torch.ones(2, 4, dtype=torch.float64)])
def test_adam_refuses_a_gradient_that_it_would_misread(gradient):
    with pytest.raises(ValueError, match="expected 6 rows, and 2 contiguous ones of gradient"):
        adam_step([AdamColumn(*new_column((6, 4), "cpu"), gradient, 1, 0.1)], touched_rows=torch.tensor([4, 1]).int())


def test_a_frame_takes_image_gradients_with_any_strides_but_no_other_size(make_case, device):
    case = make_case(channels=0)
    frame = Frame(Gaussians(**{name: t.to(device) for name, t in case.tensors.items()}), case.camera, FrameOptions())
    frame.blend()
    d_rgb = torch.randn(25, 33, 3, device=device).permute(2, 0, 1)
    assert all(map(torch.equal, frame.backward(d_rgb), frame.backward(d_rgb.contiguous())))
    with pytest.raises(ValueError, match=r"expected float32 \[3, 25, 33\]"):
        frame.backward(d_rgb[:, 1:])


@pytest.mark.parametrize("size", [(1, 1), (15, 17), (31, 300)])
def test_depth_loss_matches_autograd(device, size):
    inverse = torch.rand(31, 301).add(0.2) * (torch.rand(31, 301) > 0.2)
    valid = torch.rand(size) > 0.1
    measured = functional.interpolate(inverse[None, None], size, mode="nearest-exact")[0, 0].double() * valid
    alpha = torch.rand(size).double().requires_grad_()
    depth = (alpha.detach() * (1 + 0.05 * torch.randn(size)) / measured.clamp_min(0.2)).requires_grad_()
    error = functional.smooth_l1_loss(depth / (alpha + 1e-4) * measured, measured.sign(), beta=0.03)
    loss = 0.7 * (error + 0.4 * ((1 - alpha) * measured.sign()).mean())
    loss.backward()

    images = (each.detach().float().to(device) for each in (depth, alpha, inverse))
    parts, d_depth, d_alpha = depth_loss(*images, valid.to(device), 0.7, 0.03, 0.4)
    assert float(parts.sum()) == pytest.approx(loss.item(), rel=1e-4)
    for found, expected in ((d_depth, depth.grad), (d_alpha, alpha.grad)):
        assert (found.cpu() - expected).norm() <= 1e-4 * expected.norm()
