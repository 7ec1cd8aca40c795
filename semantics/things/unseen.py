"""How a thing's box differs from that of its Gaussians: the photos seldom show legs, backs, or a seat under a table."""

import numpy as np
from torch import Tensor

from semantics.objects.boxes import upright_box
from semantics.objects.catalog import Catalog
from semantics.things.completion import Things
from semantics.things.settings import ThingSettings
from semantics.things.sizes import UsualSizes, closeness
from semantics.things.structure import Structure
from semantics.things.surfaces import XYZ, Sets, Surfaces, sizes_of

_FLAT_METRES = 0.16  # the usual width or height of a flat thing, at most


def box_columns(
    things: Things,
    sets: Tensor,  # bool [T, P], on the CPU
    up: Tensor,
    catalog: Catalog,
    surfaces: Surfaces,
    structure: Structure,
    usual: UsualSizes,
    settings: ThingSettings,
) -> dict[str, np.ndarray]:
    """The things' rows of the object table's `unseen`, `sides`, `is_flat` and `blurs`."""
    is_flat = ~things.stands & (things.size_chances @ (usual.metres[:, 1:].min(axis=1) < _FLAT_METRES) > 0.5)
    widths = _least_widths(things, usual, settings) / structure.metres * surfaces.unit * (structure.scale_trust > 0)
    backs = _backs(things, surfaces, structure.metres, settings) * ~is_flat[:, None] @ surfaces.axes.T
    is_flat &= catalog.table.offsets is None  # a rendered surface has no fog
    unseen, sides, up = np.zeros((len(widths), 2)), np.zeros(len(widths)), up.cpu()
    for number in np.flatnonzero(things.stands | (widths > 0)):
        box = upright_box(catalog.points_at(catalog.indices_of(sets[number])), up, is_flat[number])
        diagonal, drop = max(float(box.size.norm()), 1e-12), 0.0
        if structure.floor is not None and things.stands[number]:
            center = (box.center.numpy() - surfaces.origin) @ surfaces.axes / surfaces.unit
            drop = max(structure.floor.heights(center) * surfaces.unit - float(box.size[2]) / 2, 1e-6 * diagonal)
        unseen[number] = widths[number] / diagonal, drop / diagonal
        sides[number] = np.clip(backs[number] @ box.rotation[:, 1].numpy(), -1, 1)
    blurs = settings.blur / np.linalg.norm(sizes_of(things.extents), axis=1).clip(settings.blur)
    return {"unseen": unseen, "sides": sides, "is_flat": is_flat, "blurs": blurs}


def _least_widths(things: Things, usual: UsualSizes, settings: ThingSettings) -> np.ndarray:
    """[T] in metres, by the nouns that suit each thing's length."""
    sizes = sizes_of(things.extents)
    chances = things.size_chances * closeness(usual.errors(sizes)[0]) * usual.is_upright
    widths = np.exp(chances @ np.nan_to_num(np.log(usual.metres[:, 1])) / chances.sum(axis=1).clip(1e-12))
    widths *= settings.of_usual_width * (chances.sum(axis=1) > settings.least_standing)
    widths = np.maximum(widths, things.stands * settings.least_width).clip(max=sizes[:, 0])
    return np.where(things.is_seat, settings.least_width, widths)


def _backs(things: Things, surfaces: Surfaces, metres: float, settings: ThingSettings) -> np.ndarray:
    """[T, 3]: where each one's unseen side lies; under its table for a seat, and else away from the cameras.

    A length of 1 or more across the thing leaves no doubt.
    """
    sets, middles, seats = Sets.by_label(things.labels, surfaces), things.extents.mean(axis=1)[:, XYZ], things.is_seat
    backs = middles - np.column_stack([sets.mean(each) for each in surfaces.eyes.T]) * metres
    backs *= 2 / np.linalg.norm(backs, axis=1, keepdims=True).clip(1e-12)
    tables = np.flatnonzero(np.r_[things.is_table, False][things.labels])
    offsets = surfaces.centers[tables] * metres - middles[seats, None]
    weights = surfaces.areas[tables] * (np.linalg.norm(offsets[:, :, :2], axis=2) < settings.table_reach)
    weights *= things.labels[tables] != np.flatnonzero(seats)[:, None]
    means = (weights[:, :, None] * offsets).sum(axis=1) / weights.sum(axis=1, keepdims=True).clip(1e-12)
    backs[seats] = means * 2 / settings.least_width
    return backs
