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
        tokens = zip(*(self._language.patch_tokens(photos, tiles) for tiles in self._tilings), strict=True)
        found = [(each, each.masks) for each in given] or self._found(photos)
        return [self._describe(photo, *each, maps) for photo, each, maps in zip(photos, found, tokens, strict=True)]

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

    def _describe(self, photo: Tensor, named: NamedMasks, coarse: Tensor, token_maps: Sequence[Tensor]) -> TargetRecord:
        inside, pooled = coarse.float(), []
        for tokens in token_maps:
            coverage = F.adaptive_avg_pool2d(inside, (tokens.shape[0], tokens.shape[1])).flatten(1)
            pooled.append(F.normalize(coverage, p=1, dim=1) @ tokens.flatten(0, 1))
        embeddings = F.normalize(self._language.embed(torch.stack(pooled)).sum(dim=0), dim=1)
        record = region_record(*intersect_masks(named.masks), embeddings, named.names)
        cropped = (inside.mean(dim=(1, 2)) > LEAST_CROPPED_AREA).nonzero()[: self._crops, 0]  # SAM's best
        if len(cropped):
            # Surroundings say what a thing is, and their absence where it ends. An object gets both from its views.
            alone = torch.arange(len(cropped), device=cropped.device) % 2 == 1
            crops = self._language.embed_crops(photo, coarse[cropped], alone)
            record |= {"cropped": cropped.int().cpu(), "crops": stored_features(crops)}
        return record


def tilings(finest: int, scales: int) -> list[int]:
    """Fine tiles show small things, and coarse ones what a large thing's part belongs to."""
    return sorted({-(-finest // 2**scale) for scale in range(min(scales, 16))})
