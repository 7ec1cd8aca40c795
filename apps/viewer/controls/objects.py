"""The controls that list objects and step between them."""

from collections.abc import Callable, Sequence

from apps.viewer.controls.page import Page, set_value
from apps.viewer.questions import REPLACE, NamedQuestion, object_question
from semantics.objects.catalog import SceneObject
from utils.listed import counted

_ONE, _SIMILAR = "One thing", "What is similar"


class ObjectControls:
    """They are there only while the model has objects."""

    def __init__(self, page: Page, how: Callable[[], str], report: Callable[[], None]) -> None:
        self._page, self._how, self._report = page, how, report
        self._click = page.gui.add_dropdown("Click selects", [_ONE, _SIMILAR])
        self._listed = _Menu(page, "In the scene", lambda question: self._choose(question, is_step=False))
        self._instances = _Menu(page, "Instances", self._choose_instance)
        self._parts = _Menu(page, "Parts", lambda question: self._choose(question, is_step=True))
        self._to_parent = page.button("Select parent", self._choose_parent)

    @property
    def click_picks(self) -> bool:
        return self._page.workspace.selector.index.objects is not None and self._click.value == _ONE

    def refresh(self) -> None:
        selector = self._page.workspace.selector
        menus = self._listed, self._instances, self._parts
        for control in (self._click, self._to_parent, *(menu.dropdown for menu in menus)):
            control.visible = selector.run.model.objects is not None
        thing, search, instances = selector.thing, selector.search, selector.instances
        current = selector.asked.question if selector.asked and self._how() == REPLACE else None
        things = selector.index.objects.things if selector.index.objects else []
        self._listed.show(counted(len(things), "thing"), _entries(selector.objects), current)
        whole = {"All": search} if search and instances else {}
        self._instances.show(counted(len(instances), "instance"), whole | _entries(instances), current)
        parts = thing.children if thing else []
        self._parts.show(counted(len(parts), "part"), _entries(parts), None)
        self._to_parent.disabled = thing is None or thing.parent is None

    def _choose(self, question: NamedQuestion, *, is_step: bool) -> None:
        """A step takes the last question's place, unless it is to combine in another way."""
        selector, how = self._page.workspace.selector, self._how()
        if is_step and selector.asked and how in (REPLACE, selector.asked.how):
            selector.step_to(question)
        else:
            selector.select(question, how)
        self._report()

    def _choose_instance(self, question: NamedQuestion) -> None:
        selector = self._page.workspace.selector
        self._choose(question, is_step=selector.asked is not None and selector.asked.question is selector.search)

    def _choose_parent(self) -> None:
        if (thing := self._page.workspace.selector.thing) and thing.parent:
            self._choose(object_question(thing.parent), is_step=True)


class _Menu:
    """A dropdown of questions under a heading. The browser shows its entries as plain text."""

    def __init__(self, page: Page, label: str, choose: Callable[[NamedQuestion], None]) -> None:
        self._entries: dict[str, NamedQuestion] = {}
        self._choose = choose
        self.dropdown = page.gui.add_dropdown(label, ["-"])
        self.dropdown.on_update(page.later(self._choose_entry, lambda event: (event.target.value,)))

    def show(self, heading: str, entries: dict[str, NamedQuestion], current: NamedQuestion | None) -> None:
        self._entries = entries
        if self.dropdown.options != (heading, *entries):
            self.dropdown.options = (heading, *entries)
        chosen = current and (current.thing or current)
        labels = (label for label, each in entries.items() if (each.thing or each) == chosen)
        set_value(self.dropdown, next(labels, heading))
        self.dropdown.disabled = not entries

    def _choose_entry(self, label: str) -> None:
        if question := self._entries.get(label):
            self._choose(question)


def _entries(things: Sequence[SceneObject]) -> dict[str, NamedQuestion]:
    return {
        f"{thing.title} ({'a guess, ' * thing.is_guess}{thing.confidence:.2f})": object_question(thing)
        for thing in things
    }
