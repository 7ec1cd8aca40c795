"""Answering phrases, clicks and label lists about a run, in files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apps.asking.answer_folders import QUERIES_FOLDER, AnswerFolders
from apps.asking.files import by_file_name
from apps.asking.listing import PLACE_HEADING, describe, place_line, shown_name
from apps.asking.pictures import heat_picture, label_overlay, legend, mask_overlay
from apps.asking.settings import QuerySettings
from apps.asking.views import find_view, find_views, index_of, rejoin_clicks
from apps.rendering.frame_writers import write_npy
from gaussian_model.model import GaussianModel
from runs.colors import label_colors, painted
from runs.model_stamp import write_stamped
from runs.ply import write_ply
from runs.run import Run, RunCamera
from runs.save import write_json
from semantics.blend import blend
from semantics.field import FeatureField
from semantics.grammar import Example, Placed, Question, parse, parse_pixel
from semantics.objects.boxes import extent_of
from semantics.select import embed_together, label, select
from semantics.selection import INSIDE, Selection
from teachers.array_file import read_array
from utils.command_line import as_installed
from utils.pictures import save_png, to_bytes
from utils.thread_map import thread_map

SHOWN_VIEWS = 3
_TRIED_VIEWS = 18
_TRIAL_WIDTH_PX = 96


@torch.no_grad()
def answer(run: Run, settings: QuerySettings) -> list[dict[str, Any]]:
    """Write each answer into a folder of its own, print a line about it, and return what its JSON holds."""
    index = index_of(run, feature_field := FeatureField.of(run))
    output = Path(settings.output).expanduser() if settings.output else run.folder / QUERIES_FOLDER
    views = None if settings.view is None else [find_view(run, settings.view)]
    views = views if settings.views is None else find_views(run, settings.views)
    questions, folders = _questions(settings), AnswerFolders(output, views or [])
    results = [folders.for_selection(text) for text in questions]
    labels_result = folders.for_labels(settings.labels) if settings.labels else None
    embed_together(index, [*questions.values(), *map(parse, settings.labels)])
    selections = [select(index, question, settings.threshold) for question in questions.values()]
    labels = label(index, settings.labels, settings.threshold)  # whatever is refused, nothing has been written

    answers = []
    for text, selection, result in zip(questions, selections, results, strict=True):
        shown = _best_views(run, selection.rows) if views is None else views
        with result.writing() as stage:
            answers.append(_write_selection(stage, feature_field, text, selection, shown))
        print(_as_lines(answers[-1], result.folder))
    if feature_field.objects is None and settings.text:
        print(
            f"Instances and a confidence need objects, and this run has none. {as_installed(feature_field.NO_OBJECTS)}"
        )
    if labels_result is not None:
        shown = _best_views(run, labels >= 0) if views is None else views
        with labels_result.writing() as stage:
            answers.append(_write_labels(stage, feature_field, settings.labels, labels, shown))
        print(f"labels: {int((labels >= 0).sum()):,} of {len(labels):,} Gaussians have one, in {labels_result.folder}")
    return answers


def _questions(settings: QuerySettings) -> dict[str, Question]:
    """By name."""
    queries = {text: parse(text, view=settings.view) for text in settings.text}
    queries |= {f"image {name}": Example(Path(name).expanduser()) for name in settings.image}
    for name in settings.embedding:
        queries[f"embedding {name}"] = Example(read_array(Path(name).expanduser()).squeeze())
    if places := {key: text for key in ("on_top_of", "nearest_to") if (text := getattr(settings, key))}:
        suffix = "".join(f" {key.replace('_', ' ')} {text}" for key, text in places.items())
        queries = {
            name + suffix: Placed(query, settings.on_top_of or None, settings.nearest_to or None, settings.view)
            for name, query in queries.items()
        }
    if settings.view is not None:  # another view gives another answer, which gets a folder of its own
        queries = {f"{name} seen from {settings.view}": query for name, query in queries.items()}
    queries |= {text: parse_pixel(text) for text in rejoin_clicks(settings.click)}
    return queries | {f"pick {text}": parse_pixel(text, is_pick=True) for text in rejoin_clicks(settings.pick)}


def _extent(model: GaussianModel, rows: Tensor) -> dict[str, Any]:
    if (extent := extent_of(model, rows)) is None:
        return {"center": None, "box": None}
    center, low, high = extent.tolist()
    return {"center": center, "box": {"min": low, "max": high}}


def _as_lines(summary: dict[str, Any], folder: Path) -> str:
    confidence = "" if summary["confidence"] is None else f" (confidence {summary['confidence']:.2f})"
    if not summary["matched"]:
        return f"{summary['query']}: nothing matched{confidence}"
    count = len(summary["instances"])
    counted = f"{count} instance{'s' * (count > 1)}{confidence}, " if count else ""
    lines = [f"{summary['query']}: {counted}{summary['gaussians']:,} Gaussians, in {folder}"]
    lines += [f"{'id':>9}  {'name':<24}{PLACE_HEADING}"] * bool(count)
    lines += [f"{entry['id']:>9}  {shown_name(entry):<23} {place_line(entry)}" for entry in summary["instances"]]
    return "\n".join(lines)


def _write_selection(
    folder: Path, feature_field: FeatureField, text: str, selection: Selection, views: list[RunCamera]
) -> dict[str, Any]:
    model, rows = feature_field.model, selection.rows

    def pictures() -> Iterator[tuple[Path, np.ndarray]]:
        for name, camera in by_file_name(views):
            heat = feature_field.heat_map(selection, camera)
            yield folder / "heat" / f"{name}.png", heat_picture(heat)
            yield folder / "mask" / f"{name}.png", to_bytes((heat > INSIDE).float())
            rgb = model.render(camera, with_features=False).rgb
            yield folder / "overlay" / f"{name}.png", mask_overlay(rgb, heat > INSIDE)

    _save_on_threads(pictures())
    write_stamped(folder / "selection.npy", rows, model)
    if selection.matched:
        write_ply(folder / "selection.ply", model.select(rows), centered=True)
    summary = {"query": text, "matched": selection.matched, "gaussians": int(rows.sum()), **_extent(model, rows)}
    summary |= {"confidence": selection.confidence, "instances": [describe(each) for each in selection.instances]}
    summary["views"] = [view.name for view in views]
    write_json(folder / "selection.json", summary)
    return summary


def _write_labels(
    folder: Path, feature_field: FeatureField, names: list[str], labels: Tensor, views: list[RunCamera]
) -> dict[str, Any]:
    model = feature_field.model

    def pictures() -> Iterator[tuple[Path, np.ndarray]]:
        yield folder / "legend.png", legend(names)
        for name, camera in by_file_name(views):
            label_map, rgb = feature_field.label_map(labels, camera), model.render(camera, with_features=False).rgb
            write_npy(folder / "map" / f"{name}.npy", label_map.int())
            yield folder / "map" / f"{name}.png", to_bytes(label_colors(label_map))
            yield folder / "overlay" / f"{name}.png", label_overlay(rgb, label_map)

    _save_on_threads(pictures())
    write_stamped(folder / "labels.npy", labels.int(), model)
    write_ply(folder / "labels.ply", painted(model, label_colors(labels)), centered=True)
    colors = to_bytes(label_colors(torch.arange(len(names)))).tolist()
    entries = [
        {"label": name, "id": number, "color": colors[number], "gaussians": int((labels == number).sum())}
        | _extent(model, labels == number)
        for number, name in enumerate(names)
    ]
    summary = {"labels": entries, "unlabelled": int((labels < 0).sum()), "views": [view.name for view in views]}
    write_json(folder / "labels.json", summary)
    return summary


def _save_on_threads(pictures: Iterator[tuple[Path, np.ndarray]]) -> None:
    """While the next ones are rendered."""
    list(thread_map(lambda picture: save_png(*picture), pictures))


def _best_views(run: Run, rows: Tensor) -> list[RunCamera]:
    """Among views spread over the run's, those in which `rows` fill the most."""
    if not run.cameras:
        print("The model has no cameras, so no picture is made. Add views=orbit:0 for one.")
    if not run.cameras or not rows.any():
        return []

    def coverage(view: RunCamera) -> float:
        height = max(1, _TRIAL_WIDTH_PX * view.camera.height // view.camera.width)
        return float(blend(run.model, rows.float(), view.camera.resized(_TRIAL_WIDTH_PX, height)).mean())

    return sorted(run.cameras[:: -(-len(run.cameras) // _TRIED_VIEWS)], key=coverage, reverse=True)[:SHOWN_VIEWS]
