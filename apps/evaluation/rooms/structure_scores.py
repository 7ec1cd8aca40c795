"""How much of what is selected as furniture is wall or floor."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from apps.evaluation.label_scores import as_rendered
from apps.evaluation.labels import Label, label_camera
from scene.capture import View
from semantics.blend import blend
from semantics.field import FeatureField
from semantics.selection import Selection

STRUCTURE_FOLDER = "structure"


def score_structure(
    field: FeatureField, furniture: Mapping[str, Selection], labels: Sequence[Label], photos: Mapping[str, View]
) -> dict[str, Any]:
    """Pixels are pooled over the labelled views, each of which is rendered once for all names."""
    scores, by_view = torch.stack([each.scores for each in furniture.values()], dim=1), defaultdict(list)
    for label in labels:
        by_view[label.view.name].append(as_rendered(label, photos.get(label.view.name)))
    counts = np.zeros((2, len(furniture)))
    for rendered in by_view.values():
        label, valid = rendered[0]
        covers = blend(field.model, scores, label_camera(label.view, label.mask, label.phrase))
        masks = (covers > field.settings.least_cover).cpu().numpy() & (True if valid is None else valid)
        is_structure = np.any([each.mask for each, _ in rendered], axis=0)
        counts += [(masks & is_structure).sum(axis=(1, 2)), masks.sum(axis=(1, 2))]
    by_name = {name: part / whole for name, (part, whole) in zip(furniture, counts.T.tolist(), strict=True) if whole}
    fraction = float(counts[0].sum() / counts[1].sum()) if by_name else None
    return {"furniture_on_structure": fraction, "on_structure": by_name}
