"""The edits, each from a run and bool rows [N] to a new run. Nothing is printed, written or changed in place."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from editing import edits
from editing.motion import Motion, box_of, up_of
from gaussian_model.model import GaussianModel
from gaussian_model.transform import moved
from runs.run import Run
from utils.user_error import UserError

Color = tuple[float, float, float]  # red, green and blue in 0..1


@dataclass(frozen=True)
class Edited:
    run: Run  # whose config lists the edit, by its `text`
    count: int  # of the Gaussians that it acted on
    rows: Tensor  # bool [N'] in the new model: the thing as it is now, or its copy. None of them after `delete`
    sources: Tensor  # int64 [N']: the row of the old model that each was kept, split or copied from
    notes: tuple[str, ...] = ()  # sentences for the user


def delete(run: Run, rows: Tensor, *, fill: bool = True, text: str = "delete a selection") -> Edited:
    sources = (~_checked(rows, text)).nonzero()[:, 0]
    return _edited(run, text, run.model.select(sources), int(rows.sum()), rows[sources], sources)


def extract(run: Run, rows: Tensor, *, centered: bool = False, text: str = "extract a selection") -> Edited:
    """With `centered`, it stands on the origin with +z up."""
    numbered = replace(run.model, features=torch.arange(len(rows), device=rows.device))
    sources = edits.extract(numbered, _checked(rows, text)).features
    assert sources is not None
    return _edited(run, text, run.model.select(sources), len(sources), rows[sources], sources)


def recolor(run: Run, rows: Tensor, color: Color, *, text: str = "recolor a selection") -> Edited:
    model = edits.recolor(run.model, _checked(rows, text), color)
    return _edited(run, text, model, int(rows.sum()), rows, torch.arange(len(rows), device=rows.device))


def move(run: Run, rows: Tensor, motion: Motion, *, fill: bool = True, text: str = "move a selection") -> Edited:
    """It also turns and scales."""
    model = moved(run.model, rows, motion.matrix(box_of(run.model, _checked(rows, text), up_of(run))))
    return _edited(run, text, model, int(rows.sum()), rows, torch.arange(len(rows), device=rows.device))


def duplicate(run: Run, rows: Tensor, motion: Motion, *, text: str = "duplicate a selection") -> Edited:
    sources = torch.cat([torch.arange(len(rows), device=rows.device), _checked(rows, text).nonzero()[:, 0]])
    is_copy = torch.arange(len(sources), device=rows.device) >= len(rows)
    model = moved(run.model.select(sources), is_copy, motion.matrix(box_of(run.model, rows, up_of(run))))
    return _edited(run, text, model, int(rows.sum()), is_copy, sources)


def crop(run: Run, rows: Tensor, *, text: str = "crop to a selection") -> Edited:
    """Keeps all that lies in the upright box about the selection."""
    box = box_of(run.model, _checked(rows, text), up_of(run))
    center = (box.center - torch.tensor(run.model.origin, dtype=torch.float64)).to(run.model.means)
    places = (run.model.means - center) @ box.rotation.to(center)
    sources = (places.abs() <= 0.6 * box.size.to(center)).all(dim=1).nonzero()[:, 0]
    return _edited(run, text, run.model.select(sources), len(sources), rows[sources], sources)


def _checked(rows: Tensor, text: str) -> Tensor:
    if not rows.any():
        raise UserError(f"nothing matched in the edit '{text}'. Try other words, or a click: VIEW@X,Y.")
    return rows


def _edited(run: Run, text: str, model: GaussianModel, count: int, rows: Tensor, sources: Tensor) -> Edited:
    if len(model) == 0:
        raise UserError(f"the edit '{text}' leaves no Gaussian. Select less, with a higher threshold.")
    config = run.config | {"edits": [*run.config.get("edits", []), text]}
    return Edited(replace(run, model=model, config=config), count, rows, sources)
