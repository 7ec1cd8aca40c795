"""Fragments: the surest objects, laid side by side so that no superpoint is in two, and cut where they do not touch."""

from dataclasses import dataclass

import numpy as np
import torch

from semantics.things.candidates import Candidates
from semantics.things.settings import ThingSettings
from semantics.things.surfaces import Surfaces
from utils.connected_components import connected_components


@dataclass(frozen=True)
class Fragment:
    source: int  # the candidate that it was cut from
    rows: np.ndarray  # int64: its superpoints
    fraction: float  # of its source's mass, less what was cut out of that
    confidence: float


def tile(candidates: Candidates, surfaces: Surfaces, settings: ThingSettings) -> list[Fragment]:
    """Named candidates first, then the surest. A sure one is cut out of a far larger one that looks different."""
    masses, confidences, is_named = surfaces.masses, candidates.confidences, candidates.is_named
    sizes, looks = candidates.members @ masses.astype(np.float32), candidates.looks
    order = np.argsort(-confidences - is_named, kind="stable")
    order = order[confidences[order] > settings.least_confidence]
    rows_of = {number: np.flatnonzero(candidates.members[number]) for number in order}
    owners, cut_out = np.full(len(surfaces), -1), np.zeros(len(sizes) + 1)
    for number, rows in rows_of.items():
        hosts = owners[rows]
        can_take = hosts < 0
        if is_named[number] or confidences[number] > settings.least_nested:
            for host in np.unique(hosts[~can_take & (sizes[number] < settings.nested_size * sizes[hosts])]):
                if is_named[number] or looks[host] @ looks[number] < settings.most_alike * ~is_named[host]:
                    can_take |= hosts == host
        if masses[rows[can_take]].sum() > (1 - settings.most_taken) * sizes[number]:
            np.add.at(cut_out, hosts[can_take], masses[rows[can_take]])
            owners[rows[can_take]] = number
    for number, rows in rows_of.items():  # what is left of the others, such as the legs of a chair whose seat was taken
        owners[rows[owners[rows] < 0]] = number

    ones, others = surfaces.links
    edges = np.column_stack([ones, others])[owners[ones] == owners[others]]
    labels = connected_components(torch.from_numpy(edges).long(), len(owners)).numpy()
    fragments = []
    for rows in rows_by_label(np.where(owners < 0, -1, labels)):
        source = owners[rows[0]]
        fraction = min(1, masses[rows].sum() / max(sizes[source] - cut_out[source], 1e-9))
        fragments.append(Fragment(source, rows, fraction, confidences[source] * fraction**0.5))
    return fragments


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """For each label but -1, in their order."""
    rows = np.flatnonzero(labels >= 0)
    rows = rows[labels[rows].argsort(kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1) if len(rows) else []
