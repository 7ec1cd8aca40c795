"""A frame about one direction."""

import torch
import torch.nn.functional as F
from torch import Tensor


def axes_about(last: Tensor, first: Tensor | None = None) -> Tensor:
    """[3, 3]: right-handed orthonormal rows, the last of which is given. The first is nearest to `first`."""
    first = torch.eye(3, dtype=last.dtype)[last.abs().argmin()] if first is None else first
    first = F.normalize(first - (first @ last) * last, dim=0)
    return torch.stack([first, torch.linalg.cross(last, first), last])
