"""Where rays meet the scene, and what the surface is like there. Vectors are float32 [3, N]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scene.tabletop import paints
from scene.tabletop.shapes import column, length, transform, z_rotation
from scene.tabletop.still_life import (
    FLOOR,
    FLOOR_HEIGHT,
    LABELS,
    ROOM_RADIUS,
    TABLE,
    TABLE_RADIUS,
    TABLE_THICKNESS,
    WALL,
    Prop,
)

MARCH_STEPS = 48
TOUCHING = 1e-3  # a tenth of a pixel
_TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32).T


@dataclass(frozen=True)
class Surface:
    labels: np.ndarray  # [N], into LABELS
    instances: np.ndarray  # [N]: the room's labels, and from len(LABELS) on the props
    points: np.ndarray
    normals: np.ndarray
    albedo: np.ndarray
    gloss: np.ndarray  # [N]


def trace(origin: np.ndarray, directions: np.ndarray, props: Sequence[Prop]) -> Surface:
    """The first surface along each ray from a point [3, 1] inside the room and above the table."""
    depths, instances = _hit_room(origin, directions)
    labels = instances.copy()
    for instance, prop in enumerate(props, len(LABELS)):
        rays, nearer = march(prop, origin, directions, depths)
        rays, nearer = rays[nearer > 0], nearer[nearer > 0]  # a ray may point away from the table
        depths[rays], instances[rays], labels[rays] = nearer, instance, LABELS.index(prop.phrase)
    points = origin + directions * depths
    normals, albedo, gloss = np.empty_like(points), np.empty_like(points), np.zeros_like(depths)
    for instance in np.flatnonzero(np.bincount(instances)).tolist():
        rays = np.flatnonzero(instances == instance)
        if instance >= len(LABELS):
            prop = props[instance - len(LABELS)]
            normals[:, rays], albedo[:, rays] = _prop_surface(prop, points.take(rays, 1))
            gloss[rays] = prop.gloss
        else:
            normals[:, rays], albedo[:, rays] = _room_surface(instance, points.take(rays, 1))
    return Surface(labels, instances, points, normals, albedo, gloss)


def march(prop: Prop, origins: np.ndarray, directions: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rays that meet the prop nearer than their limits, and how far along. One of the vectors may be [3, 1]."""
    origins, directions = prop.to_own_frame(origins), transform(z_rotation(-prop.degrees), directions)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = ((column(corner) - origins) / directions for corner in prop.bounds)
    enter, leave = np.minimum(low, high).max(0), np.minimum(np.maximum(low, high).min(0), limits)
    candidates = np.flatnonzero(enter < leave)
    origins, directions = (np.broadcast_to(vectors, low.shape)[:, candidates] for vectors in (origins, directions))
    depths, leave = enter[candidates], leave[candidates]
    moving = np.arange(len(candidates))
    for _ in range(MARCH_STEPS):
        if not len(moving):
            break
        clearance = prop.distance(origins.take(moving, 1) + directions.take(moving, 1) * depths[moving])
        depths[moving] += clearance
        moving = moving[(clearance > TOUCHING) & (depths[moving] < leave[moving])]
    hit = depths < leave  # a ray that is still moving is grazing the surface
    return candidates[hit], depths[hit]


def _hit_room(origin: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    descent = np.maximum(-directions[2], 1e-6)
    floor, top, underside = ((origin[2] - height) / descent for height in (FLOOR_HEIGHT, 0, -TABLE_THICKNESS))
    _, wall = _cross_cylinder(origin, directions, ROOM_RADIUS)
    enter, leave = _cross_cylinder(origin, directions, TABLE_RADIUS)
    table = np.maximum(enter, top)
    on_table = table < np.minimum(leave, underside)
    labels = np.where(on_table, TABLE, np.where(floor < wall, FLOOR, WALL))
    return np.where(on_table, table, np.minimum(floor, wall)), labels


def _cross_cylinder(origin: np.ndarray, directions: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave a cylinder about the vertical axis; the two are equal for a miss."""
    speed_squared = directions[0] ** 2 + directions[1] ** 2
    closest = -(origin[0] * directions[0] + origin[1] * directions[1]) / speed_squared
    half_chord = np.sqrt(np.maximum(closest**2 - ((origin[:2] ** 2).sum() - radius**2) / speed_squared, 0))
    return closest - half_chord, closest + half_chord


def _prop_surface(prop: Prop, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = prop.to_own_frame(points)
    probes = (points[:, None] + 2 * TOUCHING * _TETRAHEDRON[..., None]).reshape(3, -1)
    distances = np.stack([shape(probes) for shape, _ in prop.parts]).reshape(len(prop.parts), 4, -1)
    gradients = z_rotation(prop.degrees) @ _TETRAHEDRON @ distances.min(0)
    nearest_part = distances.sum(1).argmin(0)
    albedo = np.empty_like(points)
    for index, (_, paint) in enumerate(prop.parts):
        albedo[:, nearest_part == index] = paint(points[:, nearest_part == index])
    return gradients / np.maximum(length(gradients), 1e-12), albedo


def _room_surface(label: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    up, outward = column((0, 0, 1)), points * column((1, 1, 0))
    if label == TABLE:
        return np.where(points[2] > -TOUCHING, up, outward / TABLE_RADIUS), paints.wood(points)
    if label == FLOOR:
        return up, paints.tiles(points)
    return -outward / ROOM_RADIUS, paints.wallpaper(points)
