"""The flat surfaces that a thing stands on, leans on or hides, by RANSAC (Fischler and Bolles, 1981)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semantics.kmeans import draw
from utils.nearest_neighbours import neighbours

MOST_PLANES = 3
# Lengths are fractions of the thing's diagonal.
THICKNESSES = (0.008, 0.012, 0.018, 0.027, 0.04, 0.06, 0.09)  # of a surface, on each side of its plane
FOG = 0.35  # what lies no further behind a plane helps to paint it
NEARNESS = 0.12  # over which a Gaussian's vote weight falls to a third
LAYER = 2.5  # of a plane's thicknesses: what lies further before it is something else
CRISP = 0.03  # a thicker surface may be mere clutter
LEAST_VOTES = (0.05, 0.45)  # of all Gaussians', for a crisp plane and for a thicker one
LEAST_CONTRAST = 3.0  # between a surface and the air before it
FEWEST = 40  # Gaussians in a plane
_TRIALS = 800
_MOST_POINTS = 5000


@dataclass(frozen=True)
class ThickPlane:
    normal: Tensor  # [3] on the CPU, towards the side that it was seen from
    point: Tensor  # [3], near the thing
    thickness: float  # on each side

    def heights(self, points: Tensor) -> Tensor:
        return (points - self.point.to(points)) @ self.normal.to(points)


def find_planes(others: Tensor, shown: Tensor, thing: Tensor, diagonal: float, eyes: Tensor) -> list[ThickPlane]:
    """Among the centres [n, 3] of the Gaussians about a thing, by how much each shows [n]. The best supported first.

    `thing` [M, 3] samples its surface, and `eyes` [V, 3] are the cameras. Rendered depth would not do: training paints
    a surface as a thin layer of detail over a deep fog, and only the layer's centres say where it is.
    """
    generator, thinnest = torch.Generator().manual_seed(0), THICKNESSES[2] * diagonal
    drawn = draw(shown.sqrt(), 20 * _MOST_POINTS, generator)
    gaps = neighbours(thing[::4], others[drawn], 1)[0][:, 0]
    votes = shown[drawn] ** 0.25 * (-gaps / (NEARNESS * diagonal)).exp()
    kept = draw(votes.sqrt(), _MOST_POINTS, generator)
    points, votes = others[drawn][kept], votes[kept] ** (0.5 if len(drawn) > 2 * _MOST_POINTS else 1)
    votes = votes / votes.sum()
    planes: list[ThickPlane] = []
    for _ in range(MOST_PLANES + 2):
        if len(points) < FEWEST or votes.sum() < LEAST_VOTES[0] or len(planes) == MOST_PLANES:
            break
        plane = _refined(_best_trial(points, votes, thinnest, generator), points, votes, eyes, diagonal)
        heights = plane.heights(points)
        on, before = _on_and_before(heights, votes, torch.tensor([plane.thickness]))
        least = LEAST_VOTES[plane.thickness > CRISP * diagonal]
        is_clear = (
            on >= max(least, LEAST_CONTRAST * float(before)) and (heights.abs() < plane.thickness).sum() >= FEWEST
        )
        if is_clear and plane.heights(thing).quantile(0.15) > -plane.thickness:  # or it would pass through the thing
            planes.append(plane)
        is_fog = (heights < 0) & (heights > -FOG * diagonal) & bool(planes and planes[-1] is plane)
        is_left = (heights.abs() > 2 * plane.thickness) & ~is_fog
        points, votes = points[is_left], votes[is_left]
    return planes


def _best_trial(points: Tensor, votes: Tensor, thickness: float, generator: torch.Generator) -> ThickPlane:
    corners = points[torch.multinomial(votes, 3 * _TRIALS, replacement=True, generator=generator)].view(3, -1, 3)
    normals = F.normalize(torch.linalg.cross(corners[1] - corners[0], corners[2] - corners[0]), dim=1)
    heights = points @ normals.T - (normals * corners[0]).sum(dim=1)
    best = (votes @ (1 - (heights / thickness).square()).clamp_min(0) * normals.any(dim=1)).argmax()
    return ThickPlane(normals[best], corners[0, best], thickness)


def _refined(plane: ThickPlane, points: Tensor, votes: Tensor, eyes: Tensor, diagonal: float) -> ThickPlane:
    """Its thickness is the one at which it stands out most from what lies just before it. Fog lies behind it."""
    choices = diagonal * torch.tensor(THICKNESSES)
    for _ in range(5):
        weights = votes * (1 - (plane.heights(points) / plane.thickness).square()).clamp_min(0) + 1e-12
        point = weights @ points / weights.sum()
        offsets = (points - point).double()
        normal = torch.linalg.eigh(offsets.T @ (offsets * weights[:, None])).eigenvectors[:, 0].float()
        normal = normal if ((eyes - point) @ normal).median() > 0 else -normal
        on, before = _on_and_before((points - point) @ normal, votes, choices)
        plane = ThickPlane(normal, point, float(choices[((on - before) / choices.sqrt()).argmax()]))
    return plane


def _on_and_before(heights: Tensor, votes: Tensor, thicknesses: Tensor) -> tuple[Tensor, Tensor]:
    """For each thickness, the votes of the layer about the plane, and those of the next layer before it."""
    layers = heights[:, None] / thicknesses
    return votes @ (layers.abs() < 1).float(), votes @ ((layers - 2).abs() <= 1).float()
