import cv2
import pytest
import torch

from gaussian_model.decoder import Decoder
from scoring.metrics import feature_cosine, psnr, ssim
from teachers.targets import DenseTarget, RegionTarget


def test_psnr_pools_the_channels():
    photo = torch.zeros(3, 4, 4)
    image = photo + torch.tensor([0.03**0.5, 0, 0])[:, None, None]
    assert psnr(image, photo).item() == pytest.approx(20)


@pytest.mark.parametrize("size", [(1, 1), (17, 23)])
def test_ssim_matches_its_definition(size):
    generator = torch.Generator().manual_seed(0)
    image = torch.rand(3, *size, generator=generator, dtype=torch.float64)
    photo = 0.7 * image + 0.2 * torch.rand(3, *size, generator=generator, dtype=torch.float64)

    def blur(plane):
        padded = cv2.copyMakeBorder(plane, 5, 5, 5, 5, cv2.BORDER_CONSTANT)
        return cv2.GaussianBlur(padded, (11, 11), 1.5)[5:-5, 5:-5]

    x, y = (picture.permute(1, 2, 0).contiguous().numpy() for picture in (image, photo))
    mx, my = blur(x), blur(y)
    vx, vy, cov = blur(x * x) - mx * mx, blur(y * y) - my * my, blur(x * y) - mx * my
    expected = (2 * mx * my + 1e-4) * (2 * cov + 9e-4) / ((mx * mx + my * my + 1e-4) * (vx + vy + 9e-4))
    assert ssim(image, photo).item() == pytest.approx(expected.mean(), abs=1e-6)
    assert ssim(image.requires_grad_(), photo).requires_grad


@pytest.mark.parametrize("is_decoded", [True, False])
def test_regions_have_the_feature_cosine_of_their_dense_map(device, is_decoded):
    features = torch.randn(4 if is_decoded else 9, 10, 12, device=device)
    decoder = Decoder(torch.randn(9, 4), torch.randn(9)).to(features.device) if is_decoded else None
    regions = RegionTarget(torch.randint(-1, 3, (5, 6)).int(), torch.randn(3, 9).half()).to(device)
    expected = float(feature_cosine(features, decoder, regions.dense()))
    assert float(feature_cosine(features, decoder, regions)) == pytest.approx(expected, abs=1e-6)


def test_feature_cosine_averages_cells_then_decodes_and_skips_invalid_ones():
    features = torch.tensor([[[1.0, 3.0, 5.0, 5.0]]])
    decoder = Decoder(torch.tensor([[1.0], [0.0]]), torch.tensor([0.0, 2.0]))
    values = torch.tensor([[[1.0, 1.0], [-2.0, 5.0]]]).half()
    assert feature_cosine(features, decoder, DenseTarget(values, None)).item() == pytest.approx(0.5)
    assert feature_cosine(features, decoder, DenseTarget(values, torch.tensor([[True, False]]))) == pytest.approx(1)
