"""SigLIP 2 (Tschannen et al., 2025) features for parts of a photo, in the space of its text encoder.

The model's pooling head attends over all patches. Here its attention is replaced: by one patch for a dense map, or
by a uniform mean over a mask for a region. MaskCLIP (Zhou et al., 2022) does the first with CLIP.
"""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint
from teachers.models.crops import cropped, windows_around
from teachers.models.layers import working_dtype
from teachers.models.pretrained import fitted_size, model_input
from teachers.models.siglip_tower import SiglipTower
from teachers.models.tokenizer import fetch_tokenizer
from teachers.records import TargetRecord, dense_record

MEAN_STD = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
CROPS_PER_PASS = {"cuda": 512, "cpu": 8}
_MOST_CROPPED_SIDE_PX = 1600


class Siglip2Teacher:
    """Tilings of more than `overlap` tiles do not overlap."""

    def __init__(self, source: str, tiles: int, device: torch.device, overlap: int | None = None) -> None:
        self._tower, self.tiles = SiglipTower(Checkpoint.open(source, ("siglip",)), device), tiles
        self.channels, self._overlap = self._tower.channels, tiles if overlap is None else overlap
        fetch_tokenizer(source)

    def __call__(self, photos: Tensor) -> list[TargetRecord]:
        return [dense_record(self.embed(tokens)) for tokens in self.patch_tokens(photos, self.tiles)]

    def patch_tokens(self, photos: Tensor, tiles: int) -> Tensor:
        """uint8 [B, H, W, 3] to [B, h, w, C], from tiles at the model's own size, averaged where they overlap."""
        patch = self._tower.patch_px
        tile = self._tower.side_px // patch
        (rows, columns), places = tile_layout(photos.shape[1], photos.shape[2], tiles, tile, tiles <= self._overlap)
        pixels = model_input(photos, (rows * patch, columns * patch), MEAN_STD).to(working_dtype(photos.device))
        cells = pixels.unflatten(3, (columns, patch)).unflatten(2, (rows, patch))
        crops = torch.stack([cells[:, :, down, :, across] for down, across in places], dim=1)
        passes = crops.view(-1, 3, tile * patch, tile * patch).split(CROPS_PER_PASS[photos.device.type])
        tokens = torch.cat([self._tower(some) for some in passes]).view(len(photos), len(places), tile, tile, -1)
        total = tokens.new_zeros(len(photos), rows, columns, tokens.shape[-1], dtype=torch.float32)
        count = total.new_zeros(rows, columns, 1)
        for (down, across), of_tile in zip(places, tokens.unbind(1), strict=True):
            total[:, down, across].add_(of_tile)
            count[down, across].add_(1)
        return total / count

    def embed_crops(self, photos: Tensor, owners: Tensor, masks: Tensor, alone: Tensor) -> Tensor:
        """Unit-length [K, C]: a crop of each mask, bool [K, h, w], in its owner [K] among uint8 photos [B, H, W, 3].

        Where `alone`, bool [K], all outside the mask is grey.
        """
        side, (height, width) = self._tower.side_px, photos.shape[1:3]
        size = fitted_size(height, width, min(max(height, width), _MOST_CROPPED_SIDE_PX))
        pixels, embeddings = model_input(photos, size, MEAN_STD).contiguous(), []
        passes = (each.split(CROPS_PER_PASS[photos.device.type]) for each in (owners, masks, alone))
        for own, some, is_alone in zip(*passes, strict=True):
            windows = windows_around(some, size)
            inside = cropped(some[:, None].float(), torch.arange(len(some), device=some.device), windows, side)
            crops = cropped(pixels, own, windows, side).mul_(torch.where(is_alone[:, None, None, None], inside, 1))
            embeddings.append(self._tower.head(self._tower(crops)))
        return F.normalize(torch.cat(embeddings), dim=1)

    def embed(self, tokens: Tensor) -> Tensor:
        """Patch tokens, or means of them, to unit-length embeddings: [..., C] to [..., C]."""
        return F.normalize(self._tower.head.of_each(tokens), dim=-1)


def tile_layout(
    height: int, width: int, tiles: int, tile: int, overlap: bool
) -> tuple[tuple[int, int], list[tuple[slice, ...]]]:
    """A photo's size, and each tile's rows and columns. These and `tile` count patches.

    The photo is scaled so that `tiles` half-overlapping ones span it. Without `overlap`, the fewest cover it.
    """
    stride = max(1, tile // 2)
    scale = (tile + (tiles - 1) * stride) / max(height, width)
    rows, columns = (tile + max(0, round((side * scale - tile) / stride)) * stride for side in (height, width))
    return (rows, columns), list(
        product(*(_spread(side, tile, stride if overlap else tile) for side in (rows, columns)))
    )


def _spread(length: int, tile: int, most_stride: int) -> list[slice]:
    """The fewest tiles that span a length, evenly spread."""
    steps = -((tile - length) // most_stride)
    starts = (step * (length - tile) // max(steps, 1) for step in range(steps + 1))
    return [slice(start, start + tile) for start in starts]
