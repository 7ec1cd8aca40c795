"""A square of a plane, and what the cameras saw of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.editing.crops import cropped, pixel_rays
from apps.editing.fill.occluder import Occluder
from apps.editing.maps import blurred, resized
from apps.editing.planes import FOG, LAYER, ThickPlane
from apps.editing.survey import ThingSurvey
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from semantics.image_lookup import look_up, sample
from utils.axes_about import axes_about

SIDE = 256  # texels
REACH = 1.1  # of the thing's diagonal, to each side
COARSE = 2  # texels to the side of a shadow's
_WIDENING = 0.3  # squared pixels
_VIEW_PX = 320
_LEAST_STEEPNESS = 0.15  # the sine of a ray's angle to the plane


@dataclass(frozen=True)
class Chart:
    """Its maps are [SIDE, SIDE] on the CPU, with x along the first of its axes."""

    plane: ThickPlane
    survey: ThingSurvey
    bystanders: Tensor  # int64, on the model's device: the rows of other objects than the surface

    @cached_property
    def axes(self) -> Tensor:
        return axes_about(self.plane.normal)

    @cached_property
    def center(self) -> Tensor:
        return self.survey.center - self.plane.heights(self.survey.center) * self.plane.normal

    @property
    def texel(self) -> float:
        return 2 * REACH * self.survey.diagonal / SIDE

    @cached_property
    def points(self) -> Tensor:
        """[SIDE, SIDE, 3]"""
        steps = (torch.arange(SIDE) + 0.5 - SIDE / 2) * self.texel
        return self.center + steps[:, None] * self.axes[0] + steps[:, None, None] * self.axes[1]

    def places(self, points: Tensor) -> Tensor:
        """[..., 2] from -1 to 1 across the chart, of points [..., 3] on any device."""
        return (points - self.center.to(points)) @ self.axes[:2].T.to(points) / (self.texel * SIDE / 2)

    def texels(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and the columns of points [..., 3]; the nearest ones for points beyond the chart."""
        x, y = ((self.places(points).nan_to_num(2) + 1) * SIDE / 2).clamp(0, SIDE - 1).long().unbind(dim=-1)
        return y, x

    def holds(self, points: Tensor) -> Tensor:
        return (self.places(points).abs() < 1).all(dim=-1)

    def for_crops(self, model: GaussianModel) -> GaussianModel:
        """Bare, and as bright in a small picture as at the photos' size, though splats are widened by the pixel."""
        if model.antialiased:
            return model.bare()
        log_scales = ((2 * model.log_scales).exp() + _WIDENING * self.survey.pixel**2).log() / 2
        return replace(model.bare(), log_scales=log_scales, antialiased=True)

    def paints(self, means: Tensor) -> Tensor:
        """bool [N]: the Gaussians that make the surface, with the fog behind it."""
        heights = self.plane.heights(means)
        is_near = (heights > -FOG * self.survey.diagonal) & (heights < LAYER * self.plane.thickness)
        return is_near.index_fill(0, self.bystanders, False)

    def layer(self, means: Tensor) -> Tensor:
        """bool [N]: the Gaussians that make the surface on this chart, without the fog."""
        is_near = self.plane.heights(means).abs() < LAYER * self.plane.thickness
        return (is_near & self.holds(means)).index_fill(0, self.bystanders, False)

    def in_view(self, image: Tensor, camera: Camera) -> Tensor:
        """A map [C, SIDE, SIDE] as the camera would see it, over zeros."""
        eye, rays = camera.center.float(), pixel_rays(camera)
        depths = -self.plane.heights(eye) / (rays @ self.plane.normal)
        return sample(image, self.places(eye + rays * depths[..., None]).masked_fill(depths[..., None] <= 0, 2))

    def shadows(self, occluder: Occluder, lamps: Tensor) -> Tensor:
        """[K, SIDE / COARSE, SIDE / COARSE] in 0..1: how much of the light of each lamp, [K, 3], the thing blocks."""
        side, lamps, counts = SIDE // COARSE, lamps.to(occluder.samples), []
        places, heights = self.places(occluder.samples), self.plane.heights(occluder.samples).clamp_min(0)
        for some in lamps.split(16):
            above = self.plane.heights(some)[:, None]
            stretches = (heights / (above - heights).clamp_min(1e-9))[..., None]
            cells = ((places + stretches * (places - self.places(some)[:, None]) + 1) * side / 2).clamp(-1, side) + 1
            x, y = cells.long().unbind(dim=-1)
            numbers = (torch.arange(len(some), device=x.device)[:, None] * (side + 2) + y) * (side + 2) + x
            counts.append(numbers.flatten().bincount(minlength=len(some) * (side + 2) ** 2))
        sines = F.normalize(lamps - self.center.to(lamps), dim=1) @ self.plane.normal.to(lamps)
        depths = torch.cat(counts).view(-1, side + 2, side + 2)[:, 1:-1, 1:-1] / sines.clamp_min(0.05)[:, None, None]
        return blurred((1 - (-depths * occluder.area / (COARSE * self.texel) ** 2).exp()).cpu(), 0.6)


@dataclass(frozen=True)
class ChartView:
    """One camera's view of the scene without the thing."""

    camera: Camera
    picture: Tensor  # [3, H, W]
    is_open: Tensor  # bool [H, W]: nothing else stands before the plane
    colors: Tensor  # [3, SIDE, SIDE]: the picture, on the chart
    open: Tensor  # bool map: in the picture, with nothing else before it
    hidden: Tensor  # map in 0..1: by the thing
    mirrored: Tensor  # map in 0..1: where a shiny plane would reflect the thing
    solid: Tensor  # map in 0..1: how much of the colour is the surface's, and not from far behind it
    occupied: Tensor  # map in 0..1: how much of it is a bystander's that lies in the plane
    steepness: Tensor  # map

    @property
    def clear(self) -> Tensor:
        return self.open & (self.hidden < 0.1)


def look_at(chart: Chart, rest: GaussianModel, thing: GaussianModel, occluder: Occluder) -> list[ChartView]:
    """From each of the survey's cameras that is on the plane's seen side."""
    plane, views = chart.plane, []
    paints, heights = chart.paints(rest.means), plane.heights(rest.means)
    kinds = torch.stack([paints, ~paints & (heights > 0), ~paints & (heights.abs() < LAYER * plane.thickness)], dim=1)
    marked = replace(chart.for_crops(rest), features=kinds.float())
    for whole in chart.survey.cameras:
        eye = whole.center.float()
        if (height := plane.heights(eye)) <= LAYER * plane.thickness:
            continue
        camera = cropped(whole, chart.points[[0, 0, -1, -1], [0, -1, 0, -1]], _VIEW_PX)
        view, hiding = marked.render(camera), thing.render(camera, with_features=False).alpha
        assert view.features is not None
        solid, before, occupied = view.features
        image = torch.stack([*view.rgb.clamp(0, 1), solid, 1 - before, hiding, occupied]).cpu()
        charted = look_up(image, camera, chart.points)[0]
        steepness = F.normalize(eye - chart.points, dim=-1) @ plane.normal
        is_open = (charted[4] > 0.75) & (steepness > _LEAST_STEEPNESS)
        opposite = 2 * (chart.center + height * plane.normal) - eye  # a reflection lies where that lamp's shadow would
        mirrored = resized(chart.shadows(occluder, opposite[None]), SIDE)[0]
        maps = charted[:3], is_open, charted[5], mirrored, charted[3], charted[6], steepness
        views.append(ChartView(camera, image[:3], image[4] > 0.75, *maps))
    return views
