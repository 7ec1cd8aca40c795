"""From a model's objects, its Gaussians and its cameras to its structure and things.

Planes give the structure. One logistic model says which objects are whole things, and those tile the scene. A second
merges these fragments. All but a few matrix products runs on the host, over some thousand superpoints.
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
from semantics.objects.boxes import upright_axes, upright_box
from semantics.objects.catalog import Catalog
from semantics.objects.surface_offsets import surface_offsets
from semantics.settings import SelectSettings
from semantics.things.candidates import Candidates
from semantics.things.completion import Things, completed
from semantics.things.fragments import tile
from semantics.things.merging import Groups
from semantics.things.nouns import Vocabulary
from semantics.things.rows import entered, roles_of
from semantics.things.settings import ThingSettings
from semantics.things.structure import find_structure
from semantics.things.surfaces import Surfaces, sizes_of
from semantics.things.weights import ThingWeights, linear, shipped_weights
from semantics.things.wholeness import wholeness_terms


class Survey:
    """All that comes before any learned weight."""

    def __init__(
        self, catalog: Catalog, cameras: Sequence[Camera], nouns: Vocabulary | None, settings: ThingSettings
    ) -> None:
        self.catalog, self._settings = catalog, settings
        self.surfaces = surfaces = Surfaces.of(catalog, cameras, settings)
        candidates = Candidates.of(catalog, surfaces, nouns, settings)
        self.structure = structure = find_structure(candidates, surfaces, settings)
        self.is_ground = structure.is_of("floor", "ceiling") & (structure.heights < settings.structure.foot)
        self.candidates = candidates.trimmed(self.is_ground, settings)
        self.terms = wholeness_terms(self.candidates, structure)

    def groups(self, weights: ThingWeights) -> Groups:
        """The fragments, before any merging."""
        settings, twins = self._settings, self.terms["twins"]
        logits = linear(weights["whole"], self.terms) + settings.twins_prior * (twins - 0.3).clip(0)
        is_named, wholeness = self.candidates.is_named, 1 / (1 + np.exp(-logits))
        wholeness = np.where(
            is_named, 1 - (1 - settings.named_wholeness) * (1 - wholeness), wholeness * ~self._is_structure()
        )
        fragments = tile(self.candidates, wholeness, self.structure.labels < 0, settings)
        return Groups(fragments, self.candidates, wholeness, self.structure, settings)

    def things(self, weights: ThingWeights) -> Things:
        groups = self.groups(weights)
        groups.merge(partial(groups.logits, weights["merge"]))
        return completed(groups, self.structure, self._settings)

    def table(self, weights: ThingWeights) -> ObjectTable:
        """With a row for each thing and each piece of structure that was no object yet."""
        things, structure, table = self.things(weights), self.structure, self.catalog.table
        labels = np.where(things.labels < 0, structure.labels, -1)
        pieces, count = np.unique(labels[labels >= 0]), len(things.stands)
        sets = torch.cat([self._sets(things.labels, np.arange(count)), self._sets(labels, pieces)])
        roles = [Role.THING] * count + [Role.STRUCTURE] * len(pieces)
        if structure.floor is not None and structure.floor.normal[2] > np.cos(self._settings.planes.most_tilt):
            table = replace(table, up=(upright_axes(table.up) @ torch.from_numpy(structure.floor.normal)).to(table.up))
        names = [None] * count + [structure.names[number] for number in pieces]
        table, ids = entered(table, sets.to(table.up.device), roles, names)
        is_flat = torch.from_numpy(things.is_flat & (table.offsets is None))
        unseen = self._unseen(things, sets, is_flat, table.up)
        columns = dict(
            unseen=unseen[:, :2], sides=unseen[:, 2], is_flat=is_flat, blurs=torch.tensor(things.blurs).float()
        )
        for name, column in columns.items():
            column = column.to(ids.device)
            columns[name] = column.new_zeros(len(table), *column.shape[1:]).index_put((ids[:count],), column)
        return replace(table, **columns)

    def _is_structure(self) -> np.ndarray:
        """bool [O]. A wall's name echoes what stands before it, so a large candidate in it needs a fitting's name."""
        limits, terms, structure, sets = self._settings.structure, self.terms, self.structure, self.candidates.sets
        is_in = (structure.labels >= 0) & (structure.heights < limits.stands_out)
        is_large = sizes_of(sets.extents()).max(axis=1) * structure.metres > limits.largest_fitting
        is_echo = (sets.mean(is_in) > limits.least_in_plane) & (terms["fitting"] < limits.least_chance)
        is_echo &= is_large | (terms["furniture"] > limits.least_chance) & (terms["in_level"] > limits.least_in_plane)
        return is_echo | (terms["no_thing"] > limits.most_no_thing)

    def _sets(self, labels: np.ndarray, wanted: np.ndarray) -> Tensor:
        """bool [K, P], on the CPU."""
        sets = np.zeros((len(wanted), len(self.catalog.masses)), bool)
        sets[:, self.surfaces.superpoints] = labels == wanted[:, None]
        return torch.from_numpy(sets)

    def _unseen(self, things: Things, sets: Tensor, is_flat: Tensor, up: Tensor) -> Tensor:
        """[T, 3]: the table's `unseen` and `sides`."""
        catalog, surfaces, floor, found = (
            self.catalog,
            self.surfaces,
            self.structure.floor,
            torch.zeros(len(is_flat), 3),
        )
        axes, up = upright_axes(catalog.table.up).numpy(), up.cpu()
        for number in np.flatnonzero(things.stands | (things.widths > 0)):
            box = upright_box(catalog.points_at(catalog.indices_of(sets[number])), up, bool(is_flat[number]))
            center, size, across = box.center.numpy(), box.size.numpy(), box.rotation[:, 1].numpy()
            diagonal, drop = max(np.linalg.norm(size), 1e-12), 0.0
            if floor is not None and things.stands[number]:
                height = floor.heights((center - surfaces.origin) @ axes / surfaces.unit) * surfaces.unit
                drop = max(height - size[2] / 2, 1e-6 * diagonal)
            width = things.widths[number] / self.structure.metres * surfaces.unit
            side = np.clip(2 * (axes @ things.backs[number]) @ across, -1, 1)
            found[number] = torch.tensor([width / diagonal, drop / diagonal, side])
        return found


@torch.no_grad()
def find_things(
    model: GaussianModel,
    table: ObjectTable,
    cameras: Sequence[Camera],
    nouns: Vocabulary | None,
    settings: SelectSettings | None = None,
    *,
    has_depth: bool = False,  # the model was trained on a sensor's
) -> ObjectTable:
    """The table with roles. Without nouns, nothing is known to be furniture, and looks rule no plane out."""
    settings = settings or SelectSettings()
    table = replace(table, offsets=surface_offsets(model, cameras) if has_depth else None)
    catalog = Catalog(model, table, lambda _: None, settings)
    if len(catalog) == 0:
        return replace(table, roles=roles_of(table))
    return Survey(catalog, cameras, nouns, settings.things).table(shipped_weights())
