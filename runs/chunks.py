"""Writing a large table without a second copy of it in memory."""

from collections.abc import Sequence
from typing import BinaryIO

import torch
from torch import Tensor

CHUNK_VALUES = 1 << 20


def write_rows(file: BinaryIO, columns: Sequence[Tensor]) -> None:
    """Append the rows of [N, ...] tensors on any one device, side by side, as little-endian float32."""
    widths = [column.shape[1:].numel() for column in columns]
    rows = max(1, CHUNK_VALUES // max(1, sum(widths)))
    for start in range(0, len(columns[0]), rows):
        parts = [column.detach()[start : start + rows] for column in columns]
        chunk = torch.cat([part.reshape(len(part), width) for part, width in zip(parts, widths, strict=True)], dim=1)
        file.write(chunk.float().contiguous().cpu().numpy().astype("<f4", copy=False).data)
