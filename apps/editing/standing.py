"""Where an inserted thing stands."""

import re

import torch
from torch import Tensor

from apps.asking.views import index_of
from apps.editing.motion import Motion, Vector
from apps.editing.neighbourhood import thinned
from apps.rendering.surfaces import render_surface
from runs.run import Run
from semantics.grammar import Pixel, parse, read_vector
from semantics.objects.boxes import surface_points
from semantics.select import select
from semantics.selection import Selection
from semantics.up_direction import up_of
from utils.nearest_neighbours import neighbours
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

Destination = Vector | Tensor  # a point of the capture's frame, or the Gaussians to stand on, bool [N]
LAYER = 0.02  # a level surface's thickness, as a fraction of its thing's diagonal
LEAST_AREA = 0.7  # of the thing's largest level surface
_POINT = re.compile(r"[\[(]|[-+\N{MINUS SIGN}\d.e]+(?:[\s,]+[-+\N{MINUS SIGN}\d.e]+)+$")  # with brackets or without
_CROWD = 4  # Gaussians that make an obstacle; fewer are floaters
_OFF_CENTRE = 0.1  # of clearance that a step from the surface's middle must gain


def read_place(run: Run, words: str, threshold: float) -> Destination:
    """[X,Y,Z], the surface under a click, or what any other selection holds."""
    if _POINT.match(words):
        return Motion(read_vector(words)).translation
    question, index = parse(words), index_of(run)
    if isinstance(question, Pixel) and not question.is_pick:
        camera, x, y = index.camera_named(str(question.view)), question.x, question.y
        if not (camera.contains(x, y) and (depth := float(render_surface(run.model, camera)[1][y, x]))):
            raise UserError(f"the place is '{words}', where that view shows no surface. Click inside it, on a thing.")
        point = camera.unproject(*torch.tensor([x + 0.5, y + 0.5, depth], dtype=torch.float64)).tolist()
        return point[0], point[1], point[2]
    return first_of(select(index, question, threshold), words)


def first_of(selection: Selection, words: str) -> Tensor:
    """bool [N]: its best instance, or all of it."""
    if not selection.matched:
        raise UserError(f"nothing matched '{words}', so there is nothing to stand on. Try other words, or [X,Y,Z].")
    return selection.instances[0].rows if selection.instances else selection.rows


def standing_point(run: Run, place: Destination, size: Tensor) -> Tensor:
    """Float64 [3] on the CPU, for a thing of that length, width and height.

    On Gaussians it is in their highest large level surface, as near to its middle as leaves the thing room.
    """
    if not isinstance(place, Tensor):
        return torch.tensor(place, dtype=torch.float64)
    model, rotation = run.model, torch.from_numpy(upright_rotation(up_of(run).tolist(), "z")[:3, :3])
    means, opacities = model.means.nan_to_num(0, 0, 0), model.opacity_logits.sigmoid().nan_to_num(0)
    weights = opacities if model.objects is None else model.objects.weights
    points = thinned(surface_points(means[place], weights[place]), 2000) @ rotation.T
    layer, heights = LAYER * float((points.amax(dim=0) - points.amin(dim=0)).norm()), points[:, 2]
    is_level = (heights[:, None] - heights).abs() <= layer
    counts = is_level.sum(dim=1)
    is_high = heights >= heights[counts >= LEAST_AREA * counts.max()].max() - 2 * layer
    surface = points[is_level[(counts * is_high).argmax()]]
    height, radius = surface[:, 2].median(), float(size[:2].max()) / 2

    solid = means[opacities > 0.5].cpu().double() @ rotation.T
    above, tall = solid[:, 2] - height, float(size[2])
    obstacles = solid[(above > max(layer, tall / 4)) & (above < layer + tall)]
    clearances = neighbours(obstacles[:, :2], surface[:, :2], [_CROWD], radius)[0][:, 0].clamp(max=radius)
    x, y, _ = surface[(clearances - _OFF_CENTRE * (surface - surface.mean(dim=0)).norm(dim=1)).argmax()]
    return torch.stack([x, y, height]) @ rotation + rotation.new_tensor(model.origin)
