"""A run's things, and on request their parts: as a table, as JSON and as a contact sheet."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from apps.asking.contact_sheet import contact_sheet
from apps.asking.given_words import vocabulary_words
from apps.asking.settings import ListingSettings
from apps.asking.things_file import support_of, write_things
from apps.rendering.frame_writers import write_npy
from runs.run import Run
from runs.save import write_json
from semantics.field import FeatureField
from semantics.objects.catalog import SceneObject
from utils.listed import counted
from utils.pictures import save_png
from utils.result_folder import ResultFolder

FILES = ("things.json", "objects.json", "objects.png", "objects.npy")
NO_WORD = "none of these"
PLACE_HEADING = f"{'confidence':>10}  {'centre':<26}length x width x height"


@torch.no_grad()
def list_objects(run: Run, settings: ListingSettings) -> Path:
    """Print the table, and write FILES into the folder that is returned."""
    feature_field = FeatureField.of(run)
    search = feature_field.needs_objects("the list")
    result = ResultFolder(Path(settings.output).expanduser() if settings.output else run.folder / "objects", "objects")
    result.check(FILES)
    words, catalog = vocabulary_words(settings.vocabulary), search.catalog
    names = search.names((words, feature_field.embed(words)) if words else None)
    wholes = [*sorted(search.things, key=lambda each: names[each].name is None), *search.structure]
    depths = dict(row for each in wholes[: settings.most] for row in _tree(each, 0, settings.parts))
    described = catalog.objects if settings.parts else sorted(wholes, key=lambda each: each.id)
    entries = {each: describe(each) | names[each]._asdict() | support_of(each) for each in described}
    titles = {each: shown_name(entries[each], NO_WORD if words else "-") for each in entries}
    captions = {each: f"{each.id} {titles[each]}" for each, depth in depths.items() if depth <= 1}
    with result.writing() as stage, ThreadPoolExecutor(1) as writer:
        sheet = writer.submit(save_png, stage / FILES[2], contact_sheet(run, captions))
        write_things(stage / FILES[0], search, names)
        listing = {"up": catalog.table.up.tolist(), "listed": [each.id for each in depths]}
        write_json(stage / FILES[1], listing | {"objects": [*entries.values()]})
        write_npy(stage / FILES[3], catalog.object_ids())
        sheet.result()

    print(f"{'id':>5}  {'name':<28}{'on':<24}{PLACE_HEADING}")
    for each, depth in depths.items():
        on = "" if depth or each.on is None else f"{names[each.on].name or 'object'} #{each.on.id}"
        print(f"{each.id:>5}  {'  ' * depth + titles[each]:<27} {on:<23} {place_line(entries[each])}")
    print(
        f"{counted(len(search.things), 'thing')}, and {len(search.structure):,} of floor, walls and ceiling.", end=" "
    )
    print(f"The first {settings.most:,} are shown; raise `most` for more." if len(wholes) > settings.most else "")
    if any(title.endswith("?") for title in titles.values()):
        print('A name with ? is a guess. Correct one with edit="name object ID as NAME".')
    if not settings.parts and len(catalog) > len(wholes):
        print(f"parts=true gives their parts, among {len(catalog):,} objects.")
    return result.folder


def describe(thing: SceneObject) -> dict[str, Any]:
    """As plain values, in the capture's frame."""
    return {
        "id": thing.id,
        "name": thing.name,
        "is_guess": thing.is_guess,
        "confidence": thing.confidence,
        "parent": None if thing.parent is None else thing.parent.id,
        "children": [child.id for child in thing.children],
        "gaussians": len(thing.indices),
        "center": thing.center.tolist(),
        "box": {name: part.tolist() for name, part in vars(thing.box).items()},
    }


def shown_name(entry: Mapping[str, Any], nameless: str = "-") -> str:
    return nameless if entry["name"] is None else entry["name"] + "?" * entry["is_guess"]


def place_line(entry: dict[str, Any]) -> str:
    center, size = " ".join(f"{x:.3f}" for x in entry["center"]), " x ".join(f"{x:.3g}" for x in entry["box"]["size"])
    return f"{entry['confidence']:>10.2f}  {center:<25} {size}"


def _tree(top: SceneObject, depth: int, with_parts: bool) -> Iterator[tuple[SceneObject, int]]:
    yield top, depth
    for child in top.children if with_parts else ():
        yield from _tree(child, depth + 1, with_parts)
