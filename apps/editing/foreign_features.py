"""Storing features that were made for one decoder under another."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from gaussian_model.decoder import Decoder
from gaussian_model.model import GaussianModel

MOST_ERROR = 0.05  # relative, in the decoded features
_CHANNEL_STEP = 8  # as the kernels like them


def in_channels_of(scene: GaussianModel, thing: GaussianModel) -> tuple[GaussianModel, GaussianModel]:
    """Both with one decoder: the scene's, and more channels for what that cannot express of the thing's features."""
    assert scene.features is not None and thing.features is not None
    if scene.decoder is None:
        return scene, replace(thing, features=thing.decode(thing.features), decoder=None)
    weight, bias = scene.decoder.weight.cpu().double(), scene.decoder.bias.cpu().double()
    own = thing.decoder or Decoder(torch.eye(len(bias)), torch.zeros(len(bias)))
    decoding = torch.cat([own.weight, own.bias[:, None]], dim=1).cpu().double()
    stored = F.pad(thing.features.nan_to_num(0, 0, 0), (0, 1), value=1)
    moments = (stored.T @ stored).cpu().double()
    wanted = decoding - F.pad(bias[:, None], (decoding.shape[1] - 1, 0))
    encoding = torch.linalg.pinv(weight) @ wanted
    rest = wanted - weight @ encoding
    errors, directions = torch.linalg.eigh(rest @ moments @ rest.T)  # ascending
    lacking = int((errors.cumsum(dim=0) > MOST_ERROR**2 * (decoding @ moments * decoding).sum()).sum())
    added = directions.flip(1)[:, : -(-lacking // _CHANNEL_STEP) * _CHANNEL_STEP]
    decoder = Decoder(torch.cat([weight, added], dim=1).to(stored), scene.decoder.bias)
    return (
        replace(scene, features=F.pad(scene.features, (0, added.shape[1])), decoder=decoder),
        replace(thing, features=stored @ torch.cat([encoding, added.T @ rest]).T.to(stored), decoder=decoder),
    )
