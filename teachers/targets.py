"""What a teacher says about one view. A target covers exactly the view's undistorted image, stretched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class DenseTarget:
    """One feature per cell."""

    values: Tensor  # float16 [h, w, C]
    valid: Tensor | None = None  # bool [h, w]; None when every cell counts

    @property
    def size(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def channels(self) -> int:
        return self.values.shape[2]

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (0 if self.valid is None else self.valid.nbytes)

    def to(self, device: torch.device | str) -> DenseTarget:
        return DenseTarget(self.values.to(device), None if self.valid is None else self.valid.to(device))

    def dense(self) -> DenseTarget:
        return self

    def within(self, valid: Tensor) -> DenseTarget:
        """This target, less the cells where `valid` (bool [h, w]) is false."""
        return DenseTarget(self.values, valid if self.valid is None else valid & self.valid)


@dataclass(frozen=True, eq=False)
class RegionTarget:
    """One feature per region."""

    ids: Tensor  # int32 [h, w]: a row of embeddings, -1 where there is none
    embeddings: Tensor  # float16 [M, C]; M is at least 1

    @property
    def size(self) -> tuple[int, int]:
        return self.ids.shape[0], self.ids.shape[1]

    @property
    def channels(self) -> int:
        return self.embeddings.shape[1]

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes + self.embeddings.nbytes

    def to(self, device: torch.device | str) -> RegionTarget:
        return RegionTarget(self.ids.to(device), self.embeddings.to(device))

    def dense(self) -> DenseTarget:
        """The full-width map, zero and invalid outside every region."""
        valid = self.ids >= 0
        values = self.embeddings[self.ids.clamp(min=0)]
        return DenseTarget(values.masked_fill_(~valid[..., None], 0), valid)

    def within(self, valid: Tensor) -> RegionTarget:
        """This target, less the cells where `valid` (bool [h, w]) is false."""
        return RegionTarget(self.ids.masked_fill(~valid, -1), self.embeddings)


@dataclass(frozen=True, eq=False)
class Masks:
    """A view's masks, which may overlap, as the regions whose cells lie in the same ones."""

    ids: Tensor  # int32 [h, w]: a row of members, -1 outside every mask
    members: Tensor  # bool [M, K]
    embeddings: Tensor  # float16 [K, C]
    crops: Tensor | None = None  # float16 [K, C]: the embedding of a crop, or zeros
    valid: Tensor | None = None  # bool [h, w]; None when every cell counts
    names: tuple[str | None, ...] | None = None  # [K]: those that the user or a detector gave; None if no mask has one

    @property
    def size(self) -> tuple[int, int]:
        return self.ids.shape[0], self.ids.shape[1]

    def within(self, valid: Tensor) -> Masks:
        """These masks, less the cells where `valid` (bool [h, w]) is false."""
        return replace(self, valid=valid if self.valid is None else valid & self.valid)


Target = DenseTarget | RegionTarget
Loader = Callable[[], Target]  # reads one view's target from disk
MaskLoader = Callable[[], Masks]


def valid_cells(valid_pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """Which cells of an h x w target lie mostly on valid pixels: bool [H, W] to bool [h, w]."""
    return torch.nn.functional.adaptive_avg_pool2d(valid_pixels[None].float(), size)[0] > 0.5
