import pytest
import torch
from safetensors.torch import load_file

from gaussian_model.decoder import Decoder
from runs.features_file import write_features


@pytest.mark.parametrize(("size", "dtype"), [(1, torch.float16), (1e6, torch.float32), (1e-6, torch.float32)])
def test_features_are_halved_where_float16_can_hold_them(tmp_path, capsys, size, dtype):
    features, decoder = size * torch.linspace(-1, 1, 15).view(5, 3), Decoder(torch.rand(7, 3), torch.rand(7))
    write_features(tmp_path / "features.safetensors", features, decoder, None, None, half=True)
    stored = load_file(tmp_path / "features.safetensors")
    assert stored["features"].dtype == dtype and torch.equal(stored["features"], features.to(dtype))
    assert torch.equal(stored["decoder.weight"], decoder.weight)
    assert ("saved as float32" in capsys.readouterr().out) == (dtype == torch.float32)
