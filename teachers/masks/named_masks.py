"""One photo's masks and their names, before they have embeddings."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.layers import sent
from teachers.models.pretrained import fitted_size
from teachers.targets import DenseTarget, Masks, RegionTarget, Target, valid_cells
from utils.is_printable import is_printable
from utils.list_file import UNLABELLED
from utils.user_error import UserError

SIDE_PX = 512  # objects are found at this size
MOST_MASKS = 1000  # of one photo
_MOST_AVERAGED_CELLS = 192  # along a target's long side
_MASKS_PER_PASS = 256


@dataclass(frozen=True, eq=False)
class NamedMasks:
    masks: Tensor  # bool [K, h, w], which may overlap; K is at least 1
    names: tuple[str | None, ...]  # [K]

    @staticmethod
    def of(masks: Tensor, names: Sequence[object]) -> NamedMasks:
        """Less empty masks and the background's. A photo with none gets one, so that its tensors keep their shapes."""
        filled = masks.flatten(1).any(dim=1).nonzero()[:, 0].tolist()
        kept = [index for index in filled if not _is_background(names[index])]
        if not kept:
            return NamedMasks(masks.new_zeros(1, *masks.shape[1:]), (None,))
        return NamedMasks(masks[kept], tuple(_as_name(names[index]) for index in kept))

    def described_by(self, target: Target, valid: Tensor | None = None) -> Masks:
        """`valid` is bool, of any size, and false where the photo does not count."""
        ids, members = intersect_masks(self.masks)
        valid = None if valid is None else valid_cells(valid, (ids.shape[0], ids.shape[1]))
        names = self.names if any(self.names) else None
        return Masks(ids.int(), members, mean_under(self.masks, target), valid=valid, names=names)


MaskReader = Callable[[], NamedMasks]


def names_a_thing(given: object) -> bool:
    return _as_name(given) is not None and not _is_background(given)


def check_count(count: int, what: str) -> None:
    if count > MOST_MASKS:
        raise UserError(f"{what} {count:,} masks for one photo, above the limit of {MOST_MASKS:,}. Keep the best ones.")


def sampled(height: int, width: int, most_side: int = SIDE_PX) -> tuple[Tensor, Tensor]:
    """The rows [h, 1] and columns [w] that shrink a picture, to its nearest pixels."""
    rows, columns = (
        (2 * torch.arange(fewer) + 1) * length // (2 * fewer)
        for length, fewer in zip(
            (height, width), fitted_size(height, width, min(most_side, max(height, width))), strict=True
        )
    )
    return rows[:, None], columns


def mean_under(masks: Tensor, target: Target) -> Tensor:
    """Unit-length float16 [K, C]. A cell that a mask only partly covers shows other things too, and counts little."""
    cells = sampled(*target.size, _MOST_AVERAGED_CELLS)
    if isinstance(target, RegionTarget):
        dense = RegionTarget(target.ids[cells], target.embeddings).dense()
    else:
        dense = DenseTarget(target.values[cells], None if target.valid is None else target.valid[cells])
    coverage = torch.cat([F.adaptive_avg_pool2d(some.float(), dense.size) for some in masks.split(_MASKS_PER_PASS)])
    weights = coverage.square() if dense.valid is None else coverage.square() * dense.valid
    return F.normalize(weights.flatten(1) @ dense.values.flatten(0, 1).float(), dim=1).half()


def intersect_masks(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Split overlapping masks, bool [K, h, w], into the regions whose cells lie in exactly the same masks.

    Returns the id map [h, w], -1 outside every mask, and each region's masks, bool [M, K].
    """
    cells = masks.flatten(1)
    # Sums of 40-bit keys are exact in float64, and two different sets of masks almost never have the same sum.
    keys = torch.randint(1, 2**40, (len(masks),), generator=torch.Generator().manual_seed(0))
    passes = zip(
        sent(keys, masks.device, torch.float64).split(_MASKS_PER_PASS), cells.split(_MASKS_PER_PASS), strict=True
    )
    of_cells = torch.stack([some_keys @ some.double() for some_keys, some in passes]).sum(dim=0)
    sums, ids = of_cells.unique(return_inverse=True)
    a_cell_of = torch.empty_like(sums, dtype=torch.long).scatter_(0, ids, torch.arange(len(ids), device=ids.device))
    return ids.masked_fill(of_cells == 0, -1).view(masks.shape[1:]), cells[:, a_cell_of].T


def _is_background(given: object) -> bool:
    return (_as_name(given) or "").lower() in ("background", "bg")


def _as_name(given: object) -> str | None:
    """As one would ask for it: "coffee_table" is "coffee table"."""
    text = "" if given is None else unicodedata.normalize("NFC", str(given)).replace("_", " ")
    name = " ".join("".join(letter if is_printable(letter) else " " for letter in text).split())
    return None if name.lower() in ("", "none", *UNLABELLED) else name
