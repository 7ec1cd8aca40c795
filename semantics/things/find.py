"""From a model's objects, its Gaussians and its cameras to its structure and things.

Planes give the structure. One logistic model says which objects are whole things, and those tile the scene. A second
merges these fragments. All but a few matrix products runs on the host, over some thousand superpoints.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from rasterizer import Camera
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
from semantics.things.surfaces import Surfaces
from semantics.things.unseen import box_columns
from semantics.things.weights import ThingWeights, linear, shipped_weights
from semantics.things.wholeness import wholeness_terms, without_pairs


class Survey:
    """All that comes before any learned weight."""

    def __init__(
        self,
        catalog: Catalog,
        cameras: Sequence[Camera],
        nouns: Vocabulary | None,
        settings: ThingSettings,
        is_metric: bool,
    ) -> None:
        self.catalog, self._settings, self._is_foggy = catalog, settings, catalog.table.offsets is None
        self.surfaces = surfaces = Surfaces.of(catalog, cameras, settings)
        candidates = Candidates.of(catalog, surfaces, nouns, settings)
        self.structure = structure = find_structure(candidates, surfaces, settings, is_metric)
        self.is_ground = structure.is_of("floor", "ceiling") & (structure.heights < settings.structure.foot)
        self.candidates = candidates.trimmed(self.is_ground, settings)
        self.terms = wholeness_terms(self.candidates, structure)

    def groups(self, weights: ThingWeights) -> Groups:
        """The fragments, before any merging."""
        settings, wholeness = self._settings, 1 / (1 + np.exp(-linear(weights["whole"], self.terms)))
        if_named = 1 - (1 - settings.named_wholeness) * (1 - wholeness)
        wholeness = np.where(self.candidates.is_named, if_named, wholeness * ~self._is_structure())
        wholeness = without_pairs(wholeness, self.candidates, settings.pair_lead)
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
            table = replace(table, up=torch.from_numpy(self.surfaces.axes @ structure.floor.normal).to(table.up))
        names = [None] * count + [structure.names[number] for number in pieces]
        table, ids = entered(table, sets.to(table.up.device), roles, names)
        usual, columns = self.candidates.usual_sizes, dict[str, Any]()
        found = box_columns(things, sets, table.up, self.catalog, self.surfaces, structure, usual, self._settings)
        for name, values in found.items():
            column = np.zeros((len(table), *values.shape[1:]), bool if values.dtype == bool else np.float32)
            column[ids[:count].tolist()] = values
            columns[name] = torch.from_numpy(column).to(ids.device)
        return replace(table, **columns)

    def _is_structure(self) -> np.ndarray:
        """bool [O]. A wall's name echoes what stands before it, so what lies in it is no furniture, nor large
        without a fitting's name. But without depth, plain furniture is drawn by a fog that reaches into the wall.
        """
        limits, terms, structure, sets = self._settings.structure, self.terms, self.structure, self.candidates.sets
        is_in = (structure.labels >= 0) & (structure.heights < limits.stands_out)
        is_large = 2 * terms["log_length"] > np.log(limits.largest_fitting)
        is_echo = (sets.mean(is_in) > limits.least_in_plane) & (terms["fitting"] < limits.least_chance)
        is_echo &= is_large | (terms["furniture"] > limits.least_chance)
        if self._is_foggy:
            is_echo &= (terms["furniture"] < limits.surest_echo[0]) | (terms["fit"] < limits.surest_echo[1])
        return is_echo | (terms["no_thing"] > limits.most_no_thing)

    def _sets(self, labels: np.ndarray, wanted: np.ndarray) -> Tensor:
        """bool [K, P], on the CPU."""
        sets = np.zeros((len(wanted), len(self.catalog.masses)), bool)
        sets[:, self.surfaces.superpoints] = labels == wanted[:, None]
        return torch.from_numpy(sets)


@torch.no_grad()
def find_things(
    model: GaussianModel,
    table: ObjectTable,
    cameras: Sequence[Camera],
    nouns: Vocabulary | None,
    settings: SelectSettings | None = None,
    *,
    has_depth: bool = False,  # the model was trained on a sensor's
    is_metric: bool = False,
) -> ObjectTable:
    """The table with roles. Without nouns, nothing is known to be furniture, and looks rule no plane out."""
    settings = settings or SelectSettings()
    table = replace(table, offsets=surface_offsets(model, cameras) if has_depth else None)
    catalog = Catalog(model, table, lambda _: None, settings)
    if len(catalog) == 0:
        return replace(table, roles=roles_of(table))
    return Survey(catalog, cameras, nouns, settings.things, is_metric).table(shipped_weights())
