"""Each kernel against the PyTorch version beside it, which runs in float32 on the CPU."""

import pytest
import torch

from teachers.models.checkpoint import Weights
from teachers.models.crops import cropped
from teachers.models.layers import Norm, working_dtype
from teachers.models.sam_prompts import farthest_cells
from teachers.models.sam_transformer import write_picture
from teachers.models.sam_upscaler import Upscaler

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def drawn(*shapes, scale=1.0):
    generator = torch.Generator().manual_seed(len(shapes))
    return [(scale * torch.randn(shape, generator=generator)).half() for shape in shapes]


def assert_alike_on_both(work, *tensors):
    """`work` gets copies of the tensors, on each device in its own precision."""
    wanted, found = (
        work(*(each.to(device, working_dtype(device), copy=True) for each in tensors)).float().cpu()
        for device in map(torch.device, ("cpu", "cuda"))
    )
    assert found.shape == wanted.shape and (found - wanted).abs().max() < 5e-3 * wanted.abs().max()


@pytest.mark.parametrize("channels", [8, 12, 768, 1152, 2056])
def test_a_norm_of_a_sum_leaves_the_sum_in_place(channels):
    def work(rows, added, weight, bias):
        return torch.stack([Norm(weight, bias, 1e-6).of_sum(rows, added + 3), rows])

    assert_alike_on_both(work, *drawn((3, 7, channels), (3, 7, channels), channels, channels))


@pytest.mark.parametrize(
    ("tokens", "pictures", "cells"), [(7, 2, 803), (8, 6, 803), (7, 6, 5), pytest.param(9, 1, 64, id="unfused")]
)
def test_pictures_read_their_own_prompts_tokens(tokens, pictures, cells):
    def work(keys, offsets, values, pictures, positions, weight, bias):
        return write_picture(keys / 16, offsets, values, pictures, positions, Norm(weight, bias, 1e-6))

    of_tokens = (6, 8, tokens, 256), (6, 8, tokens), (6, 8, tokens, 256)
    assert_alike_on_both(work, *drawn(*of_tokens, (pictures, cells, 256), (cells, 256), 256, 256))


@pytest.mark.parametrize(("masks", "cells"), [(3, 803), (1, 5)])
def test_a_masks_logits_are_those_of_the_two_convolutions(masks, cells):
    shapes = {"conv1": [(256, 64, 2, 2), 64], "layer_norm": [64, 64], "conv2": [(64, 32, 2, 2), 32]}
    tensors = {
        f"upscale_{name}.{part}": tensor
        for name, both in shapes.items()
        for part, tensor in zip(("weight", "bias"), drawn(*both, scale=0.5), strict=True)
    }

    def work(pictures, filters):
        return Upscaler(Weights("", "", tensors, tensors.__getitem__, pictures.device))(pictures, filters)

    assert_alike_on_both(work, *drawn((4, cells, 256), (4, masks, 32)))


@pytest.mark.parametrize("cells", [9, 1500])
def test_of_equally_far_cells_the_first_is_chosen(cells):
    places = drawn((3, cells, 4))[0].float()
    distances = torch.cdist(places, places).mul(4).round()
    wanted, found = (farthest_cells(each, each[:, 0].clone(), 40) for each in (distances, distances.cuda()))
    assert torch.equal(found.cpu(), wanted)


def test_a_crop_shrinks_enlarges_and_leaves_the_picture():
    windows = torch.tensor([[[0.5, 1.3], [0.4, 0.9]], [[0.02, 0.1], [0.97, 0.1]], [[0.3, 0.25], [0.6, 0.2]]])

    def work(pictures):
        device = pictures.device
        return cropped(pictures.float(), torch.tensor([1, 0, 1], device=device), windows.to(device), 24)

    assert_alike_on_both(work, *drawn((2, 3, 61, 90)))
