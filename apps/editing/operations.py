"""The edits, each from a run and bool rows [N], not all false, to a new run. Nothing is printed or changed in place.

With `clean`, an edit follows the selected thing's outline, and the Gaussians in `fixed` stay selected or not, as
they are.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from apps.editing.assets import ASSET_KEY, stood_upright, with_up_along_minus_y
from apps.editing.cut import Cut, Part
from apps.editing.motion import Motion, box_of
from apps.editing.paint import Color, recolored
from apps.editing.regroup import with_copied_objects
from apps.editing.straddlers import shorten_to_box
from apps.rendering.settings import check_up
from apps.rendering.surfaces import training_cameras
from gaussian_model.model import INVENTED, GaussianModel
from gaussian_model.transform import moved
from runs.model_stamp import SAME_ROWS_KEY, digest_of
from runs.run import Run
from semantics.floaters import find_floaters
from semantics.objects.boxes import Box, rows_inside
from semantics.up_direction import up_of
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

CROP_MARGIN = 0.06  # of a thing's diagonal, on each side


@dataclass(frozen=True)
class Edited:
    run: Run
    count: int  # of the Gaussians that it acted on
    rows: Tensor  # bool [N'] in the new model: the thing as it is now, or its copy. None of them after `delete`
    sources: Tensor  # int64 [N']: the row of the old model that each was kept or copied from; -1 if inserted
    notes: tuple[str, ...] = ()  # sentences for the user


def delete(run: Run, rows: Tensor, *, fill: bool = True, clean: bool = True, fixed: Tensor | None = None) -> Edited:
    cut = Cut(run, rows, fixed, clean=clean, fill=fill)
    rest = cut.rest()
    return _edited(run, rest, int(cut.rows.sum()), torch.zeros_like(rest.sources, dtype=torch.bool))


def extract(
    run: Run, rows: Tensor, *, centered: bool = False, clean: bool = True, fixed: Tensor | None = None
) -> Edited:
    """With `centered`, its centre is the origin and -y is up, and the cameras go with it."""
    thing, up = Cut(run, rows, fixed, clean=clean).thing(), up_of(run)
    edited = _edited(run, thing, len(thing.model), torch.ones_like(thing.sources, dtype=torch.bool))
    asset = replace(edited.run, config=edited.run.config | {ASSET_KEY: True})
    if centered and edited.count:
        asset = stood_upright(asset, box_of(thing.model, edited.rows, up))
    return replace(edited, run=asset)


def recolor(run: Run, rows: Tensor, color: Color, *, clean: bool = True, fixed: Tensor | None = None) -> Edited:
    """Every Gaussian keeps its row and its place, so selections still hold."""
    cut = Cut(run, rows, fixed, clean=clean)
    whole = Part(recolored(cut.trimmed(), cut.rows, color), torch.arange(len(rows), device=rows.device))
    edited = _edited(run, whole, int(cut.rows.sum()), cut.rows)
    earlier = [*run.config.get(SAME_ROWS_KEY, []), digest_of(run.model)]
    return replace(edited, run=replace(edited.run, config=edited.run.config | {SAME_ROWS_KEY: earlier}))


def move(
    run: Run, rows: Tensor, motion: Motion, *, fill: bool = True, clean: bool = True, fixed: Tensor | None = None
) -> Edited:
    """It also rotates and scales. The Gaussians keep their order, so a bare mask of the same length is still right."""
    cut = Cut(run, rows, fixed, clean=clean, fill=fill)
    edited = _placed(run, cut.rest(), cut.thing(), motion.matrix(box_of(run.model, rows, up_of(run))))
    sources, order = edited.sources.sort(stable=True)
    ordered = replace(edited.run, model=edited.run.model.select(order))
    return replace(edited, run=ordered, rows=edited.rows[order], sources=sources)


def duplicate(run: Run, rows: Tensor, motion: Motion, *, clean: bool = True, fixed: Tensor | None = None) -> Edited:
    """The copy comes after the Gaussians that were there, which keep their rows."""
    cut = Cut(run, rows, fixed, clean=clean)
    thing = cut.thing()
    whole = Part(cut.regrouped(run.model), torch.arange(len(rows), device=rows.device))
    edited = _placed(run, whole, thing, motion.matrix(box_of(run.model, rows, up_of(run))))
    return replace(edited, run=replace(edited.run, model=with_copied_objects(edited.run.model, edited.rows)))


def crop(run: Run, rows: Tensor, *, box: Box | None = None, clean: bool = True, fixed: Tensor | None = None) -> Edited:
    """Keeps all that lies in `box`, by default the upright one about the selection with a margin."""
    if box is None:
        box = box_of(run.model, Cut(run, rows, fixed, clean=clean).rows, up_of(run))
        box = replace(box, size=box.size + 2 * CROP_MARGIN * box.size.norm())
    sources = rows_inside(run.model, box).nonzero()[:, 0]
    box = replace(box, center=box.center - box.center.new_tensor(run.model.origin))
    model = run.model.select(sources)
    return _edited(run, Part(shorten_to_box(model, box) if clean else model, sources), len(model), rows[sources])


def without_floaters(run: Run) -> Edited:
    is_floater = find_floaters(run.model, training_cameras(run, len(run.cameras), "edit=clean"))
    sources = (~is_floater).nonzero()[:, 0]
    return _edited(run, Part(run.model.select(sources), sources), int(is_floater.sum()), is_floater[sources])


def upright(run: Run, up: list[float] | None = None) -> Edited:
    """Rotated about the model's origin, which becomes zero, until -y is up. The cameras go with it."""
    check_up(up)
    if up is None and not run.cameras and run.model.objects is None:
        raise UserError(f"'{run.folder}' has no cameras to tell which way is up. Give it, as in up=[0,0,1].")
    matrix = torch.from_numpy(upright_rotation(up or up_of(run).tolist(), "-y"))
    matrix[:3, 3] = -matrix[:3, :3] @ matrix.new_tensor(run.model.origin)
    rotated, sources = with_up_along_minus_y(run, matrix), torch.arange(len(run.model), device=run.model.means.device)
    return _edited(rotated, Part(rotated.model, sources), len(sources), sources >= 0)


def with_model(run: Run, model: GaussianModel) -> Run:
    """Earlier selections do not hold for it."""
    return replace(run, model=model, config={key: value for key, value in run.config.items() if key != SAME_ROWS_KEY})


def _placed(run: Run, rest: Part, thing: Part, similarity: Tensor) -> Edited:
    own = thing.model
    if INVENTED in rest.model.columns:
        own = replace(own, columns=own.columns | {INVENTED: own.invented})
    sources = torch.cat([rest.sources, thing.sources])
    rows = torch.arange(len(sources), device=sources.device) >= len(rest.sources)
    model = moved(rest.model.joined(own), rows, similarity)
    return _edited(run, Part(model, sources, rest.notes), len(own), rows)


def _edited(run: Run, result: Part, count: int, rows: Tensor) -> Edited:
    return Edited(with_model(run, result.model), count, rows, result.sources, result.notes)
