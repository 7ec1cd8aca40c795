"""A trained run, for notebooks and robots. docs/python.md describes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from apps.asking.views import index_of
from apps.editing.edit_steps import apply_step, apply_whole, edit_run, save_edited
from apps.editing.insert import insert
from apps.editing.motion import Motion
from apps.editing.paint import Color
from apps.editing.standing import first_of, read_place
from apps.editing.step_words import EditStep
from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from apps.rendering.strips import render_decoded
from feature3dgs import arguments
from rasterizer import Camera, Rendering
from runs.colors import label_colors, painted
from runs.open import open_run
from runs.run import Run
from semantics.field import THRESHOLD, FeatureField
from semantics.grammar import Example, Pixel, Place, Placed, parse
from semantics.objects.catalog import SceneObject
from semantics.select import label, select
from semantics.selection import Selection
from teachers.custom import CustomTeacher, checked_teacher, with_teacher
from teachers.pictures import Picture
from utils.expose import exposed
from utils.machine_errors import machine_errors_as_user_errors
from utils.pick_device import pick_device
from utils.user_error import UserError
from utils.without_autocast import methods_without_autocast, without_autocast

if TYPE_CHECKING:
    from apps.locating.locator import Locator

__all__ = ["Camera", "Match", "Rendering", "SceneObject", "TrainedScene", "UserError", "load"]


Match = Selection
Chosen = Match | SceneObject | Tensor  # a tensor is bool [N]
What = Chosen | str | Path | Sequence[Chosen | str | Path]
Numbers = Sequence[float] | Tensor | np.ndarray


@methods_without_autocast
class TrainedScene:
    """Wherever a camera is taken, a photo's name will do. Nothing changes a scene: an edit gives a new one."""

    def __init__(self, run: Run) -> None:
        self._run, self._model, self._index = run, run.model, index_of(run)
        self.cameras: dict[str, Camera] = {named.name: named.camera for named in run.cameras}

    def __repr__(self) -> str:
        return f"<{self._run.summary()}>"

    @property
    def positions(self) -> Tensor:
        """float64 [N, 3]: the Gaussians' centres in the capture's frame."""
        means = self._model.means.double()
        return means + means.new_tensor(self._model.origin)

    def features(self, rows: Tensor | None = None) -> Tensor:
        """[N, C] in the teacher's channels, or only those at `rows`."""
        stored = self._field.features
        return self._model.decode(stored if rows is None else stored[arguments.indices(rows, self._model)])

    def gaussians(self) -> dict[str, Any]:
        """Copies, as `rasterize`'s keywords less the camera. Means are from `origin`, and features need `decode`."""
        model = self._model
        return {
            "means": model.means.clone(),
            "quats": model.quats.clone(),
            "scales": model.log_scales.exp(),
            "opacities": model.opacity_logits.sigmoid(),
            "colors": model.sh.clone(),
            "features": None if model.features is None else model.features.clone(),
            "background": model.means.new_tensor(model.background),
            "near": model.near,
            "antialiased": model.antialiased,
        }

    @property
    def origin(self) -> tuple[float, float, float]:
        """Zero, unless the capture lies too far from its own origin for float32."""
        return self._model.origin

    def decode(self, features: Tensor) -> Tensor:
        """Stored features [..., D] in the teacher's channels, [..., C]."""
        stored = self._field.features
        if not isinstance(features, Tensor) or features.shape[-1:] != stored.shape[1:]:
            raise UserError(f"features is {arguments.shown(features)}; give a tensor [..., {stored.shape[1]}].")
        return self._model.decode(features.to(stored))

    @property
    def columns(self) -> dict[str, Tensor]:
        """[N, ...] each, as terms and strategies added them."""
        return dict(self._model.columns)

    @property
    def parameters(self) -> dict[str, Tensor]:
        """The terms' own, by "<term>.<parameter>"."""
        return dict(self._model.parameters)

    def render(self, camera: Camera | str, *, features: bool = False) -> Rendering:
        """One of `cameras` has its photo's exposure. `features` come in the teacher's channels, [C, H, W]."""
        camera = self._camera(camera)
        gains = next((named.exposure for named in self._run.cameras if named.camera is camera), None)
        seen = (
            render_decoded(self._field.model, camera) if features else self._model.render(camera, with_features=False)
        )
        return replace(seen, rgb=exposed(seen.rgb, gains))

    def embed(self, phrases: str | Sequence[str]) -> Tensor:
        """Unit-length [P, C], or [C] for one string."""
        embeddings = self._field.embed(arguments.texts("phrases", phrases))
        return embeddings[0] if isinstance(phrases, str) else embeddings

    @property
    def objects(self) -> list[SceneObject]:
        """All of them, nested ones included, best supported first."""
        return list(self._field.needs_objects("scene.objects").catalog.objects)

    @property
    def things(self) -> list[SceneObject]:
        """The whole things, which share no Gaussian."""
        return list(self._field.needs_objects("scene.things").things)

    @property
    def structure(self) -> list[SceneObject]:
        """The floor, the walls and the ceiling."""
        return list(self._field.needs_objects("scene.structure").structure)

    @machine_errors_as_user_errors()
    def query(
        self,
        phrase: str | Picture,
        threshold: float = THRESHOLD,
        *,
        on_top_of: Place | None = None,
        nearest_to: Place | None = None,
        view: Camera | str | None = None,
    ) -> Match:
        """By words, a picture or an embedding. A place is words, an object, a match or a point.

        Left, right, in front and behind are meant from `view`, or else from the middle of the cameras.
        """
        camera = None if view is None else self._camera(view)
        question = parse(phrase, view=camera) if isinstance(phrase, str) else Example(phrase)
        if on_top_of is not None or nearest_to is not None:
            question = Placed(question, on_top_of, nearest_to, camera)
        return select(self._index, question, arguments.threshold(threshold))

    def pick(self, camera: Camera | str, x: int, y: int) -> SceneObject | None:
        """The one object in column x and row y."""
        return self._field.needs_objects("pick").catalog.pick(self._camera(camera), *arguments.pixel(x, y))

    def click(self, camera: Camera | str, x: int, y: int, threshold: float = THRESHOLD) -> Match:
        """What resembles the pixel in column x and row y. It needs no text encoder."""
        return select(self._index, Pixel(self._camera(camera), *arguments.pixel(x, y)), arguments.threshold(threshold))

    def heat_map(self, match: Chosen, camera: Camera | str) -> Tensor:
        """[H, W] in 0..1; the object's mask is where it is above 0.5."""
        return self._field.heat_map(self._index.own(match), self._camera(camera))

    def label(self, phrases: Sequence[str], threshold: float = THRESHOLD) -> Tensor:
        """int64 [N]: the number of the phrase that suits each Gaussian, or -1."""
        return label(self._index, arguments.texts("phrases", phrases), arguments.threshold(threshold))

    def label_map(self, labels: Tensor, camera: Camera | str) -> Tensor:
        """int64 [H, W]: the label that shows most in each pixel, or -1."""
        return self._field.label_map(arguments.labels(labels, self._model), self._camera(camera))

    @machine_errors_as_user_errors()
    def locate(self, photo: Picture | str, intrinsics: Sequence[float] | None = None) -> Camera:
        """Where a new photo was taken. `intrinsics` are fx, fy, cx and cy in its pixels."""
        if not isinstance(photo, Picture | str):
            raise UserError(f"photo is {arguments.shown(photo)}; give a path, a PIL image or an array.")
        return self._locator.locate(photo, intrinsics).camera

    @machine_errors_as_user_errors()
    def select(self, what: What, threshold: float = THRESHOLD) -> Match:
        """By the edit command's words, such as "tree + stand - object 12". A list is a union."""
        if isinstance(what, str | Path):
            return select(self._index, parse(str(what)), arguments.threshold(threshold))
        if isinstance(what, list | tuple) and what and not isinstance(what[0], int | np.bool_):
            return reduce(or_, (self.select(each, threshold) for each in what))
        return self._index.own(what)

    @machine_errors_as_user_errors()
    def edit(
        self,
        steps: str | Path | Sequence[str | Path],
        threshold: float = THRESHOLD,
        *,
        fill: bool = True,
        clean: bool = True,
    ) -> "TrainedScene":
        """By the edit command's words, such as "delete red bicycle", or its files. A list is applied in turn."""
        texts = arguments.texts("steps", steps)
        return TrainedScene(edit_run(self._run, texts, arguments.threshold(threshold), fill=fill, clean=clean))

    def delete(self, what: What, *, fill: bool = True, clean: bool = True) -> "TrainedScene":
        """With `clean`, as in every edit, it follows the thing's outline; without, exactly the selection."""
        return self._edited(what, EditStep("delete", "", fill=fill), clean)

    def extract(self, what: What, *, centered: bool = False, clean: bool = True) -> "TrainedScene":
        """With `centered`, its centre is the origin and -y is up."""
        return self._edited(what, EditStep("extract", "", centered=centered), clean)

    def recolor(self, what: What, color: str | Color, *, clean: bool = True) -> "TrainedScene":
        """To a colour's name, "#ff8800", or red, green and blue in 0..1. Light and shade stay."""
        return self._edited(what, EditStep("recolor", "", arguments.color(color)), clean)

    def move(self, what: What, by: Numbers, *, fill: bool = True, clean: bool = True) -> "TrainedScene":
        """By a vector in the capture's frame."""
        return self._edited(what, EditStep("move", "", motion=Motion(arguments.vector("by", by)), fill=fill), clean)

    def rotate(
        self, what: What, degrees: float, axis: Numbers | None = None, *, fill: bool = True, clean: bool = True
    ) -> "TrainedScene":
        """Anticlockwise about an axis through its centre, by default up."""
        about = None if axis is None else arguments.vector("axis", axis)
        motion = Motion(degrees=arguments.number("degrees", degrees), axis=about)
        return self._edited(what, EditStep("move", "", motion=motion, fill=fill), clean, "rotate")

    def scale(self, what: What, factor: float, *, fill: bool = True, clean: bool = True) -> "TrainedScene":
        """About the middle of its base, so that it keeps standing."""
        motion = Motion(scale=arguments.number("factor", factor))
        return self._edited(what, EditStep("move", "", motion=motion, fill=fill), clean, "scale")

    def duplicate(self, what: What, by: Numbers, *, clean: bool = True) -> "TrainedScene":
        return self._edited(what, EditStep("duplicate", "", motion=Motion(arguments.vector("by", by))), clean)

    def crop(self, what: What, *, clean: bool = True) -> "TrainedScene":
        """Keeps all that lies in a box, or in the upright box about any other selection."""
        return self._edited(what, EditStep("crop", ""), clean)

    def name(self, what: What, name: str) -> "TrainedScene":
        """As one thing of that name. So it also merges things, or splits one off."""
        return self._edited(what, EditStep("name", "", name=arguments.text("name", name)), clean=False)

    def dismiss(self, what: What) -> "TrainedScene":
        """They are things no longer. Their Gaussians stay."""
        return self._edited(what, EditStep("dismiss", ""), clean=False)

    @machine_errors_as_user_errors()
    def insert(
        self, thing: "TrainedScene | str | Path", at: What | Numbers, *, scale: float = 1.0, name: str | None = None
    ) -> "TrainedScene":
        """An extracted scene, its run or a splat file, standing at a point or on what is selected."""
        if isinstance(thing, TrainedScene):
            other = thing._run
        else:
            other = open_run(str(arguments.path_text("thing", thing)), self._model.means.device)
        if isinstance(at, str):
            place = read_place(self._run, at, THRESHOLD)
        elif arguments.is_point(at):
            place = Motion(arguments.vector("at", at)).translation
        else:
            place = first_of(self.select(cast(What, at)), "the selection")
        factor, words = Motion(scale=arguments.number("scale", scale)).scale, name and arguments.text("name", name)
        return TrainedScene(apply_whole(self._run, "insert", lambda run: insert(run, other, place, factor, words)))

    def clean(self) -> "TrainedScene":
        """Without its floaters."""
        return self.edit("clean")

    @machine_errors_as_user_errors()
    def upright(self, up: Numbers | None = None) -> "TrainedScene":
        """Rotated until -y is up. `up` is its up direction now, which by default is found."""
        given = None if up is None else list(arguments.vector("up", up))
        return TrainedScene(edit_run(self._run, ["upright"], up=given))

    @property
    def invented(self) -> Tensor:
        """bool [N]: the Gaussians that a fill made up."""
        return self._model.invented.clone()

    @machine_errors_as_user_errors()
    def save(self, output: str | Path | None = None) -> Path:
        """As a new run, by default in outputs/edited/<time>."""
        return save_edited(self._run, arguments.path_text("output", output))

    @machine_errors_as_user_errors()
    def export(self, output: str | Path, *, labels: Tensor | None = None, **keys: Any) -> Path:
        """With the export command's keys. With `labels` [N], each Gaussian is painted in its label's colour."""
        from feature3dgs.cli.keywords import settings_of

        if (target := arguments.path_text("output", output)) is None:
            raise UserError('output is None; give a file, such as "scene.spz", or a folder.')
        model, color = self._model, keys.get("color", "rgb")
        if labels is not None and color in ("rgb", "labels"):
            model, keys["color"] = painted(model, label_colors(arguments.labels(labels, model))), "rgb"
        elif labels is not None or color == "labels":
            raise UserError(f"color is '{color}' and labels is {arguments.shown(labels)}; give only labels, [N].")
        chosen = keys["object"] if isinstance(keys.get("object"), SceneObject | Selection) else None
        if chosen is not None:
            self._index.own(chosen)  # refuses one of another scene
            keys["object"] = chosen.id if isinstance(chosen, SceneObject) else "match"
        settings = settings_of(ExportSettings, keys | {"output": target})
        return export_run(replace(self._run, model=model), settings, chosen=chosen)

    @machine_errors_as_user_errors()
    def evaluate(self, **keys: Any) -> dict[str, Any]:
        """What evaluation.json would hold, for the evaluate command's keys."""
        from apps.evaluation.report import evaluate
        from apps.evaluation.settings import EvaluateSettings
        from feature3dgs.cli.keywords import settings_of

        field = None if self._model.features is None else self._field
        return evaluate(self._run, settings_of(EvaluateSettings, keys), field)

    @property
    def _field(self) -> FeatureField:
        return self._index.field

    @cached_property
    def _locator(self) -> "Locator":
        from apps.locating.locator import Locator

        return Locator(self._run)

    def _camera(self, camera: Camera | str) -> Camera:
        return arguments.camera(camera, self._run)

    @machine_errors_as_user_errors()
    def _edited(self, what: What, step: EditStep, clean: bool, verb: str | None = None) -> "TrainedScene":
        selection, verb = self.select(what), verb or step.operation
        if isinstance(what, str) and not selection.matched:
            raise UserError(f"nothing matched '{what}', so there is nothing to {verb}. Try other words.")
        return TrainedScene(apply_step(self._run, step, selection, f"{verb} a selection", clean=clean))


@machine_errors_as_user_errors()
@without_autocast()
def load(
    run: str | Path | None = None,
    *,
    device: str | torch.device = "auto",
    iteration: int | None = None,
    teacher: CustomTeacher | None = None,
    run_axes: str | None = None,
) -> TrainedScene:
    """A run, a model folder of the original Feature 3DGS, or a PLY; by default the newest run under outputs/.

    A run that was trained with a teacher of your own needs that `teacher` again for phrases that it has not cached.
    """
    teacher = None if teacher is None else checked_teacher(teacher)
    with torch.cuda.device(torch.cuda.current_device() if torch.cuda.is_available() else -1):
        chosen = pick_device(str(device))  # which would otherwise change the caller's current GPU
    opened = open_run(arguments.path_text("run", run), chosen, iteration, run_axes)
    return TrainedScene(replace(opened, teacher=with_teacher(opened.teacher, teacher)))
