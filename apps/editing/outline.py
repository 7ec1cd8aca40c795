"""From a selection to the outline that every edit cuts along."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from apps.editing.backdrop import find_backdrop, find_halo
from apps.editing.loose_ends import find_loose_ends
from apps.editing.neighbourhood import Neighbourhood, thinned
from apps.editing.other_objects import of_other_objects
from apps.editing.straddlers import shorten_inward, shorten_outward
from apps.editing.survey import ThingSurvey, separate_things, survey
from gaussian_model.model import GaussianModel
from rasterizer import Camera
from utils.nearest_neighbours import neighbours

FEWEST = 200  # Gaussians; fewer say too little about their thing's shape, and are taken as they are
_LEAST_TOGETHER = 0.5  # of the selected Gaussians' neighbours are selected too, if they make a thing at all


@dataclass(frozen=True)
class OutlinedThing:
    near: Neighbourhood
    rows: Tensor  # bool [n], for `near`
    is_open: bool = False


@dataclass(frozen=True)
class Outline:
    rows: Tensor  # bool [N]: the things' Gaussians
    floaters: Tensor  # bool [N]: they vanish when the things leave
    things: list[OutlinedThing]  # none if the selection is scattered
    upon: list[tuple[int, int | None]]  # what only they hold up: each one's count of Gaussians, and its object

    def trimmed(self, model: GaussianModel) -> GaussianModel:
        """With none of the things' Gaussians reaching out of them."""
        for thing in self.things:
            model = (
                shorten_outward(model, thing.near, thing.rows, thing.is_open) if thing.rows.sum() >= FEWEST else model
            )
        return model

    def cleared(self, model: GaussianModel) -> GaussianModel:
        """With none of the others reaching into them."""
        for thing in self.things:
            model = shorten_inward(model, thing.near, thing.rows) if thing.rows.sum() >= FEWEST else model
        return model


def find_outline(
    model: GaussianModel, rows: Tensor, fixed: Tensor, cameras: Sequence[Camera], up: Tensor, *, clean: bool
) -> Outline:
    """In the model's own frame. Those in `fixed` keep their side. Unless `clean`, the things are only surveyed."""
    taken, floaters, things, upon = rows.clone(), torch.zeros_like(rows), [], []
    for own in separate_things(model, rows) if _is_together(model, rows) else []:
        seen = survey(model, own, rows, cameras, up)
        thing, its_floaters, held = _outlined(model, own, rows, fixed, seen, clean)
        taken[seen.near] = (taken & ~own)[seen.near] | thing.rows.to(rows.device)
        floaters[seen.near] |= its_floaters.to(rows.device)
        things.append(thing)
        upon += held
    return Outline(taken, floaters & ~taken, things, upon)


def _outlined(
    model: GaussianModel, rows: Tensor, selected: Tensor, fixed: Tensor, seen: ThingSurvey, clean: bool
) -> tuple[OutlinedThing, Tensor, list[tuple[int, int | None]]]:
    near = Neighbourhood.of(model, rows, seen)
    if not clean or near.selected.sum() < FEWEST:
        return OutlinedThing(near, near.selected), torch.zeros_like(near.selected), []
    backdrop, hazy, is_open = find_backdrop(model, near)
    held = near.selected & fixed[seen.near].cpu()
    own = (near.selected & ~backdrop & ~hazy) | held
    ends = find_loose_ends(model, near, own, ~(selected | fixed)[seen.near].cpu())
    parts, floaters = ends.parts, ends.floaters
    if model.objects is not None:
        objects = model.objects.select(seen.near)
        theirs = of_other_objects(objects, near.means, near.selected, (parts | floaters) & ~near.selected)
        parts, floaters = parts & ~theirs, floaters & ~theirs
    own |= parts
    halo = find_halo(near, own) & ~held if is_open else torch.zeros_like(own)
    return OutlinedThing(near, own & ~halo, is_open), ((hazy | floaters) & ~own) | halo, ends.upon


def _is_together(model: GaussianModel, rows: Tensor) -> bool:
    """A mask such as "all that is nearly transparent" is not, and has no outline."""
    finite = thinned(model.means.isfinite().all(dim=1).nonzero()[:, 0], 400_000)
    means, selected = model.means[finite].cpu(), rows[finite].cpu()
    if selected.sum() < 8:
        return False
    nearest = neighbours(means, thinned(means[selected], 2000), 4)[1][:, 1:]
    chance = float(selected.float().mean())
    return float(selected[nearest].float().mean()) > chance + _LEAST_TOGETHER * (1 - chance) - 1e-6
