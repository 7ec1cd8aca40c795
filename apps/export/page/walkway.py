"""Whether a capture is of a room, and where a visitor's camera may go without meeting a wall or what no photo saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from gaussian_model.model import GaussianModel
from rasterizer.geometry import rotation_matrices
from scene.camera_paths import CameraLayout

Clearance = Callable[[np.ndarray], np.ndarray]  # from points [K, 3] to their distances from the nearest obstacle

# Lengths are in units of the distance from a typical camera to what it sees.
_FROM_ABOVE = -math.sin(math.radians(50))  # the pitch of a survey
_LEAST_TRAVEL = 0.5  # from their middle, of cameras that all look one way, as along a corridor
_STOP_SPACING, _NEIGHBOURS = 0.2, 32
_LONGEST_LINK, _LINK_POINTS = 2.5, 64
_CELL, _REACH = 0.04, 0.06
_WIDEST_HOLE = 0.45  # between links, that is filled in
_USUAL_CLEARANCE = 0.25  # of a camera
_TIGHTEST = 0.1  # the clearance of a passage; a wall has less
_ROOMY_STOP = 0.92  # of the median clearance of the stops that it is linked to
_ROOMY_LINK = 0.8  # of the clearance at a link's ends, which it must keep between them
_OBSTACLE_AREA, _OBSTACLE_SAMPLES = 0.025, 32  # less opaque surface than this is a floater
_LARGEST_AREA, _MOST_SAMPLES = 0.1, 500_000  # of one Gaussian; of all


@dataclass(frozen=True)
class Walkway:
    """All that is within `reach` of one of `places`, in the capture's frame."""

    places: np.ndarray  # [K, 3]
    reach: float
    clearances: np.ndarray  # [M]: how far each camera is from the nearest obstacle, as a fraction of the most

    def nearest(self, point: np.ndarray) -> np.ndarray:
        place = self.places[np.linalg.norm(self.places - point, axis=1).argmin()]
        return place + (point - place) * self.reach / max(float(np.linalg.norm(point - place)), self.reach)


def is_room(layout: CameraLayout) -> bool:
    """Whether the cameras went through the scene and looked about, and not round a subject or over it."""
    path, travel = layout.best_path(), np.linalg.norm(layout.centers - layout.centers.mean(axis=0), axis=1).max()
    is_walk = path == "interpolate" or (path == "spiral" and travel > _LEAST_TRAVEL * layout.distance)
    return bool(is_walk and np.median(layout.axes[:, 2] @ layout.up) > _FROM_ABOVE)


def find_walkway(model: GaussianModel, layout: CameraLayout) -> Walkway:
    """The straight links between the roomier of the photos' places, and the tight passages that join them up.

    A photo that was taken with its back to a wall is left out, since no photo saw that wall from so near.
    """
    middle, unit = layout.centers.mean(axis=0), layout.distance
    offsets = layout.centers - middle
    clearance = _clearance_about(model, middle, offsets, unit)
    if (usual := float(np.median(clearance(offsets / unit)))) < _USUAL_CLEARANCE / 2:  # as in a long corridor
        unit *= usual / _USUAL_CLEARANCE
        clearance = _clearance_about(model, middle, offsets, unit)
    of_cameras = clearance(offsets / unit)
    centers = offsets[(-of_cameras).argsort(kind="stable")] / unit
    places = _linked(centers[_one_for_each_cell(centers, _STOP_SPACING)[0]], clearance)
    places = np.concatenate([places, _in_holes(places, clearance)])
    return Walkway(middle + unit * places, _REACH * unit, of_cameras / of_cameras.max())


def _linked(stops: np.ndarray, clearance: Clearance) -> np.ndarray:
    """Places along the links that are kept."""
    lengths, others = _tree(stops).query(stops, _NEIGHBOURS)  # so each stop has a link to itself too
    links = np.column_stack([(lengths < _LONGEST_LINK).nonzero()[0], others[lengths < _LONGEST_LINK]])
    links = np.unique(np.sort(links, axis=1), axis=0)
    lines = np.linspace(stops[links[:, 0]], stops[links[:, 1]], _LINK_POINTS, axis=1).reshape(-1, 3)
    firsts, cells = _one_for_each_cell(lines, _CELL)
    cells = cells.reshape(len(links), -1)
    of_links = clearance(lines[firsts])[cells].min(axis=1)
    is_open = (of_links > _TIGHTEST) | (links[:, 0] == links[:, 1])
    is_kept = _kept_links(stops, clearance(stops), links[is_open], of_links[is_open])
    return lines[firsts[np.unique(cells[is_open][is_kept])]]


def _in_holes(places: np.ndarray, clearance: Clearance) -> np.ndarray:
    """Places halfway between near ones, where there is as much room."""
    few = places[_one_for_each_cell(places, 2 * _CELL)[0]]
    pairs = _tree(few).query_pairs(_WIDEST_HOLE, output_type="ndarray")
    pairs = pairs[_one_for_each_cell(few[pairs].mean(axis=1), _CELL)[0]]
    between = few[pairs].mean(axis=1)
    return between[clearance(between) >= clearance(few)[pairs].min(axis=1).clip(min=_WIDEST_HOLE / 2)]


def _kept_links(stops: np.ndarray, of_stops: np.ndarray, links: np.ndarray, of_links: np.ndarray) -> np.ndarray:
    """bool [L], from the clearances. A stop is roomy beside those that it is linked to, so a small room has some."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    usual = [np.median(of_stops[np.unique(links[(links == stop).any(axis=1)])]) for stop in range(len(stops))]
    is_roomy = of_stops >= np.maximum(_ROOMY_STOP * np.array(usual), min(_TIGHTEST, of_stops.max()))
    is_direct = is_roomy[links].all(axis=1) & (of_links >= _ROOMY_LINK * of_stops[links].min(axis=1))
    costs = np.where(is_direct, 1e-3, np.linalg.norm(np.subtract(*stops[links.T]), axis=1) / of_links**2)
    tree = minimum_spanning_tree(coo_array((costs, tuple(links.T.astype(np.int32))), (len(stops),) * 2)).toarray()
    in_tree = (tree + tree.T)[tuple(links.T)] > 0
    while True:  # dead ends go
        is_end = ~is_roomy & (np.bincount(links[in_tree].ravel(), minlength=len(stops)) == 1)
        if not is_end.any():
            return is_direct | in_tree | (is_roomy[links[:, 0]] & (links[:, 0] == links[:, 1]))
        in_tree &= ~is_end[links].any(axis=1)


def _one_for_each_cell(points: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The row of the first point in each cell of a grid, and each point's index into those."""
    cells = ((points - points.min(axis=0, initial=0)) / side).astype(np.int64)
    return np.unique(cells @ [1, 2**21, 2**42], return_index=True, return_inverse=True)[1:]


def _tree(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # which only rooms need, and is slow to import

    return KDTree(points)


def _clearance_about(model: GaussianModel, middle: np.ndarray, offsets: np.ndarray, unit: float) -> Clearance:
    """It is measured to samples of the Gaussians near the cameras, each of which stands for the same opaque area."""
    half_sides = np.abs(offsets).max(axis=0) / unit + 1
    means = (model.means.cpu() + torch.from_numpy(model.origin - middle)).float() / unit
    scales, generator = model.log_scales.cpu().exp() / unit, torch.Generator().manual_seed(0)
    areas = 2 * math.pi * model.opacity_logits.cpu().sigmoid() * scales.prod(dim=1) / scales.amin(dim=1)
    areas = areas.nan_to_num(0).clamp(max=_LARGEST_AREA) * (means.abs() < torch.from_numpy(half_sides)).all(dim=1)
    counts = areas * min(_OBSTACLE_SAMPLES / _OBSTACLE_AREA, _MOST_SAMPLES / (float(areas.sum()) + 1e-9))
    rows = torch.repeat_interleave((counts + torch.rand(len(counts), generator=generator)).long())
    local = scales[rows] * torch.randn(len(rows), 3, generator=generator)
    rotations = rotation_matrices(F.normalize(model.quats.cpu()[rows], dim=1))
    points = means[rows] + (rotations * local[:, None]).sum(dim=2)
    samples = _tree(points[points.isfinite().all(dim=1)].numpy())
    return lambda places: samples.query(places, [_OBSTACLE_SAMPLES], distance_upper_bound=1)[0][:, 0].clip(max=1)
