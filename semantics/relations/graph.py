"""The scene graph: what each thing stands or hangs on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from semantics.relations.shape import Shape
from semantics.relations.support import clings_to, lies_against, likely_supports, stands_on
from semantics.settings import RelationSettings

if TYPE_CHECKING:
    from semantics.objects.catalog import SceneObject

MOSTLY = 0.5


class SceneGraph:
    """A forest, whose roots are the structure and the things that nothing was seen to hold."""

    def __init__(
        self,
        things: Sequence[SceneObject],
        structure: Sequence[SceneObject],
        unmasked: Shape | None,
        settings: RelationSettings,
    ) -> None:
        """`unmasked` is what lies in neither, where that is much: users' masks seldom hold the table."""
        self.things, self.structure, self._unmasked, self._settings = things, structure, unmasked, settings
        self._walls = [each for each in structure if each.name != "floor"]  # and the ceiling
        self._shapes: dict[SceneObject, Shape] = {}
        self._owners: dict[Shape, SceneObject] = {}

    def shape(self, thing: SceneObject) -> Shape:
        if thing not in self._shapes:
            self._shapes[thing] = Shape(thing.points, thing.box, thing.indices)
            self._owners[self._shapes[thing]] = thing
        return self._shapes[thing]

    def support_of(self, thing: SceneObject) -> SceneObject | None:
        """Of a thing, or of any other object or instance."""
        return self.beneath(self.shape(thing))

    def beneath(self, shape: Shape) -> SceneObject | None:
        """A part is not on the thing that it is a part of."""
        if (owner := self._owners.get(shape)) and owner in self._supports:
            return self._supports[owner]
        others = (each for each in self._candidates(shape) if shape.fraction_in(self.shape(each)) < MOSTLY)
        return next((each for each in others if self.shape(each).fraction_in(shape) < MOSTLY), None)

    def carried_by(self, support: SceneObject) -> list[SceneObject]:
        return [thing for thing, other in self._supports.items() if other == support]

    def is_on(self, thing: SceneObject, support: Shape) -> bool:
        """Also by way of something low: a mug on a tray is on the table, but one on the table is not on the floor."""
        own, below, settings = self.shape(thing), self.support_of(thing), self._settings
        hangs = below is not None and below in self._walls and lies_against(own, self.shape(below), settings)
        is_loose = below is None or below in self._walls or thing not in self._supports
        if (clings_to if is_loose else lies_against)(own, support, settings):
            return True
        if not hangs and not self._is_wall(support) and stands_on(own, support, settings):
            return True
        top, thickness = support.top, support.height
        if any(support.fraction_in(self.shape(each)) > MOSTLY for each in self.structure):  # strays thicken a floor
            top, thickness = float((support.distinct @ support.up).median()), 0
        while below is not None:
            between = self.shape(below)
            if between.fraction_in(support) > MOSTLY:
                return True
            is_low = between.top - top < max(thickness, settings.flat * between.width)
            below = below.on if is_low and below.on not in self._walls else None
        return False

    def _is_wall(self, shape: Shape) -> bool:
        return sum(shape.fraction_in(self.shape(wall)) for wall in self._walls) > MOSTLY

    @cached_property
    def _supports(self) -> dict[SceneObject, SceneObject | None]:
        supports: dict[SceneObject, SceneObject | None] = dict.fromkeys(self.structure)

        def rests_on(upper: SceneObject | None, lower: SceneObject) -> bool:
            while upper is not None and upper != lower:
                upper = supports.get(upper)
            return upper is not None

        for thing in sorted(self.things, key=lambda each: self.shape(each).area):
            supports[thing] = next(
                (each for each in self._candidates(self.shape(thing)) if not rests_on(each, thing)), None
            )
        return supports

    def _candidates(self, shape: Shape) -> Iterator[SceneObject]:
        groups = self._things_about(shape), [each for each in self.structure if each not in self._walls], self._walls
        things, floors, walls = ([other for other in map(self.shape, group) if other is not shape] for group in groups)
        found = likely_supports(shape, things, floors, walls, self._unmasked, self._settings)
        return (self._owners[each] for each in found)

    def _things_about(self, shape: Shape) -> list[SceneObject]:
        """Those whose boxes, seen from above, come near its centre."""
        if not self.things:
            return []
        centers, rotations, sizes = self._boxes
        beyond = ((shape.center - centers)[:, None] @ rotations)[:, 0].abs() - sizes / 2
        is_about = (beyond[:, :2] <= self._settings.contact * shape.diagonal).all(dim=1)
        return [self.things[row] for row in is_about.nonzero()[:, 0].tolist()]

    @cached_property
    def _boxes(self) -> list[Tensor]:
        shapes = map(self.shape, self.things)
        return [
            torch.stack(parts)
            for parts in zip(*((each.center, each.rotation, each.size) for each in shapes), strict=True)
        ]
