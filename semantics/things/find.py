"""From a model's objects, its Gaussians and its cameras to its structure and things."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from rasterizer import Camera
from semantics.objects.catalog import Catalog
from semantics.things.rows import entered, roles_of
from utils.first_of_each import first_of_each


@torch.no_grad()
def find_things(model: GaussianModel, table: ObjectTable, cameras: Sequence[Camera]) -> ObjectTable:
    """The table with roles, and with a row for each thing and each piece of structure that was no object yet."""
    catalog = Catalog(model, table, lambda _: None)
    if len(catalog) == 0:
        return replace(table, roles=roles_of(table))
    centers, masses = catalog.superpoint_shapes[0].nan_to_num(0, 0, 0), catalog.masses
    eyes = torch.stack([camera.seen_from(model.origin).world_to_camera.inverse()[:3, 3] for camera in cameras])
    heights = (centers - eyes.mean(dim=0).to(centers)) @ table.up
    order = heights.argsort(stable=True)
    lowest = heights[order[torch.searchsorted(masses[order].cumsum(dim=0), 0.05 * masses.sum())]]
    is_low = heights < 0.92 * lowest
    low = catalog.members @ (masses * is_low) > 0.8 * catalog.sizes
    floor = catalog.members[low & (catalog.areas > 0.15)].any(dim=0) & is_low
    members = catalog.members.bool() & ~floor
    is_sound = (members.float() @ masses > 0.5 * catalog.sizes) & (catalog.confidences > 0.3)
    merits = catalog.confidences * catalog.areas**0.15
    order = merits.masked_fill(~is_sound, -1).argsort(descending=True, stable=True)[: int(is_sound.sum())]
    members, sizes = members[order], catalog.sizes[order]
    members = members[first_of_each((members * masses) @ members.float().T > 0.3 * sizes.minimum(sizes[:, None]))]
    members = members[(members.float() @ masses).argsort(stable=True)]
    sets = members & (members.cumsum(dim=0) == 1)
    sets = sets[sets.any(dim=1)]
    table = entered(table, sets, [Role.THING] * len(sets), [None] * len(sets))
    return entered(table, floor[None], [Role.STRUCTURE], ["floor"]) if floor.any() else table
