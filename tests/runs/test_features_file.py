import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zstandard
from safetensors import safe_open
from safetensors.torch import load_file

from gaussian_model.decoder import Decoder
from runs.features_file import read_features, write_features
from runs.tensor_file import write_tensors
from utils.user_error import UserError


@pytest.mark.parametrize(("size", "dtype"), [(1, torch.float16), (1e6, torch.float32), (1e-6, torch.float32)])
def test_features_are_halved_where_float16_can_hold_them(tmp_path, capsys, size, dtype):
    features, decoder = size * torch.linspace(-1, 1, 15).view(5, 3), Decoder(torch.rand(7, 3), torch.rand(7))
    write_features(tmp_path / "features.safetensors", features, decoder, None, None, "float16")
    stored = load_file(tmp_path / "features.safetensors")
    assert stored["features"].dtype == dtype and torch.equal(stored["features"], features.to(dtype))
    assert torch.equal(stored["decoder.weight"], decoder.weight)
    assert ("saved as float32" in capsys.readouterr().out) == (dtype == torch.float32)


@pytest.fixture
def saved(tmp_path, random_model):
    """Saves features, and gives those that open again on their device, and the file's size."""

    def save(features, storage):
        path = tmp_path / "features.safetensors"
        write_features(path, features, None, None, None, storage)
        model = random_model(len(features), stored=0).to(features.device)
        return read_features(path, model)[0].features, path.stat().st_size

    return save


def principal_components(count=3000, channels=128):
    values = torch.randn(count, channels, generator=torch.Generator().manual_seed(0))
    return values / torch.arange(1, channels + 1) ** 0.7


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e20])
def test_compact_features_keep_their_direction_in_a_tenth_of_the_space(saved, device, size):
    features = size * principal_components().to(device)
    opened, stored_bytes = saved(features, "compact")
    assert stored_bytes < features.nbytes / 10 and opened.dtype == torch.float32
    assert F.cosine_similarity(opened / size, features / size).mean() > 0.99


@pytest.mark.parametrize("oddity", ["mean", "outlier", "huge outlier", "mostly unseen"])
def test_odd_values_do_not_coarsen_the_other_features(saved, oddity):
    features = principal_components()
    typical = features.norm(dim=1).median()
    match oddity:
        case "mean":
            features += 100
        case "mostly unseen":
            features[:2500] = 0
        case _:
            features[0, 0] = 1e3 if oddity == "outlier" else 1e12
    assert (saved(features, "compact")[0] - features).norm(dim=1).max() < 0.2 * typical


def test_few_channels_are_kept_finely(saved):
    features = principal_components(channels=3)
    torch.testing.assert_close(saved(features, "compact")[0], features, atol=0.005, rtol=0)


@pytest.mark.parametrize("storage", ["compact", "float16", "float32"])
@pytest.mark.parametrize("channels", [5, 40])
def test_an_edits_rows_are_saved_again_without_loss_or_growth(saved, device, storage, channels):
    opened, stored_bytes = saved(principal_components(channels=channels).to(device), storage)
    for rows in (opened[500:], opened[[7, 7, 3]]):
        again, again_bytes = saved(rows, "unchanged")
        assert torch.equal(again, rows) and again_bytes < stored_bytes


@pytest.mark.parametrize("storage", ["compact", "unchanged"])
@pytest.mark.parametrize("value", [0.0, 0.3, torch.inf])
def test_features_without_any_spread_are_kept_exactly(saved, storage, value):
    features = torch.full((4, 3), value)
    assert torch.equal(saved(features, storage)[0], features)


def test_packed_features_are_read_as_the_manual_says(saved, tmp_path):
    opened, _ = saved(principal_components(50, 20), "compact")
    with safe_open(tmp_path / "features.safetensors", "np") as file:
        packed, packing = file.get_tensor("packed_features"), json.loads(file.metadata()["packed_features"])
    codes = np.frombuffer(zstandard.decompress(packed), f"<i{packing['code_bytes']}")
    assert np.array_equal(codes.reshape(packing["shape"][::-1]).T * packing["step"], opened)


@pytest.mark.parametrize("change", [{"shape": [40, 10**12]}, {"step": 0}, {"code_bytes": 3}, {"cut": 9}, {"cut": -9}])
def test_packed_features_that_do_not_fit_their_description_are_refused(tmp_path, random_model, change):
    packing = {"shape": [40, 6], "step": 0.5, "code_bytes": 1} | change
    frame = torch.tensor(list(zstandard.compress(bytes(range(240)))[: packing.pop("cut", None)]), dtype=torch.uint8)
    write_tensors(tmp_path / "f", {"packed_features": frame}, {"packed_features": json.dumps(packing)})
    with pytest.raises(UserError, match="cut short or damaged"):
        read_features(tmp_path / "f", random_model(40))
