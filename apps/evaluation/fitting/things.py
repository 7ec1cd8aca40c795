"""Fit the weights by which fragments are merged into things, and by which things answer a phrase.

    python -m apps.evaluation.fitting.things labels RUN ... > semantics/things/thing_weights.json

Each run needs boxes in labels/rooms/<scene>, or else masks in labels/<scene>. Leave a scene out to score it fairly.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from apps.evaluation.fitting.table import in_masks
from apps.evaluation.rooms.box_file import BOXES_FILE, read_boxes
from apps.evaluation.rooms.box_scores import ious_in
from apps.evaluation.run_capture import open_capture, scene_name, views_of_run
from gaussian_model.object_table import Role
from runs.open import open_run
from runs.run import Run
from semantics.field import FeatureField
from semantics.objects.boxes import rows_inside
from semantics.objects.catalog import Catalog
from semantics.things.find import Survey
from semantics.things.settings import MergePriors
from semantics.things.weights import ThingWeights
from utils.user_error import UserError

Examples = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]  # terms, truths and weights, [K] each

MOSTLY = 0.6
MARGIN = 0.07  # about a box, in its room's unit
LEAST_IOU = 0.15  # of a thing with a box, for it to have that box's names
LEAST_SHOWN = 1e-4  # of a view, for masks to say anything of a fragment or a thing
DECAY = {"merge": 1e-3, "answer": 3e-4}
NO_LABEL, UNKNOWN = -1, -2


class LabelledRun:
    def __init__(self, run: Run, labels: Path) -> None:
        field, scene = FeatureField.of(run), scene_name(run, None) or run.folder.name
        if (table := run.model.objects) is None:
            raise UserError(f"run '{run.folder}' has no objects; give runs of a teacher with masks.")
        if table.roles is not None:  # things that were no objects before are the last rows
            table = table.only(torch.arange(int((table.roles == Role.PART).nonzero().max()) + 1))
        catalog = Catalog(run.model, replace(table, roles=None, unseen=None, names={}), lambda _: None)
        cameras, boxes = [named.camera for named in run.layout_cameras()], labels / "rooms" / scene / BOXES_FILE
        self.scene, self._run = scene, run
        self._survey = Survey(catalog, cameras, field.vocabulary, field.settings.things)
        self._room, self._folder = read_boxes(boxes) if boxes.is_file() else None, labels / scene

    @cached_property
    def merges(self) -> list[Examples]:
        """The pairs that are met in merging as the labels say. Joining two labelled things is twice as bad."""
        groups, labels, found = self._survey.groups(), self._labels_of_fragments(), []

        def logits_of(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
            terms = {name: term for name, term in groups.terms(ones, others).items() if name not in vars(MergePriors())}
            low, high = np.sort([labels[ones], labels[others]], axis=0)
            is_same = (low == high) & (low >= 0)
            weights = np.minimum(groups.confidences[ones], groups.confidences[others]) + 0.1
            found.append((terms, is_same, weights * (low > UNKNOWN) * (high >= 0) * (1 + ((low >= 0) & ~is_same))))
            return np.where(is_same, 1 + terms["contact"] + terms["whole"], -1)

        groups.merge(logits_of)
        return found

    def answers(self, weights: ThingWeights) -> Iterator[Examples]:
        """For each labelled phrase, the things that it might name."""
        run = replace(self._run, model=replace(self._run.model, objects=self._survey.table(weights)))
        field = FeatureField.of(run)
        search = field.needs_objects("fitting")
        things = search.catalog.with_role(Role.THING)
        if (room := self._room) is not None:
            fits, truths = ious_in(room, things) > LEAST_IOU, dict[str, tuple[Any, Any]]()
            for name in dict.fromkeys(each.name for each in room.boxes):
                is_named = fits[:, [name in (each.name, *each.other_names) for each in room.boxes]].any(axis=1)
                truths[name] = is_named, fits.any(axis=1) | (name not in room.not_all_boxed)
        else:
            members = torch.stack([each.superpoints for each in things]).cpu().numpy()
            truths = {
                phrase: (members @ inside > MOSTLY * (members @ shown), members @ shown > LEAST_SHOWN)
                for phrase, (shown, inside) in self._masks.items()
            }
        for phrase, (is_named, is_known) in truths.items():
            terms = {name: term.cpu().numpy() for name, term in field.thing_terms(phrase).items()}
            yield terms, is_named, is_known * (terms["part_fit"] > 0.4)

    def _labels_of_fragments(self) -> np.ndarray:
        """Each one's smallest box, since boxes overlap; or its largest mask, since masks show parts too."""
        if self._room is None:
            shown, inside = map(np.stack, zip(*self._masks.values(), strict=True))
            preferences = inside.sum(axis=1)
        else:
            model, weights = self._run.model, self._survey.catalog.table.weights
            boxes = [replace(each.box, size=each.box.size + 2 * MARGIN) for each in self._room.boxes]
            inside = self._by_superpoint(torch.stack([rows_inside(model, box) * weights for box in boxes], dim=1))
            shown, preferences = self._by_superpoint(weights[:, None]), -np.array([box.size.prod() for box in boxes])
        labels = []
        for each in self._survey.fragments:
            rows = self._survey.surfaces.superpoints[each.rows]
            is_known = shown[:, rows].sum(axis=1) > LEAST_SHOWN
            is_in = is_known & (inside[:, rows].sum(axis=1) > MOSTLY * shown[:, rows].sum(axis=1))
            outside = NO_LABEL if is_known.any() else UNKNOWN
            labels.append(np.where(is_in, preferences, -np.inf).argmax() if is_in.any() else outside)
        return np.array(labels)

    @cached_property
    def _masks(self) -> dict[str, np.ndarray]:
        """[2, P] for each phrase: the superpoints' weights in its labelled views, and in its masks."""
        found: dict[str, np.ndarray] = {}
        for view in in_masks(self._run, self._folder, views_of_run(self._run, open_capture(self._run, None))):
            sums = self._by_superpoint(view.weights)
            for number, phrase in enumerate(view.phrases, 1):
                found[phrase] = found.get(phrase, 0) + sums[[0, number]]
        return found

    def _by_superpoint(self, values: Tensor) -> np.ndarray:
        """[K, P], from [N, K]."""
        table = self._survey.catalog.table
        return table.sum_by_superpoint(values).T.cpu().numpy()


def fit_things(runs: Sequence[LabelledRun]) -> ThingWeights:
    scenes = [[run for run in runs if run.scene == scene] for scene in dict.fromkeys(run.scene for run in runs)]
    weights = {"merge": logistic([[each for run in own for each in run.merges] for own in scenes], DECAY["merge"])}
    answers = [[each for run in own for each in run.answers(weights)] for own in scenes]
    return weights | {"answer": logistic(answers, DECAY["answer"])}


def logistic(scenes: Sequence[Sequence[Examples]], decay: float) -> dict[str, float]:
    """Logistic regression by Newton's method. Each scene counts alike, and the first term, the bias, hardly decays."""
    names, examples = list(scenes[0][0][0]), [each for scene in scenes for each in scene]
    inputs = np.concatenate([np.stack([terms[name] for name in names], axis=1) for terms, _, _ in examples])
    truths = np.concatenate([truth for _, truth, _ in examples])
    by_scene = [np.concatenate([counts for _, _, counts in scene]) for scene in scenes]
    counts = np.concatenate([each / each.sum() / len(scenes) for each in by_scene])
    weights, ridge = np.zeros(len(names)), 2 * decay * np.diag([1e-3] + [1] * (len(names) - 1))
    for _ in range(10):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        hessian = inputs.T * (counts * chances * (1 - chances)) @ inputs + ridge
        weights -= np.linalg.solve(hessian, inputs.T @ (counts * (chances - truths)) + ridge @ weights)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        with torch.no_grad():
            opened = (open_run(Path(folder), torch.device("cpu")) for folder in sys.argv[2:])
            print(json.dumps(fit_things([LabelledRun(run, Path(sys.argv[1])) for run in opened]), indent=2))
    except UserError as error:
        sys.exit(f"error: {error}")
