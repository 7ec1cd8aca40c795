"""A model's objects as they are now: what edits have left of them, how they nest, and which touch."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from rasterizer import Camera
from semantics.blend import weights_in_pixel
from semantics.objects.boxes import Box, surface_points, upright_box
from semantics.objects.overlaps import Overlaps
from semantics.relations.graph import SceneGraph
from semantics.relations.shape import Shape
from semantics.settings import SelectSettings
from semantics.things.rows import roles_of
from utils.without_autocast import methods_without_autocast

LEAST_LEFT = 0.65  # of an object, for it to outlive an edit
_SMALL_POWER = 0.8
_INSTANCE_IDS = range(1_000_000, 10_000_000)


class Catalog:
    """Objects are numbered from 0 here. `ids` holds their lasting ids, which have gaps after an edit."""

    def __init__(
        self,
        model: GaussianModel,
        table: ObjectTable,
        name_of: Callable[[int], str | None],
        settings: SelectSettings | None = None,
        is_guess: Callable[[int], bool] = lambda _: False,
    ) -> None:
        self._settings = settings or SelectSettings()
        self.model, self.table, self.name_of, self.is_guess = model, table, name_of, is_guess
        self.masses = table.masses()
        sizes = table.members.float() @ self.masses
        self.ids = ((sizes >= LEAST_LEFT * table.whole_weights) & (sizes > 0)).nonzero()[:, 0]
        self.members, self.sizes = table.members[self.ids].float(), sizes[self.ids]
        self.views, self.support, self.areas = (part[self.ids] for part in (table.views, table.support, table.areas))
        self.confidences = self.support * self.views / (self.views + self._settings.few_views)
        self.roles = roles_of(table)[self.ids]
        self._instances: dict[int, SceneObject] = {}

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def objects(self) -> list[SceneObject]:
        return [SceneObject(self, [number], own_id) for number, own_id in enumerate(self.ids.tolist())]

    def with_role(self, role: Role) -> list[SceneObject]:
        return [self.objects[number] for number in (self.roles == role).nonzero()[:, 0].tolist()]

    @cached_property
    def graph(self) -> SceneGraph:
        settings, is_unmasked, unmasked = self._settings.relations, (self.owners < 0) & (self.masses > 0), None
        if self.masses[is_unmasked].sum() > settings.least_unmasked * self.masses.sum():
            points = self.points_at(indices := self.indices_of(is_unmasked))
            unmasked = Shape(points, upright_box(points, self.table.up), indices)
        return SceneGraph(self.with_role(Role.THING), self.with_role(Role.STRUCTURE), unmasked, settings)

    @cached_property
    def owners(self) -> Tensor:
        """int64 [P]: the number of the thing or the structure that each superpoint is in, or -1."""
        is_whole = (self.roles == Role.THING) | (self.roles == Role.STRUCTURE)
        is_owned, numbers = (self.members * is_whole[:, None]).max(dim=0)
        return numbers.masked_fill(is_owned == 0, -1)

    @cached_property
    def stands(self) -> Tensor:
        """bool [O]: furniture on the floor."""
        return torch.zeros_like(self.ids).bool() if self.table.unseen is None else self.table.unseen[self.ids, 1] > 0

    @cached_property
    def is_occupied(self) -> Tensor:
        """bool [P]: edits may have emptied the others."""
        return torch.zeros_like(self.masses, dtype=torch.bool).index_fill_(0, self.table.superpoints, True)

    @cached_property
    def overlaps(self) -> Overlaps:
        return Overlaps.of(self.members, self.masses)

    @cached_property
    def likest_things(self) -> tuple[Tensor, Tensor]:
        """[O] each: the number of the thing that each object overlaps most, and their IoU; its own and 0 for none."""
        pairs, numbers = self.overlaps, torch.arange(len(self), device=self.ids.device)
        ious = (self.roles[pairs.others] == Role.THING) / (1 / pairs.within + 1 / pairs.holds - 1)
        best = torch.zeros_like(self.sizes).scatter_reduce(0, pairs.ones, ious.nan_to_num(0), "amax")
        is_best = (ious == best[pairs.ones]) & (ious > 0)
        return numbers.scatter_reduce(0, pairs.ones[is_best], pairs.others[is_best], "amin", include_self=False), best

    @cached_property
    def parents(self) -> list[int]:
        """The smallest object that holds each, or -1. Things and structure have none, and their parts are in them."""
        ones, others, parents = self.overlaps.ones, self.overlaps.others, [-1] * len(self)
        is_held, is_whole = self.overlaps.within > self._settings.contained, self.roles != Role.PART
        is_in_whole = is_held & is_whole[others]
        wholes = torch.full_like(self.ids, -1).scatter_reduce(0, ones[is_in_whole], others[is_in_whole], "amax")
        is_held &= is_whole[others] | (self.sizes[others] > self._settings.parent_growth * self.sizes[ones])
        is_held &= ~is_whole[ones] & (wholes[ones] == wholes[others])
        held = torch.stack([ones, others], dim=1)[is_held]
        for child, parent in reversed(held[self.sizes[held[:, 1]].argsort(stable=True)].tolist()):
            parents[child] = parent
        return parents

    @cached_property
    def children(self) -> list[list[SceneObject]]:
        children: list[list[SceneObject]] = [[] for _ in self.objects]
        for child, parent in zip(self.objects, self.parents, strict=True):
            if parent >= 0:
                children[parent].append(child)
        return children

    @cached_property
    def pick_merits(self) -> Tensor:
        """[O]: things and structure come first. Of the others, the views agree on it, and small ones count more."""
        merits = self.confidences * self.areas.clamp_min(1e-6) ** -self._settings.pick_smaller
        is_whole = (self.roles == Role.THING) | (self.roles == Role.STRUCTURE)
        return torch.where(is_whole, 2 * merits.max(), merits)

    def with_id(self, wanted: int) -> SceneObject | None:
        """An object, or an instance that a query of this catalog has put together."""
        numbers = (self.ids == wanted).nonzero()[:, 0].tolist()
        return self.objects[numbers[0]] if numbers else self._instances.get(wanted)

    def instance(self, numbers: list[int], superpoints: Tensor) -> SceneObject:
        """Those superpoints, bool [P]. If they are no object, they get an id that follows from them alone."""
        superpoints = superpoints & self.is_occupied
        if superpoints.equal(self.objects[numbers[0]].superpoints):
            return self.objects[numbers[0]]
        own_id = _INSTANCE_IDS[zlib.crc32(superpoints.cpu().numpy().tobytes()) % len(_INSTANCE_IDS)]
        self._instances[own_id] = instance = SceneObject(self, numbers, own_id, superpoints)
        return instance

    def object_ids(self) -> Tensor:
        """int32 [N]: the id of the thing or the structure that each Gaussian is in, or -1."""
        return self.ids[self.owners].masked_fill(self.owners < 0, -1).int()[self.table.superpoints]

    def indices_of(self, superpoints: Tensor) -> Tensor:
        """int64 on the CPU: the Gaussians of bool [P], at a cost that follows their number and not the model's."""
        order, starts = self._by_superpoint
        chosen = superpoints.nonzero()[:, 0].cpu()
        counts = starts[chosen + 1] - starts[chosen]
        return order[
            (starts[chosen + 1] - counts.cumsum(0)).repeat_interleave(counts) + torch.arange(int(counts.sum()))
        ]

    def points_at(self, indices: Tensor) -> Tensor:
        """Float64 [M, 3] on the CPU, in the capture's frame: a sample of the surface that those Gaussians make."""
        means, weights = self._on_host
        return surface_points(means[indices], weights[indices]) + torch.tensor(self.model.origin, dtype=torch.float64)

    @cached_property
    def _by_superpoint(self) -> tuple[Tensor, Tensor]:
        counts = torch.bincount(self.table.superpoints, minlength=len(self.masses))
        return self.table.superpoints.argsort(stable=True).cpu(), F.pad(counts.cumsum(dim=0), (1, 0)).cpu()

    @cached_property
    def _on_host(self) -> tuple[Tensor, Tensor]:
        weights = self.table.weights
        if self.table.offsets is None:  # without depth, the small Gaussians of texture are the best placed
            weights = (weights * (-_SMALL_POWER * self.model.log_scales.mean(dim=1)).exp()).nan_to_num(0, 0)
        return self._places.cpu(), weights.cpu()

    @cached_property
    def _places(self) -> Tensor:
        return self.model.moved_by(self.table.offsets)

    @cached_property
    def superpoint_shapes(self) -> tuple[Tensor, Tensor]:
        """Each superpoint's centre [P, 3] and radius [P]: medians, which strays do not move."""
        shown = self.table.weights > 0
        groups, means = self.table.superpoints[shown], self._places[shown]
        centers = torch.stack([_medians(groups, values, len(self.masses)) for values in means.T], dim=1)
        return centers, _medians(groups, (means - centers[groups]).norm(dim=1), len(self.masses))

    def pick(self, camera: Camera, x: int, y: int) -> SceneObject | None:
        """Of the objects that fill most of that pixel, the one with the most merit."""
        weights = weights_in_pixel(self.model, camera, x, y)
        fills = self.members @ self.table.sum_by_superpoint(weights[:, None])[:, 0]
        merits = self.pick_merits * fills * (fills > 0.5)
        return self.objects[int(merits.argmax())] if merits.any() else None


@methods_without_autocast
class SceneObject:
    """One thing in a scene. An instance that is no one object takes its name from its main fragment, the first."""

    def __init__(self, catalog: Catalog, fragments: Sequence[int], id: int, superpoints: Tensor | None = None) -> None:
        self._catalog, self._numbers, self.id, self._superpoints = catalog, list(fragments), id, superpoints

    def __repr__(self) -> str:
        return f"<object {self.id}: {self.name}, confidence {self.confidence:.2f}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SceneObject) and (self._catalog, self.id) == (other._catalog, other.id)

    def __hash__(self) -> int:
        return self.id

    @property
    def model(self) -> GaussianModel:
        return self._catalog.model

    @property
    def name(self) -> str | None:
        """The one that it was given, or else the best word of the vocabulary. None without a text space."""
        return self._catalog.name_of(self._numbers[0])

    @property
    def is_guess(self) -> bool:
        """Whether the name is doubtful."""
        return self._catalog.is_guess(self._numbers[0])

    @property
    def title(self) -> str:
        """As a question would name it."""
        return f"{self.name or 'object'} #{self.id}"

    @cached_property
    def confidence(self) -> float:
        """In 0..1: how well the views agree that this is one thing."""
        return float(self._catalog.confidences[self._numbers[0]])

    @property
    def parent(self) -> SceneObject | None:
        number = self._catalog.parents[self._numbers[0]]
        while number in self._numbers:
            number = self._catalog.parents[number]
        return None if number < 0 else self._catalog.objects[number]

    @property
    def children(self) -> list[SceneObject]:
        catalog = self._catalog
        if len(self._numbers) > 1:
            return [catalog.objects[number] for number in self._numbers]
        return list(catalog.children[self._numbers[0]])

    @property
    def on(self) -> SceneObject | None:
        """The thing or the structure that it stands or hangs on, if one was seen."""
        return self._catalog.graph.support_of(self)

    @property
    def carries(self) -> list[SceneObject]:
        """The things that stand or hang on it."""
        return self._catalog.graph.carried_by(self)

    @property
    def superpoints(self) -> Tensor:
        """bool [P]"""
        if self._superpoints is not None:
            return self._superpoints
        return self._catalog.members[self._numbers[0]].bool() & self._catalog.is_occupied

    @property
    def rows(self) -> Tensor:
        """bool [N]"""
        return self.superpoints[self._catalog.table.superpoints]

    @property
    def center(self) -> Tensor:
        """float64 [3], in the capture's frame."""
        return self.points.mean(dim=0).to(self._catalog.masses.device)

    @cached_property
    def box(self) -> Box:
        """About what the photos saw. That of furniture goes on down to the floor, and is as wide as a seat."""
        table = self._catalog.table
        unseen, side, is_flat, blur = (
            torch.zeros(()) if column is None or self._superpoints is not None else column[self.id].cpu().double()
            for column in (table.unseen, table.sides, table.is_flat, table.blurs)
        )
        box = upright_box(self.points, table.up, bool(is_flat))
        width, drop = unseen * box.size.norm().expand(2)
        blurred = box.size.hypot(blur * box.size.norm())
        size = torch.cat([blurred[:2].clamp_min(width), (box.size[2:] + drop).maximum(blurred[2:])])
        center = box.center + box.rotation[:, 1:] @ torch.stack([side * (size - blurred)[1], -drop]) / 2
        box = Box(center, size, box.rotation)
        return Box(*(part.to(self._catalog.masses.device) for part in vars(box).values()))

    @cached_property
    def points(self) -> Tensor:
        return self._catalog.points_at(self.indices)

    @property
    def indices(self) -> Tensor:
        return self._catalog.indices_of(self.superpoints)


def _medians(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """[count]; infinite for an empty group."""
    order = values.argsort(stable=True)
    ordered = F.pad(values[order[groups[order].argsort(stable=True)]], (0, 1), value=torch.inf)
    sizes = torch.bincount(groups, minlength=count)
    return ordered[torch.where(sizes > 0, sizes.cumsum(dim=0) - sizes + sizes // 2, len(values))]
