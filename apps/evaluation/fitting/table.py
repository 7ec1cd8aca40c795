"""All that the fit needs of a labelled run, small enough to keep: no Gaussian, photo or embedding."""

from __future__ import annotations

import lzma
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import safetensors.torch
import torch
from torch import Tensor

from apps.evaluation.label_scores import as_rendered
from apps.evaluation.labels import label_camera, read_labels
from apps.evaluation.questions import QUESTIONS_FILE, read_questions
from apps.evaluation.rooms.box_file import BOXES_FILE, read_boxes
from gaussian_model.object_table import ObjectTable
from runs.run import Run
from scene.capture import View
from semantics.blend import gather
from semantics.field import FeatureField
from semantics.objects.boxes import rows_inside
from semantics.objects.catalog import Catalog
from semantics.objects.choice import Choice, Chooser
from semantics.objects.likeness import Likeness, Similarities
from semantics.objects.weights import Weights, weights_of
from utils.atomic_write import write_bytes
from utils.sum_by import sum_by
from utils.user_error import UserError

SUFFIX = ".safetensors.xz"
_SIMILARITY_STEPS, _INSIDE_STEPS = 32, 31  # to a unit
_COARSE_STEP, _NEAR_BEST = 8, 0.5  # in those steps; of the way from the median similarity to the best
_MASS_STEPS = 1024  # to the mean superpoint: so few that float32 sums are exact, in any order
_OCTAVE_STEPS, _LEAST_WEIGHT = 12, 2.0**-20  # of a superpoint's blend weight, as a fraction of a view


@dataclass(frozen=True)
class Table:
    """O objects of P superpoints, Q phrases, and M masks in V views. Superpoints of the same objects are merged."""

    members: Tensor  # bool [P, O]
    masses: Tensor  # float16 [P]
    traits: Tensor  # float16 [3, O]: views, support and areas
    own: Tensor  # int8 [2, Q, O]: similarities, in steps
    negatives: Tensor  # float16 [O, 2]
    plainness: Tensor  # [Q]
    is_present: Tensor  # bool [Q]
    shown: Tensor  # uint8 [V, P]: blend weights, in steps of their logarithm
    inside: Tensor  # uint8 [M, P]: the fraction of that weight in the mask, in steps
    masks: Tensor  # int64 [2, M]: each one's phrase and view
    mask_areas: Tensor  # [M], as fractions of the view

    def choose(self, weights: Weights, noise: Tensor | float = 0.0) -> tuple[Choice, Tensor]:
        """For the labelled phrases, which come first; and the presence of the absent ones. `noise` is [O, 2]."""
        self._chooser.use(weights)
        own, negatives, plainness, is_picture = vars(self.similarities).values()
        labelled, absent = (
            Similarities(own[rows] + noise, negatives, plainness[rows], is_picture[rows])
            for rows in (self.is_present, ~self.is_present)
        )
        return self._chooser.choose(labelled, strictness=1.0), self._chooser.scores(absent)[2]

    @cached_property
    def _chooser(self) -> Chooser:
        """Superpoints stand in for the Gaussians, and there is no model: choosing needs no geometry."""
        members, masses, unused = self.members.T.contiguous(), self.masses.float(), torch.empty(0)
        masses = (masses * _MASS_STEPS).ceil() / _MASS_STEPS
        views, support, areas = self.traits.double()
        superpoints, sizes = torch.arange(len(masses)), members.float() @ masses
        objects = ObjectTable(superpoints, masses, members, sizes, unused, unused, views, support, areas, unused)
        return Chooser(Catalog(cast(Any, None), objects, lambda _: None), weights_of(None))

    @cached_property
    def similarities(self) -> Similarities:
        own = self.own.permute(1, 2, 0).contiguous().double() / _SIMILARITY_STEPS
        return Similarities(own, self.negatives.double(), self.plainness.double(), torch.zeros_like(self.is_present))

    def ious(self, selected: Tensor) -> Tensor:
        """[M], estimated from blend weights, for each labelled phrase's superpoints [Q, P] in 0..1."""
        (phrases, views), (shown, inside) = self.masks, self._blend_weights
        shared = (selected[phrases] * inside).sum(dim=1)
        return shared / ((selected.double() @ shown.T)[phrases, views] + self.mask_areas - shared)

    @cached_property
    def _blend_weights(self) -> tuple[Tensor, Tensor]:
        shown = _LEAST_WEIGHT * 2 ** (self.shown.double() / _OCTAVE_STEPS) * (self.shown > 0)
        return shown, shown[self.masks[1]] * self.inside / _INSIDE_STEPS

    def write(self, file: Path) -> None:
        columns = {field.name: getattr(self, field.name).contiguous() for field in fields(self)}
        write_bytes(file, lzma.compress(safetensors.torch.save(columns)))


def read_tables(folder: Path) -> dict[str, Table]:
    """By name."""
    tables = {}
    for file in folder.glob(f"*{SUFFIX}"):
        try:
            tables[file.name.removesuffix(SUFFIX)] = Table(**safetensors.torch.load(lzma.decompress(file.read_bytes())))
        except (OSError, TypeError, lzma.LZMAError, safetensors.SafetensorError) as error:
            raise UserError(f"cannot read the table '{file}': {error}. Make it again, with runs=DIR.") from None
    if not tables:
        raise UserError(f"tables '{folder}' holds no *{SUFFIX}. Give the folder tables/ of an earlier fit.")
    return tables


@torch.no_grad()
def table_of(run: Run, labels_folder: Path, photos: Mapping[str, View]) -> Table:
    """`photos` are the capture's views, by the run's names, for their lenses."""
    field = FeatureField.of(run)
    catalog = field.needs_objects("fitting").catalog
    members, merged = (catalog.members.T > 0).unique(dim=0, return_inverse=True)
    is_room = (labels_folder / BOXES_FILE).is_file()
    views = [_in_boxes(run, catalog, labels_folder)] if is_room else list(in_masks(run, labels_folder, photos))
    present = list(dict.fromkeys(phrase for view in views for phrase in view.phrases))
    if not present:
        raise UserError(f"every mask in '{labels_folder}' is empty, so there is nothing to fit to.")
    file = labels_folder / QUESTIONS_FILE
    phrases = present + (read_questions(file, present).absent if file.is_file() else [])

    shown, inside = [], []
    for view in views:
        sums = sum_by(merged[catalog.table.superpoints], view.weights, len(members)).T.cpu()
        shown.append(_OCTAVE_STEPS * (sums[0] / _LEAST_WEIGHT).clamp_min(1).log2())
        inside.append(_INSIDE_STEPS * (sums[1:] / sums[0]).where(sums[0] > _LEAST_WEIGHT, 0))
    masks = [(phrases.index(phrase), number) for number, view in enumerate(views) for phrase in view.phrases]

    likeness = Likeness(catalog.table, catalog.ids, field.vocabulary[1])
    each = [likeness.similarities(embedding) for embedding in field.embed_queries(phrases)]
    return Table(
        members=members.cpu(),
        masses=sum_by(merged, catalog.masses[:, None] / catalog.masses.mean(), len(members))[:, 0].half().cpu(),
        traits=torch.stack([catalog.views, catalog.support, catalog.areas]).half().cpu(),
        own=_quantised(torch.stack([one.own for one in each]).permute(2, 0, 1).cpu()),
        negatives=each[0].negatives.half().cpu(),
        plainness=torch.stack([one.plainness for one in each]).cpu(),
        is_present=torch.arange(len(phrases)) < len(present),
        shown=torch.stack(shown).round().byte(),
        inside=torch.cat(inside).round().byte(),
        masks=torch.tensor(masks).T,
        mask_areas=torch.cat([view.areas for view in views]),
    )


class _LabelledView(NamedTuple):
    phrases: list[str]  # of its K masks
    weights: Tensor  # [N, 1 + K]: each Gaussian's blend weight in the view and in each mask, as fractions of the view
    areas: Tensor  # [K] on the CPU, likewise


def in_masks(run: Run, folder: Path, photos: Mapping[str, View]) -> Iterator[_LabelledView]:
    by_view = defaultdict(list)
    for label in read_labels(folder, run.cameras)[1]:
        if label.mask.any():
            by_view[label.view.name, label.mask.shape].append(as_rendered(label, photos.get(label.view.name)))
    for found in by_view.values():
        first, valid = found[0]
        layers = torch.stack([torch.ones(first.mask.shape), *(torch.tensor(label.mask) for label, _ in found)], dim=2)
        layers = layers if valid is None else layers * torch.tensor(valid)[..., None]
        sums = gather(run.model, layers.to(run.model.means), label_camera(first.view, first.mask, first.phrase))
        yield _LabelledView([label.phrase for label, _ in found], sums / first.mask.size, layers[..., 1:].mean((0, 1)))


def _in_boxes(run: Run, catalog: Catalog, folder: Path) -> _LabelledView:
    """All the teacher's views count as one, and a name's mask is what lies in the boxes that it fits."""
    boxes, weights = read_boxes(folder / BOXES_FILE).boxes, catalog.table.weights / catalog.table.weights.sum()
    masks = {each.name: torch.zeros_like(weights, dtype=torch.bool) for each in boxes}
    for each in boxes:
        rows = rows_inside(run.model, each.box) & (weights > 0)
        for name in masks.keys() & {each.name, *each.other_names}:
            masks[name] |= rows
    masks = {name: rows for name, rows in masks.items() if rows.any()}
    sums = torch.stack([weights, *(weights * rows for rows in masks.values())], dim=1)
    return _LabelledView(list(masks), sums, sums[:, 1:].sum(dim=0).cpu())


def _quantised(own: Tensor) -> Tensor:
    """Objects far below a phrase's best are never selected, so they take coarse steps, counted from the median."""
    steps = (_SIMILARITY_STEPS * own).round()
    median = steps.median(dim=2, keepdim=True).values
    above = steps - median
    is_near_best = (above >= _NEAR_BEST * above.amax(dim=2, keepdim=True)).any(dim=0)
    return steps.where(is_near_best, median + (above / _COARSE_STEP).round() * _COARSE_STEP).clamp(-128, 127).char()
