import pytest
import torch

from runs.palette import FeaturePalette


@pytest.mark.parametrize("channels", [1, 2, 3, 40])
def test_colours_span_the_range_and_repeat(channels):
    samples = 5 + torch.randn(500, channels, generator=torch.Generator().manual_seed(0))
    colors = FeaturePalette.fit(samples).colorize(samples)
    assert colors.amin(dim=0).tolist() == [0, 0, 0] and colors.amax(dim=0).tolist() == [1, 1, 1]
    assert ((colors > 0) & (colors < 1)).float().mean() > 0.97
    assert torch.equal(colors, FeaturePalette.fit(samples.clone()).colorize(samples))


def test_red_follows_the_direction_of_most_variance():
    samples = torch.randn(2000, 4, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 2, 9, 0.1])
    assert FeaturePalette.fit(samples).weight.abs().argmax(dim=1).tolist() == [2, 1, 0]


def test_colorizing_through_the_decoder_equals_decoding_first(random_model):
    model = random_model()
    decoded = model.decode(model.features)
    palette = FeaturePalette.fit(decoded)
    torch.testing.assert_close(palette.colorize(model.features, model.decoder), palette.colorize(decoded))


@pytest.mark.parametrize("samples", [torch.zeros(0, 4), torch.ones(9, 4), torch.full((3, 4), torch.nan)])
def test_samples_without_variance_give_grey(samples):
    assert FeaturePalette.fit(samples).colorize(torch.ones(4).half()).tolist() == [0.5, 0.5, 0.5]
