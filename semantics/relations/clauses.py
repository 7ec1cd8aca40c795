"""Which of some instances a clause keeps."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, product
from typing import TypeVar

import torch

from semantics.objects.boxes import upright_box
from semantics.objects.catalog import Catalog, SceneObject
from semantics.relations.graph import MOSTLY
from semantics.relations.layout import is_above, is_between, is_inside, is_towards, is_under
from semantics.relations.shape import Shape
from semantics.relations.viewpoint import Observer
from semantics.sentences import Clause, Sentence
from semantics.settings import RelationSettings

Item = TypeVar("Item")
_LEAST_FIRST: dict[str, Callable[[Shape], float]] = {
    "largest": lambda shape: -shape.area,
    "smallest": lambda shape: shape.area,
    "tallest": lambda shape: -shape.height,
    "shortest": lambda shape: shape.height,
    "longest": lambda shape: -shape.length,
    "highest": lambda shape: -shape.top - shape.bottom,
    "lowest": lambda shape: shape.top + shape.bottom,
}
_DIRECTIONS = {"left_of": (0, -1), "right_of": (0, 1), "in_front_of": (1, -1), "behind": (1, 1)}  # axis, and sign
_SIDES = {"leftmost": -1, "on_the_left": -1, "rightmost": 1, "on_the_right": 1}


class Clauses:
    """For one sentence. A place is the shapes of its instances, and a relation to any of them will do."""

    def __init__(self, catalog: Catalog, sentence: Sentence, viewpoint: Observer, settings: RelationSettings) -> None:
        self._catalog, self._graph, self._shape = catalog, catalog.graph, catalog.graph.shape
        self._sentence, self._viewpoint, self._settings = sentence, viewpoint, settings

    def kept(self, things: list[SceneObject], clause: Clause, places: list[list[Shape]]) -> list[SceneObject]:
        relation, shape, settings, graph = clause.relation, self._shape, self._settings, self._graph
        if relation in _LEAST_FIRST:
            return _ranked(things, lambda each: _LEAST_FIRST[relation](shape(each)), clause.ranks)
        if relation in _SIDES:
            return self._at_side(things, clause)
        if not places:
            things, places = self._shown(things), [[self.shape_at(self._viewpoint.position[None])]]
        if relation == "holding_up":
            supports = [shape(each) for place in places[0] if (each := graph.beneath(place))]
            pool = [*things, *graph.structure] if self._sentence.subject is None else things
            return [each for each in pool if any(one.fraction_in(shape(each)) > MOSTLY for one in supports)]
        if self._sentence.subject is None and relation not in ("on", "inside"):  # a wheel is not beside its bicycle
            things = [each for each in things if all(shape(each).fraction_in(one) < MOSTLY for one in places[0])]
        pairs = [(each, other) for each in things for one in places[0] if (other := self._without(one, each))]
        if relation == "on":
            return _firsts(pair for pair in pairs if graph.is_on(*pair))
        if relation == "inside":
            return _firsts(pair for pair in pairs if is_inside(shape(pair[0]), pair[1], settings))
        if relation == "under":
            return self._nearer([pair for pair in pairs if is_under(shape(pair[0]), pair[1], settings)])
        if self._sentence.subject is None:  # the mug on a desk is not what is above it or beside it, nor the desk
            pairs = [pair for pair in pairs if not self._are_stacked(*pair)]
        if relation == "above":
            return self._nearer([pair for pair in pairs if is_above(shape(pair[0]), pair[1], settings)])
        if relation == "between":
            return self._between(_firsts(pairs), places)
        if relation in _DIRECTIONS:
            return self._towards(pairs, relation)
        if relation == "near" and self._sentence.is_plural:
            return self._nearer(pairs, slack=settings.near)
        gaps: dict[SceneObject, float] = {}
        for each, other in pairs:
            gaps[each] = min(gaps.get(each, torch.inf), shape(each).gap(other))
        return _ranked(list(gaps), lambda each: -gaps[each] if relation == "farthest" else gaps[each], clause.ranks)

    def shape_at(self, points: torch.Tensor, indices: torch.Tensor | None = None) -> Shape:
        indices = torch.zeros(0, dtype=torch.int64) if indices is None else indices
        return Shape(points, upright_box(points, self._catalog.table.up), indices)

    def _without(self, place: Shape, thing: SceneObject) -> Shape | None:
        """A thing is not beside itself."""
        own = self._shape(thing)
        if own.fraction_in(place) == 0:
            return place
        if place.fraction_in(own) > MOSTLY:
            return None
        rest = place.indices[~torch.isin(place.indices, own.indices)]
        return self.shape_at(self._catalog.points_at(rest), rest)

    def _are_stacked(self, thing: SceneObject, place: Shape) -> bool:
        carried = (self._shape(each) for each in self._graph.carried_by(thing))
        return self._graph.is_on(thing, place) or any(each.fraction_in(place) > MOSTLY for each in carried)

    def _shown(self, things: list[SceneObject]) -> list[SceneObject]:
        return _preferred(things, lambda each: self._viewpoint.shows(self._shape(each)))

    def _nearer(self, pairs: list[tuple[SceneObject, Shape]], slack: float | None = None) -> list[SceneObject]:
        """Half of a room is left of a sofa, so only those count that are not much farther than the nearest."""
        gaps = [self._shape(each).gap(other) for each, other in pairs]
        least, slack = min(gaps, default=0), self._settings.farther if slack is None else slack
        order = sorted(range(len(pairs)), key=gaps.__getitem__)
        return _firsts(pairs[row] for row in order if gaps[row] <= 2 * least + slack * pairs[row][1].diagonal)

    def _towards(self, pairs: list[tuple[SceneObject, Shape]], relation: str) -> list[SceneObject]:
        (axis, sign), viewpoint, found = _DIRECTIONS[relation], self._viewpoint, []
        for each, anchor in _preferred(pairs, lambda pair: viewpoint.shows(pair[1])):
            is_viewer = anchor.center.allclose(viewpoint.position, rtol=0)
            axes = viewpoint.axes(None if is_viewer else anchor.center).roll(-axis, dims=0)
            turned = -sign if is_viewer and axis else sign  # what is in front of the viewer lies away from them
            if is_towards(self._shape(each), anchor, turned * axes, self._settings):
                found.append((each, anchor))
        return self._nearer(_preferred(found, lambda pair: viewpoint.shows(self._shape(pair[0]))))

    def _between(self, things: list[SceneObject], places: list[list[Shape]]) -> list[SceneObject]:
        """Of several pairs of ends, the closer ones count."""
        spans: dict[SceneObject, float] = {}
        for one, other in combinations(places[0], 2) if len(places) == 1 else product(*places):
            for each in things if one.fraction_in(other) < MOSTLY else ():
                own = self._shape(each)
                if is_between(own, one, other, self._settings) and own.fraction_in(other) < MOSTLY:
                    spans[each] = min(spans.get(each, torch.inf), float((one.center - other.center).norm()))
        return [each for each, span in spans.items() if span < self._settings.wider_span * min(spans.values())]

    def _at_side(self, things: list[SceneObject], clause: Clause) -> list[SceneObject]:
        """By their bearings from the view's axis, or else from the way to their middle."""
        things, viewpoint = self._shown(things), self._viewpoint
        centers = torch.stack([self._shape(each).center for each in things])
        right, ahead, _ = (
            viewpoint.axes(None if viewpoint.is_view else centers.mean(dim=0)) @ (centers - viewpoint.position).T
        )
        bearings = dict(zip(things, (_SIDES[clause.relation] * right.atan2(ahead)).tolist(), strict=True))
        if self._sentence.is_plural and clause.relation.startswith("on_the"):
            return [each for each in things if bearings[each] > 0]
        return _ranked(things, lambda each: -bearings[each], clause.ranks)


def _ranked(things: list[SceneObject], key: Callable[[SceneObject], float], ranks: range) -> list[SceneObject]:
    return sorted(things, key=key)[ranks.start : ranks.stop]


def _firsts(pairs: Iterable[tuple[SceneObject, Shape]]) -> list[SceneObject]:
    return list(dict.fromkeys(thing for thing, _ in pairs))


def _preferred(items: Sequence[Item], is_better: Callable[[Item], bool]) -> list[Item]:
    return list(filter(is_better, items)) or list(items)
