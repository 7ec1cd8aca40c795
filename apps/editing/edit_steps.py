"""The `edit` key: steps in words, or the original's edit files, applied to a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from apps.asking.files import folder_name
from apps.asking.views import index_of
from apps.editing import corrections, operations
from apps.editing.edit_file import EditFile, apply_edit_file
from apps.editing.insert import insert
from apps.editing.operations import Edited
from apps.editing.regroup import without_lost_objects
from apps.editing.standing import read_place
from apps.editing.step_words import FILE_SUFFIXES, WHOLE_SCENE_STEPS, EditStep, Insertion, read_step, rejoined, verb_of
from gaussian_model.model import GaussianModel
from runs.open import open_run
from runs.private_paths import without_private_paths
from runs.run import Run
from runs.save import holds_run, new_run_folder, save_description, save_model
from scene.prepare.solved_model import hand_on_poses
from semantics.field import THRESHOLD, FeatureField
from semantics.grammar import parse
from semantics.index import with_things
from semantics.select import select
from semantics.selection import Selection
from utils.result_folder import ResultFolder
from utils.user_error import UserError


def edit_run(
    run: Run,
    steps: Sequence[str],
    threshold: float = THRESHOLD,
    *,
    fill: bool = True,
    clean: bool = True,
    up: list[float] | None = None,
) -> Run:
    """The run with each step applied in turn. Nothing is written but the phrases' embeddings."""
    read = [(text, read_step(text)) for text in rejoined(steps)]
    if up is not None and EditStep("upright", "") not in [step for _, step in read]:
        raise UserError(f"up is {up}, which needs edit=upright.")
    for text, step in read:
        if isinstance(step, EditFile):
            run = _by_file(run, step, text)
            continue
        if isinstance(step, Insertion):
            other, place = open_run(step.run, run.model.means.device), read_place(run, step.place, threshold)
            run = apply_whole(run, text, partial(insert, other=other, place=place, scale=step.scale, name=step.name))
            continue
        if step.operation in WHOLE_SCENE_STEPS:
            is_clean = step.operation == "clean"
            run = apply_whole(
                run, text, operations.without_floaters if is_clean else partial(operations.upright, up=up)
            )
            continue
        if " and " in step.target.replace(" and the ", " ") and " + " not in step.target:
            print(f"'{step.target}' is read as one phrase. For several things, write + in place of 'and'.")
        selection = select(index_of(run), parse(step.target), threshold)
        run = apply_step(run, replace(step, fill=fill and step.fill), selection, text, clean=clean)
    return run


def apply_whole(run: Run, text: str, operation: Callable[[Run], Edited]) -> Run:
    """An edit that selects nothing. It prints what it did."""
    edited = operation(_with_edit_listed(with_things(run), text))
    if len(edited.run.model) == 0:
        raise UserError(f"no camera of '{run.folder}' sees any of its Gaussians. Put back its own cameras.json.")
    count = max(len(run.model), len(edited.run.model))
    print(f"{text}: {edited.count:,} of {count:,} Gaussians", *edited.notes, sep="\n  ")
    return edited.run


def apply_step(run: Run, step: EditStep, selection: Selection, text: str, *, clean: bool) -> Run:
    """On Gaussians that are already chosen. It prints what it did."""
    edited = applied(run, step, selection, text, clean=clean)
    line = "; ".join([f"{text}: {edited.count:,} of {len(run.model):,} Gaussians", *selection.matches])
    print(line, *edited.notes, sep="\n  ")
    return edited.run


def applied(run: Run, step: EditStep, selection: Selection, text: str, *, clean: bool) -> Edited:
    """The same in silence. `text` is how the new run's config lists it."""
    if selection.is_exact:
        step, clean = replace(step, fill=False), False
    check_matched(selection.matched, text)
    edited = _operation(_with_edit_listed(with_things(run), text), step, selection, clean)
    _check_left(edited.run.model, text)
    return edited


def check_matched(matched: bool, text: str) -> None:
    if not matched:
        raise UserError(f"nothing matched in the edit '{text}'. Try other words, or a click: VIEW@X,Y.")


def edited_frames_folder(run: Run, path: str, steps: Sequence[str]) -> Path:
    """Where render.py puts an edit's frames by default, beside the unedited ones."""
    names = [Path(step).stem if step.lower().endswith(FILE_SUFFIXES) else step for step in steps]
    return run.folder / "renders" / folder_name(f"{Path(path).stem} {'+'.join(names)}")


def check_output(output: str | None) -> None:
    if output is not None and holds_run(Path(output).expanduser()):
        raise UserError(f"output '{output}' already holds a run. Choose another folder.")


def save_edited(run: Run, output: str | None) -> Path:
    """Write the run to a new folder, by default outputs/edited/<time>, without a word that was typed or asked."""
    check_output(output)
    if edits := run.config.get("edits"):
        run = replace(run, config=run.config | {"edits": [verb_of(str(text)) for text in edits]})
    run = without_private_paths(replace(run, model=without_lost_objects(run.model)))
    folder = new_run_folder(None, "edited") if output is None else Path(output).expanduser()
    with ResultFolder(folder, "edit", is_replaceable=False).writing() as stage:
        save_description(stage, run.config, run.cameras)
        save_model(stage, run.iteration, run.model, run.palette, run.teacher)
        hand_on_poses(run.folder, stage)
    return folder


def _operation(run: Run, step: EditStep, selection: Selection, clean: bool) -> Edited:
    rows, fixed = selection.rows, selection.fixed
    match step.operation:
        case "delete":
            return operations.delete(run, rows, fill=step.fill, clean=clean, fixed=fixed)
        case "extract":
            return operations.extract(run, rows, centered=step.centered, clean=clean, fixed=fixed)
        case "recolor":
            return operations.recolor(run, rows, step.color, clean=clean, fixed=fixed)
        case "move":
            return operations.move(run, rows, step.motion, fill=step.fill, clean=clean, fixed=fixed)
        case "duplicate":
            return operations.duplicate(run, rows, step.motion, clean=clean, fixed=fixed)
        case "name":
            return corrections.name(run, rows, step.name)
        case "dismiss":
            return corrections.dismiss(run, rows)
        case _:
            return operations.crop(run, rows, box=selection.region, clean=clean, fixed=fixed)


def _by_file(run: Run, file: EditFile, text: str) -> Run:
    """By the original's rule, which has no outline and no fill."""
    model, count = apply_edit_file(FeatureField.of(with_things(run)), file)
    check_matched(count > 0, text)
    _check_left(model, text)
    print(f"{text}: {count:,} of {len(run.model):,} Gaussians")
    return operations.with_model(_with_edit_listed(run, text), model)


def _with_edit_listed(run: Run, text: str) -> Run:
    return replace(run, config=run.config | {"edits": [*run.config.get("edits", []), text]})


def _check_left(model: GaussianModel, text: str) -> None:
    if len(model) == 0:
        raise UserError(f"the edit '{text}' leaves no Gaussian. Select less: a smaller box, or a higher threshold.")
