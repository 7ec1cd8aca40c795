"""scripts/export.py's page to share."""

import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from apps.asking.views import find_view
from apps.export.gaussians import in_chosen_colors, usable_rows
from apps.export.page.answers import PageAnswers, find_answers
from apps.export.page.arrays import pack
from apps.export.page.document import html_document
from apps.export.page.harmonics import COLOR_AXES, PackedHarmonics, degree_of, pack_harmonics
from apps.export.page.own_frame import in_own_frame, is_georeferenced
from apps.export.page.splats import pack_splats
from apps.export.page.viewpoints import find_viewpoints
from apps.export.settings import ExportSettings
from apps.export.target import export_target, file_result
from runs.run import Run
from utils.user_error import UserError

DEFAULT_TITLE = "3D scene"
MOST_GAUSSIANS = 4096 * 2048  # the page's textures
_HARMONICS_UNITS_BYTES = 400


@torch.no_grad()
def export_page(run: Run, settings: ExportSettings, inputs: Sequence[Path] = ()) -> Path:
    """Work on the run's device, and return the file."""
    target = export_target(run, settings, f"{settings.color}.html")
    result = file_result(settings, target, inputs)
    start = None if settings.start is None else find_view(run, settings.start).camera
    model, usable = in_chosen_colors(run, settings), usable_rows(run.model)
    if not 0 < (count := int(usable.sum())) <= MOST_GAUSSIANS:
        raise UserError(f"run '{run.folder}' has {count:,} Gaussians; a page takes from 1 to {MOST_GAUSSIANS:,}.")
    model = model if usable.all() else model.select(usable)

    answers = find_answers(run, settings.phrases)
    viewpoints = find_viewpoints(run, answers, settings.up, start)
    if is_georeferenced(model):
        model, viewpoints = in_own_frame(model, viewpoints)
    splats = pack_splats(model, answers.superpoints[usable])
    scene = {
        "count": count,
        "center": splats.center.tolist(),
        "units": splats.units,
        "background": model.background,
        "near": model.near,
        "antialiased": model.antialiased,
        **viewpoints.described(splats.center),
        "regionBytes": answers.regions.shape[1],
        "objects": answers.objects,
        "listed": answers.listed,
        "words": answers.words,
        "missing": answers.missing,
    }
    title, arrays = settings.title or DEFAULT_TITLE, splats.arrays | {"regions": pack(answers.regions)}
    room_bytes = 1e6 * settings.megabytes - len(html_document(title, scene, arrays)) - _HARMONICS_UNITS_BYTES
    harmonics = pack_harmonics(model.sh[splats.order], room_bytes, settings.sh_degree)
    scene["harmonics"] = {"degree": harmonics.degree, "axes": (harmonics.step * COLOR_AXES).flatten().tolist()}
    document = html_document(title, scene, arrays | {"harmonics": harmonics.text})
    with result.writing() as stage:
        (stage / target.name).write_bytes(document)
    _report(run, settings, len(document) / 1e6, harmonics, answers)
    return target


def _report(
    run: Run, settings: ExportSettings, megabytes: float, harmonics: PackedHarmonics, answers: PageAnswers
) -> None:
    kept = f"harmonics of degree {harmonics.degree}"
    if harmonics.degree:
        kept += f" in steps of 1/{1 / harmonics.step:.0f}"
    if settings.sh_degree is None and harmonics.degree < (trained := degree_of(run.model.sh)):
        kept += f". Degree {trained} does not fit megabytes={settings.megabytes:g}; sh_degree={trained} keeps it"
    print(f"The page is {megabytes:.3g} MB, with {kept}.")
    if answers.objects:
        print(f"Its list of things and structure has {len(answers.listed):,} rows, with parts on request.")
    if answers.words:
        found = sum("region" in word for word in answers.words)
        print(f"Its search knows {len(answers.words):,} words, and finds {found:,}. Add more with phrases=[...].")
    if answers.missing:
        print(answers.missing)
    if not run.cameras and settings.up is None:
        print("The model has no cameras to tell which way is up. If the page is tilted, give up=[X,Y,Z].")
    if megabytes > settings.megabytes:
        way_out = "Lower sh_degree" if harmonics.degree else "Crop the scene, or train with a smaller densify.budget"
        print(f"warning: the page cannot be brought to megabytes={settings.megabytes:g}. {way_out}.", file=sys.stderr)
