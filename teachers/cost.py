"""About how long a built-in teacher takes on a CPU, with its default models."""

import math
from collections.abc import Iterable

from scene.capture import View
from teachers.models.layers import multiplies_bfloat16
from teachers.models.pretrained import fitted_size
from teachers.models.regions import tilings
from teachers.models.siglip2 import tile_layout
from teachers.settings import Identity

# On one core, in float32 and in bfloat16: for a tile or crop, a patch of SAM's, and a prompt on such a patch.
_SECONDS = {False: (0.41, 1.9e-3, 9e-6), True: (0.115, 6.7e-4, 5e-6)}
_SECONDS_PER_PAIR = 3.6e-7  # of SAM's patches, whose attention is no quicker in bfloat16
_NOT_SKIPPED = 0.65  # of the prompts, in usual photos
_DINOV2_SECONDS = (4e-4, 2e-7)  # for a patch and for a pair of them, always in float32
_PATCH_PX, _DINOV2_PATCH_PX, _TILE_PATCHES, _SAM_PATCHES = 16, 14, 14, 64 * 64


def core_seconds(identity: Identity, views: Iterable[View]) -> float:
    """Of one core of this processor. A detector and the reading of files are not counted."""
    return sum(_photo_seconds(identity, view.camera.height, view.camera.width) for view in views)


def _photo_seconds(identity: Identity, height: int, width: int) -> float:
    per_pass, per_patch, per_prompted_patch = _SECONDS[multiplies_bfloat16()]
    if identity["name"] == "sam":
        return _SAM_PATCHES * (per_patch + _SAM_PATCHES * _SECONDS_PER_PAIR)
    if identity["name"] == "dinov2":
        patches = math.prod(fitted_size(height, width, round(int(identity["long_side"]) / _DINOV2_PATCH_PX)))
        return patches * (_DINOV2_SECONDS[0] + patches * _DINOV2_SECONDS[1])
    layouts = (
        tile_layout(height, width, tiles, _TILE_PATCHES, tiles <= int(identity.get("overlap", tiles)))
        for tiles in tilings(int(identity["tiles"]), int(identity.get("scales", 1)))
    )
    seconds = per_pass * (sum(len(places) for _, places in layouts) + int(identity.get("crops", 0)))
    if "mask_model" not in identity:
        return seconds
    rows, columns = fitted_size(height, width, round(int(identity["long_side"]) / _PATCH_PX))
    down, across = fitted_size(rows, columns, int(identity["mask_points"]))
    patches, prompts = rows * columns, down * across + int(identity.get("extra_points", 0))
    prompted = prompts * (_NOT_SKIPPED if "skip_prompts" in identity else 1)
    return seconds + patches * (per_patch + patches * _SECONDS_PER_PAIR + prompted * per_prompted_patch)
