"""Features as whole multiples of one step, channel after channel in a Zstandard frame.

The step is a power of two, so the multiples are exact in float32, and any of their rows pack again without loss.
"""

import math
from dataclasses import dataclass

import torch
import zstandard
from torch import Tensor

from runs.palette import spread_rows

STEP = 0.5  # at most, of a typical feature's root mean square about the scene's median
FULL_STEP_CHANNELS = 128  # fewer take little space, so their step is finer in proportion
_CODE_TYPES = {1: torch.int8, 2: torch.int16}  # by their bytes
_GROUP = 16  # channels at a time: a cache line of each row


@dataclass(frozen=True)
class Packing:
    shape: tuple[int, int]  # N, D
    step: float
    code_bytes: int

    def __post_init__(self) -> None:
        if not (0 < self.step < math.inf and self.code_bytes in _CODE_TYPES and min(self.shape) > 0):
            raise ValueError(f"it has an impossible {self}")


def rounded_packing(features: Tensor) -> Packing | None:
    """The coarsest that leaves the answers as they are. None if the values span too much for it."""
    sample = features[spread_rows(len(features)).to(features.device)].cpu().double()
    distances = (sample - sample.median(dim=0).values).square().mean(dim=1).sqrt()
    typical, peak = float(distances[distances > 0].median()), _peak(features)
    if not (typical > 0 and peak < math.inf):
        return None
    step = 2.0 ** math.floor(math.log2(typical * STEP * min(1, features.shape[1] / FULL_STEP_CHANNELS)))
    fitting = [size for size, dtype in _CODE_TYPES.items() if peak / step <= torch.iinfo(dtype).max]
    return Packing((len(features), features.shape[1]), step, fitting[0]) if fitting else None


def exact_packing(features: Tensor) -> Packing | None:
    """One that loses nothing, as there is for features that were unpacked."""
    peak = _peak(features)
    for size, dtype in _CODE_TYPES.items() if 0 < peak < math.inf else ():
        step = 2.0 ** math.ceil(math.log2(peak / torch.iinfo(dtype).max))
        if not any((group / step).frac_().any() for group in features.split(_GROUP, dim=1)):
            return Packing((len(features), features.shape[1]), step, size)
    return None


def pack(features: Tensor, packing: Packing) -> Tensor:
    """uint8 on the CPU, from [N, D] on any device."""
    # The bytes do not depend on the number of threads.
    stream = zstandard.ZstdCompressor(level=1, threads=4).compressobj(features.numel() * packing.code_bytes)
    packed = bytearray()
    for group in features.split(_GROUP, dim=1):
        codes = (group / packing.step).round_().to(_CODE_TYPES[packing.code_bytes])
        packed += stream.compress(codes.T.contiguous().cpu().numpy().data)
    packed += stream.flush()
    return torch.frombuffer(packed, dtype=torch.uint8)


def unpack(packed: Tensor, packing: Packing, device: torch.device) -> Tensor:
    """Float32 [N, D]. Raises ValueError if the frame is not the packing's."""
    frame, size = packed.numpy().data, math.prod(packing.shape) * packing.code_bytes
    try:
        if zstandard.frame_content_size(frame) != size:
            raise ValueError(f"its packed features are not of the shape {list(packing.shape)}")
        features, stream = torch.empty(packing.shape, device=device), zstandard.ZstdDecompressor().stream_reader(frame)
        buffer = torch.empty(_GROUP, len(features), dtype=_CODE_TYPES[packing.code_bytes])
        for group in features.split(_GROUP, dim=1):
            codes = buffer[: group.shape[1]]
            if stream.readinto(codes.numpy().data) != codes.nbytes:
                raise ValueError("its packed features end early")
            group.copy_(codes.to(device).T)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    return features.mul_(packing.step)


def _peak(features: Tensor) -> float:
    return float(torch.stack(features.aminmax()).abs().max())
