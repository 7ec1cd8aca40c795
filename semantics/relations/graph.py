"""The scene graph: what each thing stands or hangs on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from semantics.relations.shape import Shape
from semantics.relations.support import clearance, lies_against, stands_on
from semantics.settings import RelationSettings

if TYPE_CHECKING:
    from semantics.objects.catalog import SceneObject

MOSTLY = 0.5


class SceneGraph:
    """A forest, whose roots are the structure and the things that nothing was seen to hold."""

    def __init__(
        self, things: Sequence[SceneObject], structure: Sequence[SceneObject], settings: RelationSettings
    ) -> None:
        self.things, self.structure, self._settings = things, structure, settings
        self._shapes: dict[SceneObject, Shape] = {}

    def shape(self, thing: SceneObject) -> Shape:
        if thing not in self._shapes:
            self._shapes[thing] = Shape(thing.points, thing.box, thing.indices)
        return self._shapes[thing]

    def support_of(self, thing: SceneObject) -> SceneObject | None:
        """Of a thing, or of any other object or instance."""
        if thing in self._supports:
            return self._supports[thing]
        own = self.shape(thing)
        others = (each for each in self._candidates(thing) if own.fraction_in(self.shape(each)) < MOSTLY)
        return next((each for each in others if self.shape(each).fraction_in(own) < MOSTLY), None)

    def carried_by(self, support: SceneObject) -> list[SceneObject]:
        return [thing for thing, other in self._supports.items() if other == support]

    def is_on(self, thing: SceneObject, support: Shape) -> bool:
        """Also by way of something low: a mug on a tray is on the table, but one on the table is not on the floor."""
        own, settings = self.shape(thing), self._settings
        if stands_on(own, support, settings):
            return True
        below = self.support_of(thing)
        is_standing = below is not None and stands_on(own, self.shape(below), settings)
        if not is_standing and lies_against(own, support, settings):
            return True
        while below is not None:
            between = self.shape(below)
            if between.fraction_in(support) > MOSTLY:
                return True
            is_low = between.height < max(support.height, settings.flat * between.width)
            below = self.support_of(below) if is_low else None
            if below in self.structure and below.name != "floor":
                return False
        return False

    @cached_property
    def _supports(self) -> dict[SceneObject, SceneObject | None]:
        supports: dict[SceneObject, SceneObject | None] = dict.fromkeys(self.structure)

        def rests_on(upper: SceneObject | None, lower: SceneObject) -> bool:
            while upper is not None and upper != lower:
                upper = supports.get(upper)
            return upper is not None

        for thing in sorted(self.things, key=lambda each: self.shape(each).area):
            supports[thing] = next((each for each in self._candidates(thing) if not rests_on(each, thing)), None)
        return supports

    def _candidates(self, thing: SceneObject) -> Iterator[SceneObject]:
        """Likeliest first: the smallest that it stands on, or lies against, then the nearest beneath or beside."""
        own, settings = self.shape(thing), self._settings
        others = sorted((*self.things, *self.structure), key=lambda each: self.shape(each).area)
        shapes = {each: self.shape(each) for each in others if each != thing}
        walls = [each for each in self.structure if each.name != "floor" and each != thing]
        drops = {each: clearance(own, shape, settings) for each, shape in shapes.items() if each not in walls}
        yield from (each for each, drop in drops.items() if drop < settings.contact)
        yield from (each for each, shape in shapes.items() if lies_against(own, shape, settings))
        gaps = drops | {each: own.gap(shapes[each]) / own.diagonal for each in walls}
        yield from sorted((each for each, gap in gaps.items() if gap < settings.widest_gap), key=gaps.__getitem__)
