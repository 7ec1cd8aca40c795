"""SAM's masks, each with the SigLIP 2 embedding of the patches under it (mask pooling; Ghiasi et al., 2022).

The best masks are also embedded from a crop, as in LangSplat (Qin et al., 2024).
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.masks.named_masks import NamedMasks, intersect_masks
from teachers.models.detector import Detector
from teachers.models.layers import sent
from teachers.models.sam_decoder import distinct_masks
from teachers.models.sam_masks import MaskFinder
from teachers.models.siglip2 import Siglip2Teacher
from teachers.records import TargetRecord, region_record, stored_features

MAP_UPSCALE = 2  # of the id map over SAM's logits, whose zero crossings are finer than their cells
LEAST_CROPPED_AREA = 0.0005  # of the photo; a crop of less shows nothing new


class RegionsTeacher:
    """With no `find_masks`, it describes the masks that it is given."""

    def __init__(
        self,
        find_masks: MaskFinder | None,
        language: Siglip2Teacher,
        scales: int,
        crops: int,
        detector: Detector | None = None,
    ) -> None:
        self._find_masks, self._language, self._crops, self._detector = find_masks, language, crops, detector
        self._tilings = tilings(language.tiles, scales)

    @property
    def channels(self) -> int:
        return self._language.channels

    def __call__(self, photos: Tensor, given: Sequence[NamedMasks] = ()) -> list[TargetRecord]:
        named, coarse = zip(*([(each, each.masks) for each in given] or self._found(photos)), strict=True)
        embeddings = self._pooled(photos, coarse).split(list(map(len, coarse)))
        return [
            region_record(*intersect_masks(each.masks), pooled, each.names) | crops
            for each, pooled, crops in zip(named, embeddings, self._cropped(photos, coarse), strict=True)
        ]

    def _found(self, photos: Tensor) -> Iterator[tuple[NamedMasks, Tensor]]:
        """Each photo's masks, and the same at the size of SAM's logits."""
        assert self._find_masks is not None
        boxes, names = zip(*map(self._detector, photos), strict=True) if self._detector else ((), ())
        for logits, of_boxes in zip_longest(self._find_masks(photos, boxes), names):
            named = [None] * len(logits)
            if of_boxes:  # a named mask wins over its duplicates
                kept = distinct_masks(logits.flatten(1) > 0)
                logits, named = logits[kept], [of_boxes[index] if index < len(of_boxes) else None for index in kept]
            if len(logits) == 0:  # one empty mask: the photo has no regions, but its record keeps its shapes
                logits, named = logits.new_full((1, *logits.shape[1:]), -1), [None]
            masks = F.interpolate(logits[:, None], scale_factor=MAP_UPSCALE, mode="bilinear")[:, 0] > 0
            yield NamedMasks(masks, tuple(named)), logits > 0

    def _pooled(self, photos: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """The embeddings of all photos' masks, on the CPU."""
        tokens, pooled = [self._language.patch_tokens(photos, tiles) for tiles in self._tilings], []
        for photo, inside in enumerate(map(Tensor.float, masks)):
            coverages = (F.adaptive_avg_pool2d(inside, (maps.shape[1], maps.shape[2])).flatten(1) for maps in tokens)
            means = [
                F.normalize(each, p=1) @ maps[photo].flatten(0, 1) for each, maps in zip(coverages, tokens, strict=True)
            ]
            pooled.append(torch.stack(means))
        return stored_features(F.normalize(self._language.embed(torch.cat(pooled, dim=1)).sum(dim=0), dim=1))

    def _cropped(self, photos: Tensor, masks: Sequence[Tensor]) -> list[TargetRecord]:
        """Of each photo, which of its best masks have a crop, and those crops' embeddings."""
        areas = (
            torch.cat([each.sum(dim=(1, 2), dtype=torch.int32) for each in masks]).cpu().split(list(map(len, masks)))
        )
        chosen = [(each > LEAST_CROPPED_AREA * masks[0][0].numel()).nonzero()[: self._crops, 0] for each in areas]
        counts, device = list(map(len, chosen)), photos.device
        if not any(counts):
            return [{} for _ in chosen]
        owners = sent(torch.repeat_interleave(torch.tensor(counts)), device)
        # Surroundings say what a thing is, and their absence where it ends. An object gets both from its views.
        alone = sent(torch.cat([torch.arange(count) % 2 == 1 for count in counts]), device)
        best = torch.cat([each[sent(some, device)] for each, some in zip(masks, chosen, strict=True)])
        crops = stored_features(self._language.embed_crops(photos, owners, best, alone)).split(counts)
        return [
            {"cropped": some.int(), "crops": each} if len(some) else {}
            for some, each in zip(chosen, crops, strict=True)
        ]


def tilings(finest: int, scales: int) -> list[int]:
    """Fine tiles show small things, and coarse ones what a large thing's part belongs to."""
    return sorted({-(-finest // 2**scale) for scale in range(min(scales, 16))})
