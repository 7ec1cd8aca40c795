"""A crop of each of some objects, outlined and captioned."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from apps.asking.framing import Framing
from apps.asking.lettering import LINE_PX, lettering
from apps.asking.pictures import mask_overlay
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run
from semantics.blend import blend
from semantics.objects.catalog import SceneObject
from semantics.selection import INSIDE

TILE_PX = 176
COLUMNS = 8
TRIED_VIEWS = 8  # of those that frame an object best; something may stand in the way
UNHIDDEN = 0.7  # of its points lie on its mask, for a view to be taken at once
_TRIED_POINTS = 64


def contact_sheet(run: Run, captions: dict[SceneObject, str]) -> np.ndarray:
    """uint8 RGB"""
    columns, framing = max(1, min(COLUMNS, len(captions))), Framing([named.camera for named in run.cameras])
    sheet = np.full((max(1, -(-len(captions) // columns)), columns, TILE_PX + LINE_PX, TILE_PX + 2, 3), 255, np.uint8)
    for tile, (thing, caption) in zip(sheet.reshape(-1, *sheet.shape[2:]), captions.items(), strict=False):
        points = thing.points[:: len(thing.points) // _TRIED_POINTS + 1]
        if crops := framing.crops(points, TILE_PX, TRIED_VIEWS):
            tile[:TILE_PX, :TILE_PX] = _picture(run.model, thing.rows.float(), points, crops)
        line = lettering(caption)[:, : TILE_PX - 2]
        tile[TILE_PX:, 2 : 2 + line.shape[1]] = line[..., None]
    return sheet.swapaxes(1, 2).reshape(sheet.shape[0] * sheet.shape[2], -1, 3)


def _picture(model: GaussianModel, inside: Tensor, points: Tensor, crops: Sequence[Camera]) -> np.ndarray:
    tried = []
    for crop in crops:
        mask, (x, y, _) = (blend(model, inside, crop) > INSIDE).cpu(), crop.project(points)
        in_crop = crop.contains(x, y)
        tried.append((float(mask[y[in_crop].long(), x[in_crop].long()].sum()) / len(points), crop, mask))
        if tried[-1][0] > UNHIDDEN:
            break
    _, crop, mask = max(tried, key=lambda each: each[0])
    return mask_overlay(model.render(crop, with_features=False).rgb.cpu(), mask)
