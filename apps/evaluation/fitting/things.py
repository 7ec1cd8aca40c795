"""The examples from which whole things are told and fragments are merged, out of rooms with labelled boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from apps.evaluation.rooms.box_file import BOXES_FILE, Room, read_boxes
from apps.evaluation.run_capture import scene_name
from gaussian_model.object_table import Role
from runs.run import Run
from semantics.field import FeatureField
from semantics.objects.boxes import rows_inside
from semantics.objects.catalog import Catalog
from semantics.objects.surface_offsets import surface_offsets
from semantics.things.find import Survey
from semantics.things.settings import MergePriors
from semantics.things.surfaces import Sets, crossed
from semantics.things.weights import Terms, ThingWeights
from utils.user_error import UserError

Examples = tuple[Terms, np.ndarray, np.ndarray]  # terms, truths in 0..1 and weights, [K] each

MARGINS = {True: 0.07, False: 0.12}  # about a box, in its room's unit: where the rendered surface is sharp, and not
DECAY = {"whole": 2e-3, "merge": 1e-3}
EVENNESS = 0.7  # a thing with n examples gives each a weight of n to the minus this
SMALL_METRES = 0.7  # what is smaller and lies in the structure may be a thing without a box, such as a switch
BARE_THINGS = 12  # all examples of structure weigh so much
STRUCTURE, UNKNOWN = -1, -2


class LabelledRun:
    def __init__(self, survey: Survey, room: Room, scene: str) -> None:
        self.survey, self._room, self.scene = survey, room, scene

    @staticmethod
    def of(run: Run, labels: Path) -> "LabelledRun":
        field, scene = FeatureField.of(run), scene_name(run, None) or run.folder.name
        if (table := run.model.objects) is None:
            raise UserError(f"run '{run.folder}' has no objects; give runs of a teacher with masks.")
        if table.roles is not None:  # things that were no objects before are the last rows
            table = table.only(torch.arange(int((table.roles == Role.PART).nonzero().max()) + 1))
        cameras = [named.camera for named in run.layout_cameras()]
        offsets = surface_offsets(run.model, cameras) if run.has_depth else None
        catalog = Catalog(run.model, replace(table, roles=None, names={}, offsets=offsets), lambda _: None)
        survey = Survey(catalog, cameras, field.vocabulary, field.settings.things, run.is_metric)
        return LabelledRun(survey, read_boxes(labels / "rooms" / scene / BOXES_FILE), scene)

    @cached_property
    def labels(self) -> np.ndarray:
        """int64 [Q]: each superpoint's box. Boxes overlap, so the objects that lie in one say what is of it."""
        catalog, candidates, is_floor = self.survey.catalog, self.survey.candidates, self.survey.is_ground
        table, sets, boxes = catalog.table, candidates.sets, [each.box for each in self._room.boxes]
        model, weights = replace(catalog.model, means=catalog.model.moved_by(table.offsets)), table.weights.sqrt()
        margin = MARGINS[table.offsets is not None]
        is_in = torch.stack([rows_inside(model, replace(box, size=1.05 * box.size + 2 * margin)) for box in boxes])
        fractions = table.sum_by_superpoint((is_in * weights).T) / table.sum_by_superpoint(weights[:, None])
        inside = fractions.nan_to_num(0).T.cpu().numpy()[:, sets.surfaces.superpoints]
        is_rug = [bool(box.size[2] < box.size[:2].min() / 20) for box in boxes]
        order = sorted(range(len(boxes)), key=lambda each: (not is_rug[each], -float((boxes[each].size + 0.1).prod())))
        labels = np.where(self.survey.structure.labels < 0, UNKNOWN, STRUCTURE)
        for number in order:
            is_seat = self._room.boxes[number].name.endswith("chair")  # which has more of the legs than its table
            labels[(inside[number] > 0.7) & (labels != STRUCTURE) & (is_seat | (labels == UNKNOWN))] = number
        for number in order:
            purities = sets.mean(inside[number]) * (self.survey.terms["no_thing"] < 0.5)
            merits = (
                purities * sets.areas * candidates.confidences * (purities > (0.8 if purities.max() > 0.8 else 0.6))
            )
            rows = sets.rows[(merits > 0.15 * merits.max())[sets.owners]]
            labels[rows[(inside[number][rows] > 0.4) & (is_rug[number] | ~is_floor[rows])]] = number
        return labels

    def areas_by_label(self, sets: Sets) -> np.ndarray:
        """[K, boxes + 2]; the last two are for what is unknown and for structure."""
        shape = sets.count, len(self._room.boxes) + 2
        return crossed(sets.owners, self.labels[sets.rows], shape, sets.surfaces.areas[sets.rows])

    @cached_property
    def wholes(self) -> Examples:
        """Each candidate's IoU with a labelled thing. Not every fitting has a box."""
        sets, terms = self.survey.candidates.sets, self.survey.terms
        areas = self.areas_by_label(sets)
        totals = np.bincount(self.labels % areas.shape[1], sets.surfaces.areas, areas.shape[1])
        ious = (areas / (sets.areas[:, None] - areas[:, UNKNOWN, None] / 2 + totals - areas))[:, :UNKNOWN]
        is_boxed, is_bare = areas[:, :UNKNOWN].sum(axis=1) > 0.4 * sets.areas, areas[:, STRUCTURE] > 0.6 * sets.areas
        is_small = 2 * terms["log_length"] < np.log(SMALL_METRES)
        may_be_thing = np.maximum(terms["fitting"], is_small * (1 - terms["no_thing"] - terms["furniture"]))
        known = np.where(is_boxed, 1, is_bare * (1 - may_be_thing).clip(0)) * terms["confidence"] ** 0.5
        boxes = np.where(is_boxed, ious.argmax(axis=1), len(totals))
        counts = np.bincount(boxes, known, len(totals) + 1)
        weights = known / np.r_[counts[:-1] ** EVENNESS, counts[-1] / BARE_THINGS].clip(1)[boxes]
        return _joined([(terms, (2 * ious.max(axis=1) - 0.5).clip(0, 1), weights)])

    def merges(self, weights: ThingWeights) -> list[Examples]:
        """The pairs that are met in merging by those weights or, before there are any, as the labels say."""
        groups, found = self.survey.groups(weights), []

        def logits_of(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            terms = {name: term for name, term in groups.terms(a, b).items() if name not in vars(MergePriors())}
            areas = np.zeros((len(groups.areas), len(self._room.boxes) + 2))
            areas[groups.is_left] = self.areas_by_label(Sets.by_label(groups.labels, self.survey.surfaces))
            parts = areas / groups.areas[:, None]
            boxed, unknown = parts[:, :UNKNOWN].sum(axis=1), parts[:, UNKNOWN]
            known = 1 - (1 - boxed[a]) * (1 - boxed[b]) - 0.7 * (unknown[a] * boxed[b] + unknown[b] * boxed[a])
            truths = (2 * (parts[a] * parts[b])[:, :UNKNOWN].sum(axis=1) / known.clip(0.05) - 0.4).clip(0, 1)
            counts = known * (np.minimum(groups.confidences[a], groups.confidences[b]) + 0.1)
            found.append((terms, truths, counts * (1 + (1 - truths) * boxed[a] * boxed[b])))  # joining two is worse
            if "merge" in weights:
                return groups.logits(weights["merge"], a, b)
            return np.where(truths > 0.5, 1 + terms["contact"] + terms["together"], -1)

        groups.merge(logits_of)
        return found


def examples(runs: Sequence[LabelledRun]) -> list[dict[str, Examples]]:
    """For each run, by model. Which pairs are met in merging depends on the weights, so those are fitted on the way."""
    found = [{"whole": run.wholes} for run in runs]
    for _ in range(2):
        scenes = [
            [own for run, own in zip(runs, found, strict=True) if run.scene == scene]
            for scene in dict.fromkeys(run.scene for run in runs)
        ]
        weights = fit_things(scenes)
        for run, own in zip(runs, found, strict=True):
            own["merge"] = _joined([*([own["merge"]] if "merge" in own else []), *run.merges(weights)])
    return found


def fit_things(scenes: Sequence[Sequence[dict[str, Examples]]]) -> ThingWeights:
    """From the `examples` of each scene's runs."""
    return {model: logistic([[run[model] for run in runs] for runs in scenes], DECAY[model]) for model in scenes[0][0]}


def _joined(parts: Sequence[Examples]) -> Examples:
    """Without those of no weight."""
    terms, truths, weights = zip(*parts, strict=True)
    kept = np.concatenate(weights) > 0
    joined = {name: np.concatenate([each[name] for each in terms])[kept] for name in terms[0]}
    return joined, np.concatenate(truths)[kept], np.concatenate(weights)[kept]


def logistic(scenes: Sequence[Sequence[Examples]], decay: float) -> dict[str, float]:
    """Logistic regression by Newton's method. Each scene counts alike, and the first term, the bias, hardly decays."""
    names, examples = list(scenes[0][0][0]), [each for scene in scenes for each in scene]
    inputs = np.concatenate([np.stack([terms[name] for name in names], axis=1) for terms, _, _ in examples])
    truths = np.concatenate([truth for _, truth, _ in examples])
    by_scene = [np.concatenate([counts for _, _, counts in scene]) for scene in scenes]
    counts = np.concatenate([each / each.sum() / len(scenes) for each in by_scene])
    weights, ridge = np.zeros(len(names)), 2 * decay * np.diag([1e-3] + [1] * (len(names) - 1))
    for _ in range(8):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        hessian = inputs.T * (counts * chances * (1 - chances)) @ inputs + ridge
        weights -= np.linalg.solve(hessian, inputs.T @ (counts * (chances - truths)) + ridge @ weights)
    return dict(zip(names, weights.round(2).tolist(), strict=True))
