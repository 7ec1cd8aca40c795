"""The cameras around the table, and the anti-aliased picture that each one takes."""

from dataclasses import dataclass

import cv2
import numpy as np

from scene.tabletop.lighting import Lighting
from scene.tabletop.shapes import column, length, transform
from scene.tabletop.trace import trace

FOCAL_PER_WIDTH = 1.12
LOOK_AT = column((0, 0, 0.06))
EDGE_CONTRAST = 24  # of 255: a pixel with more between its neighbours gets more rays
EDGE_OFFSETS = np.array([[0.14, 0.38, -0.14, -0.38], [-0.38, 0.14, 0.38, -0.14]], np.float32)  # x and y, in pixels


@dataclass(frozen=True)
class Viewpoint:
    position: np.ndarray  # [3, 1]
    axes: np.ndarray  # [3, 3]; the rows point right, down and forward
    width: int
    height: int

    @property
    def focal_px(self) -> float:
        return FOCAL_PER_WIDTH * self.width

    def directions(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Unit rays through image positions; the first pixel's centre is at 0.5."""
        in_camera = np.stack([x - self.width / 2, y - self.height / 2, np.full_like(x, self.focal_px)])
        rays = transform(self.axes.T, in_camera)
        return rays / length(rays)


@dataclass(frozen=True)
class TracedView:
    rgb: np.ndarray  # uint8 [H, W, 3]
    labels: np.ndarray  # [H, W], into LABELS
    instances: np.ndarray  # [H, W], a number for each prop and each part of the room
    points: np.ndarray  # [H, W, 3], the surface under each pixel's centre
    edges: np.ndarray  # bool [H, W]


def walk_around(count: int, width: int, height: int) -> list[Viewpoint]:
    """Two laps of the table, one high and one low."""
    viewpoints = []
    for phase in np.arange(count) * 2 * np.pi / count:
        bearing, elevation = 2 * phase * (1 + 0.5 / count) - 1.45, np.radians(33 + 12 * np.sin(phase))
        back = np.array([np.cos(bearing) * np.cos(elevation), np.sin(bearing) * np.cos(elevation), np.sin(elevation)])
        right = np.array([-np.sin(bearing), np.cos(bearing), 0])
        axes = np.stack([right, np.cross(right, back), -back]).astype(np.float32)
        distance = float(3.05 + 0.12 * np.sin(5 * phase))
        viewpoints.append(Viewpoint(LOOK_AT - distance * axes[2][:, None], axes, width, height))
    return viewpoints


def photograph(viewpoint: Viewpoint, lighting: Lighting) -> TracedView:
    size = viewpoint.height, viewpoint.width
    y, x = np.indices(size, np.float32).reshape(2, -1) + 0.5
    directions = viewpoint.directions(x, y)
    surface = trace(viewpoint.position, directions, lighting.props)
    radiance = lighting.shade(surface, directions)

    contrast = cv2.morphologyEx(_develop(radiance, size), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges = np.maximum.reduce(cv2.split(contrast)) > EDGE_CONTRAST
    pixels = np.flatnonzero(edges)
    directions = viewpoint.directions(*(np.stack([x, y])[:, None, pixels] + EDGE_OFFSETS[..., None]).reshape(2, -1))
    extra = lighting.shade(trace(viewpoint.position, directions, lighting.props), directions)
    extra = extra.reshape(3, EDGE_OFFSETS.shape[1], -1)
    radiance[:, pixels] = (radiance[:, pixels] + extra.sum(1)) / (1 + EDGE_OFFSETS.shape[1])
    labels, instances = surface.labels.reshape(size), surface.instances.reshape(size)
    return TracedView(_develop(radiance, size), labels, instances, surface.points.T.reshape(*size, 3), edges)


def _develop(radiance: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Linear RGB [3, N] to uint8 [H, W, 3], with highlights rolled off instead of clipped."""
    squared = radiance * radiance
    toned = 1.08 * radiance / np.sqrt(np.sqrt(1 + squared * squared))
    return np.ascontiguousarray((255 * toned.clip(0, 1) ** (1 / 2.2) + 0.5).astype(np.uint8).T).reshape(*size, 3)
