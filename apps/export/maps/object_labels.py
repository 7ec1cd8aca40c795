"""Which objects a map is of, and which one each of its vertices lies on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from runs.run import Run
from semantics.grammar import parse
from semantics.index import SceneIndex
from semantics.objects.catalog import SceneObject
from semantics.select import select
from semantics.selection import Selection
from utils.nearest_neighbours import neighbours
from utils.user_error import UserError

_VOTERS = 8
_VERTICES_PER_PASS = 2**17


@dataclass(frozen=True)
class Subject:
    rows: Tensor | None  # bool [N]: the Gaussians to map; None for all
    ids: Tensor | None  # int32 [N]: each Gaussian's thing, structure or chosen object, or -1; None without objects
    names: dict[int, str | None]  # by id


@dataclass(frozen=True)
class VertexLabels:
    object_ids: np.ndarray  # int32 [V], or -1
    labels: np.ndarray  # int32 [V]: an index into `words`, or -1
    words: list[str]


def choose_subject(index: SceneIndex, wanted: str | None) -> Subject:
    """The whole scene, or the object with that id, or what those words select."""
    if wanted is None:
        if (search := index.objects) is None:
            return Subject(None, None, {})
        names = {each.id: each.name for each in [*search.things, *search.structure]}
        return Subject(None, search.catalog.object_ids(), names)
    answer = select(index, parse(f"object {wanted}" if wanted.isdecimal() else wanted))
    if not answer.matched:
        raise UserError(f"object is '{wanted}', which matches nothing in this run. Try other words, or an id.")
    return subject_of(answer)


def subject_of(chosen: SceneObject | Selection) -> Subject:
    things, rows = [chosen] if isinstance(chosen, SceneObject) else list(chosen.instances), chosen.rows
    if not rows.any():
        raise UserError("object is a match of nothing, so there is nothing to map. Check match.matched first.")
    ids = torch.full_like(rows, -1, dtype=torch.int32)
    for thing in reversed(things):
        ids[thing.rows] = thing.id
    return Subject(rows, ids if things else None, {thing.id: thing.name for thing in things})


def label_vertices(run: Run, subject: Subject, vertices: np.ndarray) -> VertexLabels:
    """By a vote of the nearest Gaussians that show. `vertices` [V, 3] are measured from the model's origin."""
    ids, table = np.full(len(vertices), -1, np.int32), run.model.objects
    if subject.ids is not None and table is not None:
        shows = (table.weights > 0) & run.model.means.isfinite().all(dim=1)
        if subject.rows is not None:
            shows &= subject.ids >= 0
        weights, own = table.weights[shows].sqrt(), subject.ids[shows]
        found = neighbours(run.model.means[shows].cpu(), torch.from_numpy(vertices), min(_VOTERS, len(own)))
        for start in range(0, len(vertices), _VERTICES_PER_PASS):
            some = slice(start, start + _VERTICES_PER_PASS)
            distances, near = (part[some].to(own.device) for part in found)
            choices, votes = own[near], weights[near] / (distances + distances[:, :1] + 1e-30)
            totals = ((choices[:, :, None] == choices[:, None]) * votes[:, None]).sum(dim=2)
            ids[some] = choices.gather(1, totals.argmax(dim=1, keepdim=True))[:, 0].cpu().numpy()
    words = sorted({name for name in subject.names.values() if name})
    present, places = np.unique(ids, return_inverse=True)
    labels = [words.index(name) if (name := subject.names.get(each)) else -1 for each in present.tolist()]
    return VertexLabels(ids, np.array(labels, np.int32)[places], words)
