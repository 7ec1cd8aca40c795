"""Giving views their depth maps. A map that cannot be used is reported, and its view trains on colour alone."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scene.capture import View
from scene.depth_check import better_depth_scale
from scene.depth_file import UnusableDepthError, read_depth, read_stored_depth
from scene.depth_recipe import DepthRecipe
from scene.file_finder import FileFinder, examples
from scene.formats.reconstruction import Reconstruction, ShotDepth
from scene.settings import SceneSettings
from utils.thread_map import thread_map

_MILLIMETRE = 1e-3
_MAX_METRES = 100  # a float map whose usual value is larger holds millimetres
_MAX_STRETCH = 0.03


class _Found(NamedTuple):
    view: View
    stated: ShotDepth
    path: Path
    size: tuple[int, int]


def with_depth(
    root: Path, views: list[View], stated: list[ShotDepth | None], settings: SceneSettings, report: Reconstruction
) -> list[View]:
    """`stated` has an entry for each view."""
    listed = [(view, depth) for view, depth in zip(views, stated, strict=True) if depth is not None]
    if not listed:
        return views
    if not settings.depth:
        report.notes.append("the depth maps are not used, as scene.depth is false")
        return views
    finder = FileFinder(root)
    problems: dict[str, list[str]] = defaultdict(list)
    usable = _of_the_right_size(_readable(listed, finder, problems), problems)
    for problem, names in problems.items():
        report.warnings.append(
            f"{len(names)} of {len(listed)} depth maps are {problem}, so their views have no depth: {examples(names)}"
        )
    if not usable:
        return views

    unit = settings.depth_unit or report.depth_unit or _usual_unit(usable[0].path)

    def in_unit(unit: float) -> list[View]:
        recipes = {found.view: _recipe(found, unit, finder) for found in usable}
        return [replace(view, depth=recipes.get(view)) for view in views]

    result = in_unit(unit)
    if factor := better_depth_scale([view for view in result if view.has_depth]):
        stated_unit, fitted_unit = unit, float(f"{unit * factor:.3g}")
        mismatch = f"the depth maps fit the poses with scene.depth_unit={fitted_unit:g}, and not with {stated_unit:g}"
        if settings.depth_unit is None:
            unit, result = fitted_unit, in_unit(fitted_unit)
            report.notes.append(f"{mismatch}; the fitted unit is used")
        else:
            report.warnings.append(mismatch)
    report.is_metric = not factor and settings.depth_unit is None
    width, height = usable[0].size
    report.notes.append(f"{len(usable):,} views have depth, from maps of {width} x {height} in steps of {unit:.3g}")
    return result


def _readable(listed: list[tuple[View, ShotDepth]], finder: FileFinder, problems: dict[str, list[str]]) -> list[_Found]:
    paths = [finder.find(depth.name) for _, depth in listed]
    outcomes = list(thread_map(_size_or_problem, paths))
    found = []
    for (view, depth), path, outcome in zip(listed, paths, outcomes, strict=True):
        if isinstance(outcome, str):
            problems[outcome].append(depth.name)
        elif path is not None:
            found.append(_Found(view, depth, path, outcome))
    return found


def _size_or_problem(path: Path | None) -> tuple[int, int] | str:
    if path is None:
        return "missing"
    try:
        depth = read_depth(path)
    except UnusableDepthError as error:
        return error.problem
    return (depth.shape[1], depth.shape[0]) if depth.any() else "empty"


def _of_the_right_size(maps: list[_Found], problems: dict[str, list[str]]) -> list[_Found]:
    """A map has its camera's shape, and the size of that camera's other maps."""
    sizes: dict[tuple[int, int], Counter[tuple[int, int]]] = defaultdict(Counter)
    for found in maps:
        if _has_shape(_rotated_size(found), _camera_size(found)):
            sizes[_camera_size(found)][_rotated_size(found)] += 1
    right = []
    for found in maps:
        counts = sizes[_camera_size(found)]
        width, height = counts.most_common(1)[0][0] if counts else _camera_size(found)
        if _rotated_size(found) == (width, height):
            right.append(found)
        else:
            wanted = (
                f"{width} x {height} like the others" if counts else f"the shape of their {width} x {height} camera"
            )
            problems[f"{found.size[0]} x {found.size[1]}, not {wanted}"].append(found.stated.name)
    return right


def _camera_size(found: _Found) -> tuple[int, int]:
    camera = found.stated.camera.lens if found.stated.camera else found.view.recipe.lens or found.view.camera
    return camera.width, camera.height


def _orientation(found: _Found) -> int:
    """A map may be stored as its photo is, or already rotated."""
    return 1 if _has_shape(found.size, _camera_size(found)) else found.view.recipe.orientation


def _rotated_size(found: _Found) -> tuple[int, int]:
    return found.size if _orientation(found) < 5 else (found.size[1], found.size[0])


def _has_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) < max(_MAX_STRETCH, 1 / min(size))


def _usual_unit(path: Path) -> float:
    """Millimetres, as in nerfstudio, but for floating-point maps that can only hold metres."""
    depth = read_depth(path)
    is_float = read_stored_depth(path).dtype.kind == "f"
    return 1.0 if is_float and np.median(depth[depth > 0]) < _MAX_METRES else _MILLIMETRE


def _recipe(found: _Found, unit: float, finder: FileFinder) -> DepthRecipe:
    confidence = finder.find(found.stated.confidence_name) if found.stated.confidence_name else None
    return DepthRecipe(found.path, unit, found.stated.camera, confidence, _orientation(found))
