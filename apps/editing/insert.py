"""Bringing an extracted thing of another run into a scene."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from apps.asking.views import index_of
from apps.editing import corrections
from apps.editing.assets import is_asset
from apps.editing.foreign_features import in_channels_of
from apps.editing.motion import box_of
from apps.editing.operations import Edited, with_model
from apps.editing.standing import Destination, standing_point
from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable, Role
from gaussian_model.transform import transformed
from runs.palette import spread_rows
from runs.run import Run, TeacherIdentity
from semantics.field import NEGATIVES, FeatureField
from semantics.up_direction import up_of
from teachers.phrases import has_text_space
from utils.upright_rotation import upright_rotation
from utils.user_error import UserError

_SURE_VIEWS = 100  # for an object that the user vouches for
_NAMELESS = "inserted thing"


def insert(run: Run, other: Run, place: Destination, scale: float = 1.0, name: str | None = None) -> Edited:
    """It stands upright, with the middle of its base at the place. Its Gaussians come after those that were there."""
    if other.cameras and not is_asset(other):
        raise UserError(f"'{other.folder}' is a whole scene. Cut the thing out first, with edit=\"extract PHRASE\".")
    other = replace(other, model=other.model.to(run.model.means.device))
    search, own_name = index_of(other).objects, None
    if search is not None:
        own_name = max(search.things or search.catalog.objects, key=lambda each: len(each.indices)).name
        name = name or (None if search.things else own_name)  # a part becomes a thing
    thing, size = _placed(run, other, place, scale)
    thing = replace(thing, objects=None if search is None else search.catalog.table.only(search.catalog.ids))
    looks = None
    notes = [f"It is {' x '.join(f'{side:.3g}' for side in size)} in this scene's unit."]
    if run.model.features is None:
        thing = replace(thing, features=None, objects=None)
    elif _space_of(run.teacher, run.model) != _space_of(other.teacher, thing):
        name = name or own_name or _NAMELESS
        thing = replace(thing, features=_stand_in(run, name).expand(len(thing), -1), decoder=None, objects=None)
        finder = f"the name '{name}'" if run.model.objects is not None or _is_word(run, name) else "a click"
        notes.append(f"It has no features of this scene's teacher, so {finder} finds it, and its looks do not.")
    elif thing.features is not None and thing.objects is None:
        looks = thing.decode(thing.features.nanmean(dim=0, keepdim=True))
    if run.model.objects is not None and thing.objects is None:
        thing = replace(thing, objects=_one_object(thing, run.model.objects, looks))
    model = _joined(run.model, thing)
    sources = torch.arange(len(model), device=model.means.device)
    rows = sources >= len(run.model)
    inserted = with_model(run, model)
    if name and model.objects is not None:
        inserted = corrections.name(inserted, rows, name).run
    return Edited(inserted, len(thing), rows, sources.masked_fill(rows, -1), tuple(notes))


def _placed(run: Run, other: Run, place: Destination, scale: float) -> tuple[GaussianModel, list[float]]:
    """Its means are from the scene's origin. With it comes its length, width and height."""
    box = box_of(other.model, torch.ones_like(other.model.invented), up_of(other))
    ours, theirs = (torch.from_numpy(upright_rotation(up_of(each).tolist(), "z")) for each in (run, other))
    matrix, base = ours.T @ theirs, box.center - box.size[2] / 2 * box.rotation[:, 2]
    matrix[:3, :3] *= scale
    point = standing_point(run, place, scale * box.size)
    matrix[:3, 3] = point - point.new_tensor(run.model.origin) - matrix[:3, :3] @ base
    thing = transformed(other.model, matrix)
    return replace(thing, means=thing.means + thing.means.new_tensor(thing.origin)), (scale * box.size).tolist()


def _space_of(teacher: TeacherIdentity | None, model: GaussianModel) -> tuple | None:
    if model.features is None:
        return None
    keys = teacher or {}
    return keys.get("model") or keys.get("name"), keys.get("fingerprint"), model.channels


def _is_word(run: Run, name: str) -> bool:
    """Whether the features must carry the name, since no object can."""
    return run.model.objects is None and name != _NAMELESS and has_text_space(run.teacher)


def _stand_in(run: Run, name: str) -> Tensor:
    """[1, C], as far from the scene's mean feature as its own are.

    Any two phrases are far more alike than a phrase and a picture, so the name's own embedding would answer them all.
    """
    field = FeatureField.of(run)
    usual = F.normalize(run.model.decode(field.features[spread_rows(len(run.model))]).nan_to_num(0, 0, 0), dim=1)
    if _is_word(run, name):
        direction = field.embed_queries([name]) - field.embed(NEGATIVES).mean(dim=0)
    else:
        direction = torch.randn(usual[:1].shape, generator=torch.Generator().manual_seed(len(run.model))).to(usual)
    return usual.mean(dim=0) + (usual - usual.mean(dim=0)).norm(dim=1).median() * F.normalize(direction)


def _joined(scene: GaussianModel, thing: GaussianModel) -> GaussianModel:
    """The scene's columns are zero for the thing, whose own are dropped."""
    if scene.objects is not None and thing.objects is not None:
        unseen = thing.objects.unseen  # nothing lies below it now, since it stands on what was seen of it
        unseen = None if unseen is None else unseen * unseen.new_tensor([1, 0])
        own, theirs = scene.objects.beside(replace(thing.objects, unseen=unseen))
        scene, thing = replace(scene, objects=own), replace(thing, objects=theirs)
    if scene.features is not None:
        scene, thing = in_channels_of(scene, thing)
    count = max(scene.sh.shape[1], thing.sh.shape[1])
    scene, thing = (replace(each, sh=F.pad(each.sh, (0, 0, 0, count - each.sh.shape[1]))) for each in (scene, thing))
    columns = {key: column.new_zeros(len(thing), *column.shape[1:]) for key, column in scene.columns.items()}
    return scene.joined(replace(thing, columns=columns))


def _one_object(thing: GaussianModel, like: ObjectTable, looks: Tensor | None) -> ObjectTable:
    """For Gaussians that come without objects. Without `looks`, [1, C], it suits any phrase as the usual one does."""
    weights = thing.opacity_logits.sigmoid().nan_to_num(0) * like.weights.mean()
    one = weights.new_ones(1)
    return ObjectTable(
        superpoints=torch.zeros_like(weights, dtype=torch.int64),
        weights=weights,
        members=one.bool()[None],
        whole_weights=weights.sum()[None],
        pooled=like.pooled.mean(dim=0, keepdim=True) if looks is None else F.normalize(looks),
        crops=one.new_zeros(1, 0),
        views=_SURE_VIEWS * one,
        support=one,
        areas=like.areas.median() * one,
        up=like.up,
        roles=one.byte() * Role.THING,
    )
