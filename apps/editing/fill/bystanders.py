"""The objects on, in or under a surface that are not that surface. A fill neither copies, covers nor recolours them."""

import torch
from torch import Tensor

from apps.editing.fill.chart import SIDE, Chart
from apps.editing.fill.occluder import Occluder
from apps.editing.maps import distances_to
from apps.editing.other_objects import separate_from
from apps.editing.planes import LAYER
from gaussian_model.model import GaussianModel
from semantics.objects.catalog import LEAST_LEFT

LOWEST = 0.1  # of the thing, at least, is its foot
NEARNESS = 12.0  # texels from the foot, over which a Gaussian's vote for the surface's object falls to a third
LEAST_SUPPORT = 0.3  # of an object, for it to be more than a patch of the surface
SMALL = 0.15  # of the surface's object


def find_bystanders(chart: Chart, rest: GaussianModel, occluder: Occluder) -> Tensor:
    """int64: their rows. The surface is the object that most surrounds the thing's foot."""
    if (table := rest.objects) is None:
        return rest.means.new_zeros(0, dtype=torch.int64)
    heights, foot = chart.plane.heights(occluder.means), torch.zeros(SIDE, SIDE, dtype=torch.bool)
    top = max(LAYER * chart.plane.thickness, float(heights.kthvalue(int(LOWEST * len(heights)) + 1).values))
    foot[chart.texels(occluder.means[heights <= top])] = True
    distances = distances_to(foot).to(rest.means)[chart.texels(rest.means)]
    votes = table.sum_by_object(table.weights * chart.layer(rest.means) * (-distances / NEARNESS).exp())
    surface = table.members[(votes * table.support).argmax()][table.superpoints]
    sizes, is_raised = table.sum_by_object(table.weights), chart.plane.heights(rest.means) > chart.plane.thickness
    is_sound = (sizes >= LEAST_LEFT * table.whole_weights) & (table.support >= LEAST_SUPPORT)
    apart = table.members[is_sound & separate_from(table, surface)].any(dim=0)[table.superpoints]
    # A table's masks often take in the small things on it.
    is_small = sizes < SMALL * table.weights[surface].sum()
    stands = table.sum_by_object(table.weights * is_raised) > sizes / 2
    upon = table.members[is_sound & is_small & stands].any(dim=0)[table.superpoints]
    others = ((apart | is_raised) & ~surface) | upon
    return (others & (table.weights > 0)).nonzero()[:, 0]
