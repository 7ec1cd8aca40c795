"""From a model's objects, its Gaussians and its cameras to its structure and things.

Planes give the structure. The other superpoints are tiled with the surest objects, and a logistic model merges those
fragments into things. All but a few matrix products runs on the host, over some thousand superpoints.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from rasterizer import Camera
from semantics.objects.catalog import Catalog
from semantics.settings import SelectSettings
from semantics.things.candidates import Candidates
from semantics.things.completion import Things, completed
from semantics.things.fragments import tile
from semantics.things.merging import Groups
from semantics.things.nouns import Vocabulary
from semantics.things.rows import entered, roles_of
from semantics.things.settings import ThingSettings
from semantics.things.structure import find_structure
from semantics.things.surfaces import Surfaces
from semantics.things.weights import ThingWeights, shipped_weights


class Survey:
    """All that comes before any learned weight."""

    def __init__(
        self, catalog: Catalog, cameras: Sequence[Camera], nouns: Vocabulary | None, settings: ThingSettings
    ) -> None:
        self.catalog, self._settings = catalog, settings
        self.surfaces = surfaces = Surfaces.of(catalog, cameras, settings)
        candidates = Candidates.of(catalog, surfaces, nouns, settings)
        self.structure = find_structure(candidates, surfaces, settings)
        self._candidates = candidates.within(self.structure.labels < 0, surfaces, settings)
        fragments = tile(self._candidates, surfaces, settings)
        self.fragments = [each for each in fragments if each.confidence > settings.least_fragment]

    def groups(self) -> Groups:
        return Groups(self.fragments, self._candidates, self.surfaces, self.structure.stature, self._settings)

    def table(self, weights: ThingWeights) -> ObjectTable:
        """With a row for each thing and each piece of structure that was no object yet."""
        groups, structure = self.groups(), self.structure
        groups.merge(partial(groups.logits, weights["merge"]))
        things = completed(groups, structure, self.surfaces, self._settings)
        labels = np.where(things.labels < 0, structure.labels, -1)
        pieces, count = np.unique(labels[labels >= 0]), len(things.floors)
        sets = torch.cat([self._sets(things.labels, np.arange(count)), self._sets(labels, pieces)])
        roles = [Role.THING] * count + [Role.STRUCTURE] * len(pieces)
        table, ids = entered(self.catalog.table, sets, roles, [None] * count + [structure.names[n] for n in pieces])
        unseen = table.support.new_zeros(len(table), 2).index_put((ids[:count],), self._unseen(things, sets))
        return replace(table, unseen=unseen)

    def _sets(self, labels: np.ndarray, wanted: np.ndarray) -> Tensor:
        """bool [K, P]"""
        sets = np.zeros((len(wanted), len(self.catalog.masses)), bool)
        sets[:, self.surfaces.superpoints] = labels == wanted[:, None]
        return torch.from_numpy(sets).to(self.catalog.masses.device)

    def _unseen(self, things: Things, sets: Tensor) -> Tensor:
        """[T, 2], as the table has it."""
        catalog, surfaces, unseen = self.catalog, self.surfaces, torch.zeros(len(things.floors), 2)
        up, origin = catalog.table.up.cpu().double(), torch.tensor(catalog.model.origin, dtype=torch.float64)
        heights = (catalog.superpoint_shapes[0].cpu().double()[surfaces.superpoints] + origin) @ up
        for number in np.flatnonzero(things.floors):
            box = catalog.seen_box(catalog.points_at(catalog.indices_of(sets[number])))
            floor = heights[things.labels == number].mean() - things.floors[number] * surfaces.unit
            wanted = (
                things.widths[number] * surfaces.unit,
                max(1e-6 * surfaces.unit, box.center @ up - box.size[2] / 2 - floor),
            )
            unseen[number] = torch.tensor(wanted) / box.size.norm().clamp_min(1e-12)
        return unseen.to(catalog.masses)


@torch.no_grad()
def find_things(
    model: GaussianModel,
    table: ObjectTable,
    cameras: Sequence[Camera],
    nouns: Vocabulary | None,
    settings: SelectSettings | None = None,
) -> ObjectTable:
    """The table with roles. Without nouns, nothing is known to be furniture, and looks rule no plane out."""
    settings = settings or SelectSettings()
    catalog = Catalog(model, table, lambda _: None, settings)
    if len(catalog) == 0:
        return replace(table, roles=roles_of(table))
    return Survey(catalog, cameras, nouns, settings.things).table(shipped_weights())
