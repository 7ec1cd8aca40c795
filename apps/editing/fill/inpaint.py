"""After a thing has left: each surface that it hid is continued, and freed of its shadow.

A fill only adds Gaussians, after those that are there, and adds none where a photo saw further.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from apps.editing.fill.bystanders import find_bystanders
from apps.editing.fill.chart import Chart, look_at
from apps.editing.fill.color_fit import fit_colors, relit
from apps.editing.fill.cover import cover
from apps.editing.fill.free_space import FreeSpace
from apps.editing.fill.ground import read_ground
from apps.editing.fill.occluder import Occluder
from apps.editing.planes import LAYER, ThickPlane
from apps.editing.survey import ThingSurvey
from gaussian_model.model import GaussianModel

PARALLEL = 0.95  # the cosine between two planes' normals
GAP = 0.1  # of the thing's diagonal: on a plane that is further off and has no hole, shade may be anything's
MOST_FREE = 0.75  # of a cover stands in free space; with more, the plane is no surface there


@dataclass(frozen=True)
class Inpainted:
    model: GaussianModel
    sources: Tensor  # int64 [N']: the row that each Gaussian was kept or copied from
    is_open: bool  # no surface could be continued


def inpaint(rest: GaussianModel, thing: GaussianModel, trained: GaussianModel, survey: ThingSurvey) -> Inpainted:
    """`rest` is the `trained` scene without `thing`."""
    sources, is_open, occluder = torch.arange(len(rest), device=rest.means.device), True, Occluder.of(thing)
    for plane in survey.planes:
        if any(_screens(other, plane, survey) for other in survey.planes):
            continue
        chart, space = Chart(plane, survey, sources[:0]), FreeSpace(trained, plane, survey)
        chart = replace(chart, bystanders=find_bystanders(chart, rest, occluder))
        views = look_at(chart, rest, thing, occluder)
        ground = read_ground(chart, views, space.holds(chart.points), rest, occluder) if views else None
        stands_on_it = plane.heights(survey.points).quantile(0.02) < LAYER * plane.thickness + GAP * survey.diagonal
        if ground is None or not (ground.hole.any() or (is_open and stands_on_it)):
            continue
        discs, model = 0, relit(rest, chart, ground)
        if ground.hole.any():
            if (covering := cover(chart, ground, model)) is None:
                continue
            new, its_sources, discs = covering
            kept = ~space.touches(new, model.means[its_sources], chart.points[ground.rim])
            if not kept.float().mean() >= 1 - MOST_FREE:
                continue
            model, sources = model.joined(new.select(kept)), torch.cat([sources, sources[its_sources[kept]]])
            discs = int(kept[len(kept) - discs :].sum())
        rest, is_open = fit_colors(model, chart, ground, views, discs), False
    return Inpainted(rest, sources, is_open)


def _screens(nearer: ThickPlane, plane: ThickPlane, survey: ThingSurvey) -> bool:
    """Whether it lies between the thing and the plane, as the top of a stand does between a pot and the table."""
    gap = plane.heights(survey.center) - nearer.heights(survey.center)
    return bool(nearer.normal @ plane.normal > PARALLEL and gap > nearer.thickness + plane.thickness)
