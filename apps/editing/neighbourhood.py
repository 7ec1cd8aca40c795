"""The Gaussians of a thing and its surroundings, on the CPU, where the outline is worked out."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from apps.editing.planes import ThickPlane
from apps.editing.survey import ThingSurvey
from gaussian_model.model import SH_DC, GaussianModel
from rasterizer.geometry import rotation_matrices
from utils.nearest_neighbours import neighbours

_CROWD = 16  # Gaussians, the distance to the last of which is the spacing
_MOST_SAMPLES = 25_000


@dataclass(frozen=True)
class Neighbourhood:
    """A row for each of `survey.near`."""

    survey: ThingSurvey
    means: Tensor  # [n, 3]
    quats: Tensor  # [n, 4]
    scales: Tensor  # [n, 3]
    colors: Tensor  # [n, 3]: square roots, so that dark ones differ too
    selected: Tensor  # bool [n]

    @staticmethod
    def of(model: GaussianModel, rows: Tensor, survey: ThingSurvey) -> "Neighbourhood":
        colors = (0.5 + SH_DC * model.sh[survey.near, 0]).clamp(0, 1).sqrt()
        columns = model.means[survey.near], model.quats[survey.near], model.log_scales[survey.near].clamp(-30, 30).exp()
        means, quats, scales, colors = (column.nan_to_num(1e-6, 1, 1).cpu() for column in (*columns, colors))
        quats[quats.norm(dim=1) == 0] = 1
        return Neighbourhood(survey, means, quats, scales, colors, rows[survey.near].cpu())

    @cached_property
    def gaps(self) -> Tensor:
        """[n]: the radius about each that holds a crowd of selected ones. Infinite where it is far from them."""
        sample = thinned(self.means[self.selected], _MOST_SAMPLES)
        return neighbours(sample, self.means, [_CROWD], self.survey.diagonal / 3)[0][:, 0]

    @cached_property
    def spacing(self) -> float:
        """The usual gap within the selection: the unit in which its outline is judged."""
        return min(max(float(self.gaps[self.selected].median()), 1e-4 * self.survey.diagonal), self.survey.diagonal)

    @cached_property
    def widths(self) -> Tensor:
        """[n]: the middle one of each Gaussian's standard deviations."""
        return self.scales.median(dim=1).values

    @cached_property
    def supports(self) -> list[ThickPlane]:
        """The planes that the thing stands out from. A rug or a poster lies in its plane, and has none."""
        points = self.survey.points
        return [plane for plane in self.survey.planes if plane.heights(points).quantile(0.25) > 1.5 * plane.thickness]

    def clearance(self, points: Tensor) -> Tensor:
        """[...]: how far points [..., 3] are before all supports, in their thicknesses."""
        heights = [plane.heights(points) / plane.thickness for plane in self.supports]
        return torch.stack([*heights, torch.full(points.shape[:-1], torch.inf)]).amin(dim=0)

    def axes(self, rows: Tensor) -> Tensor:
        """[m, 3, 3]: the columns are the Gaussians' axes, each one standard deviation long."""
        return rotation_matrices(self.quats[rows]) * self.scales[rows, None]


def thinned(values: Tensor, most: int) -> Tensor:
    return values[:: len(values) // most + 1]
