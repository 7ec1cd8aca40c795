"""What stands on the table. The table's top is z = 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scene.tabletop import paints
from scene.tabletop.paints import Paint, plain
from scene.tabletop.shapes import (
    Solid,
    Triple,
    ball,
    blend,
    block,
    carve,
    column,
    drum,
    ellipsoid,
    ring,
    rod,
    transform,
    z_rotation,
)

TABLE_RADIUS = 1.4
TABLE_THICKNESS = 0.09
FLOOR_HEIGHT = -1.0
ROOM_RADIUS = 4.5


@dataclass(frozen=True)
class Prop:
    phrase: str
    place: tuple[float, float]
    degrees: float  # rotated about the vertical
    bounds: tuple[Triple, Triple]  # opposite corners of a box around it, in its own frame
    gloss: float
    parts: Sequence[tuple[Solid, Paint]]

    def to_own_frame(self, points: np.ndarray) -> np.ndarray:
        return transform(z_rotation(-self.degrees), points - column((*self.place, 0)))

    def distance(self, own_points: np.ndarray) -> np.ndarray:
        return reduce(np.minimum, (shape(own_points) for shape, _ in self.parts))


def _teapot() -> Prop:
    body = blend(0.03, ellipsoid((0, 0, 0.24), (0.3, 0.3, 0.235)), drum(0, 0.04, 0.17, 0.01))
    spout = blend(
        0.03, rod((0.27, 0, 0.18), (0.39, 0, 0.26), 0.06, 0.042), rod((0.39, 0, 0.26), (0.47, 0, 0.42), 0.042, 0.026)
    )
    parts = [
        (body, paints.porcelain),
        (spout, plain("f4f1ea")),
        (ring((-0.32, 0, 0.26), 0.125, 0.027, upright=True), plain("2347a8")),
        (blend(0.04, ellipsoid((0, 0, 0.45), (0.15, 0.15, 0.055)), ball((0, 0, 0.535), 0.038)), plain("2347a8")),
    ]
    return Prop("teapot", (0.0, 0.05), 15, ((-0.48, -0.31, 0), (0.51, 0.31, 0.58)), 0.6, parts)


def _duck() -> Prop:
    tail = rod((-0.1, 0, 0.14), (-0.22, 0, 0.24), 0.08, 0.025)
    body = blend(0.04, ellipsoid((0, 0, 0.12), (0.21, 0.16, 0.13)), ball((0.09, 0, 0.31), 0.108), tail)
    eyes = blend(0.01, ball((0.155, 0.06, 0.345), 0.021), ball((0.155, -0.06, 0.345), 0.021))
    parts = [
        (body, plain("ffd21f")),
        (ellipsoid((-0.02, 0, 0.145), (0.135, 0.185, 0.07)), plain("fbbf12")),
        (ellipsoid((0.2, 0, 0.29), (0.075, 0.06, 0.028)), plain("f4641c")),
        (eyes, plain("141414")),
    ]
    return Prop("rubber duck", (0.72, -0.52), -120, ((-0.26, -0.2, 0), (0.29, 0.2, 0.43)), 0.35, parts)


def _apple() -> Prop:
    parts = [
        (blend(0.08, ring((0, 0, 0.175), 0.05, 0.115), ring((0, 0, 0.1), 0.028, 0.1)), paints.apple_skin),
        (rod((0, 0, 0.26), (0.015, 0, 0.36), 0.01, 0.013), plain("54361c")),
        (ellipsoid((-0.055, 0, 0.33), (0.06, 0.032, 0.016)), plain("4c9a34")),
    ]
    return Prop("apple", (-0.62, -0.68), 30, ((-0.18, -0.18, 0), (0.18, 0.18, 0.38)), 0.5, parts)


def _mug() -> Prop:
    hollow = drum(0.04, 0.5, 0.135, 0.01)
    parts = [
        (carve(drum(0, 0.31, 0.16, 0.015), hollow), paints.dotted_glaze),
        (carve(ring((0.18, 0, 0.16), 0.085, 0.024, upright=True), hollow), plain("12939a")),
        (drum(0.02, 0.26, 0.14, 0.002), plain("472612")),
    ]
    return Prop("coffee mug", (0.93, 0.15), 50, ((-0.17, -0.17, 0), (0.3, 0.17, 0.32)), 0.5, parts)


def _donut() -> Prop:
    parts = [(ring((0, 0, 0.105), 0.135, 0.08), paints.iced_dough)]
    return Prop("donut", (0.04, -0.85), 0, ((-0.22, -0.22, 0.02), (0.22, 0.22, 0.19)), 0.2, parts)


def _plate() -> Prop:
    parts = [(blend(0.03, drum(0, 0.025, 0.29, 0.01), ring((0, 0, 0.03), 0.305, 0.016)), paints.plate_glaze)]
    return Prop("plate", (0.04, -0.85), 0, ((-0.34, -0.34, 0), (0.34, 0.34, 0.06)), 0.3, parts)


def _books() -> Prop:
    stack = [("274b8f", 0.045, 0.32, 0.23, 0), ("d9762b", 0.135, 0.29, 0.21, 170), ("7a2a63", 0.225, 0.26, 0.19, 12)]
    parts = [
        (
            block((0, 0, z), (half_length, half_width, 0.045), 0.01, degrees),
            paints.binding(code, z, half_width, degrees),
        )
        for code, z, half_length, half_width, degrees in stack
    ]
    return Prop("books", (-0.9, 0.02), 75, ((-0.33, -0.27, 0), (0.33, 0.27, 0.28)), 0.1, parts)


def _cactus() -> Prop:
    pot = blend(0.01, drum(0, 0.22, 0.125, 0.01, flare=0.18), drum(0.2, 0.27, 0.185, 0.012))
    plant = blend(
        0.025,
        rod((0, 0, 0.22), (0, 0, 0.66), 0.075, 0.088),
        rod((0, 0, 0.39), (0.18, 0, 0.42), 0.04, 0.046),
        rod((0.19, 0, 0.43), (0.19, 0, 0.57), 0.046, 0.052),
        rod((0, 0, 0.46), (-0.18, 0, 0.49), 0.04, 0.046),
        rod((-0.19, 0, 0.5), (-0.19, 0, 0.63), 0.046, 0.05),
    )
    parts = [
        (carve(pot, drum(0.23, 0.4, 0.155, 0.005)), plain("c9683c")),
        (drum(0.2, 0.245, 0.157, 0.003), plain("43301f")),
        (plant, paints.ribs),
        (ellipsoid((0.02, 0, 0.755), (0.045, 0.045, 0.03)), plain("f2558c")),
    ]
    return Prop("cactus", (-0.5, 0.78), 20, ((-0.26, -0.2, 0), (0.26, 0.2, 0.8)), 0.05, parts)


def _cube() -> Prop:
    parts = [(block((0, 0, 0.15), (0.15, 0.15, 0.15), 0.015), paints.stickers)]
    return Prop("puzzle cube", (0.12, 0.98), 28, ((-0.16, -0.16, 0), (0.16, 0.16, 0.31)), 0.25, parts)


def _ball() -> Prop:
    parts = [(ball((0, 0, 0.19), 0.19), paints.gores)]
    return Prop("beach ball", (0.66, 0.72), -60, ((-0.2, -0.2, 0), (0.2, 0.2, 0.39)), 0.5, parts)


PROPS = [_teapot(), _duck(), _apple(), _mug(), _donut(), _plate(), _books(), _cactus(), _cube(), _ball()]
LABELS = [prop.phrase for prop in PROPS] + ["table", "floor", "wall"]
TABLE, FLOOR, WALL = range(len(PROPS), len(LABELS))
