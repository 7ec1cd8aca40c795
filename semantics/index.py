"""A run, ready for questions."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from rasterizer import Camera
from runs.model_stamp import SAME_ROWS_KEY
from runs.run import Run
from semantics.field import FeatureField
from semantics.grammar import is_misread
from semantics.objects.search import ObjectSearch
from semantics.selection import Selection, as_selection


class SceneIndex:
    """Make one per run and keep it. A box or a file needs no features, so the field is made when it is first used."""

    def __init__(self, run: Run, camera_named: Callable[[str], Camera], field: FeatureField | None = None) -> None:
        self.run, self.model, self.camera_named, self._given_field = run, run.model, camera_named, field

    @cached_property
    def field(self) -> FeatureField:
        return self._given_field or FeatureField.of(self.run)

    @property
    def objects(self) -> ObjectSearch | None:
        return None if self.model.features is None or self.model.objects is None else self.field.objects

    @cached_property
    def misread_names(self) -> set[str]:
        return set(filter(is_misread, {*self.model.objects.names.values()} if self.model.objects else ()))

    def own(self, given: object) -> Selection:
        """A selection, an object or bool [N], as a selection of this run. One of another model is refused."""
        return as_selection(given, self.model, self.run.config.get(SAME_ROWS_KEY, ()))


def with_things(run: Run) -> Run:
    """A run that was stored without things gets those that it shows, so that their ids last through its edits."""
    table = run.model.objects
    if table is None or table.roles is not None or run.model.features is None:
        return run
    search = FeatureField.of(run).objects
    return run if search is None else replace(run, model=replace(run.model, objects=search.catalog.table))
