"""The last stage of a run: finding the objects of its final model."""

import sys
import time
from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable
from scene.upright import up_of
from semantics.objects.find import find_objects
from semantics.objects.observation import Observation
from semantics.objects.search import ObjectSearch
from semantics.things.corrections import corrected, corrections_of
from semantics.things.find import find_things
from teachers.vocabulary import is_at_hand, vocabulary_of
from training.training_data import TrainingData
from utils.listed import counted, listed
from utils.nearest_neighbours import neighbours

NAMED_OBJECTS = 20  # the clearest
Corrections = list[tuple[str | None, Tensor]]


def with_objects(
    model: GaussianModel, data: TrainingData, device: torch.device
) -> tuple[GaussianModel, dict[str, float]]:
    """The model, on its own device, and the stage's metrics. Held-out views have no part in it."""
    targets, began, given = data.targets, time.perf_counter(), data.first.objects
    corrections = [] if given is None else corrections_of(given)
    views = list(filter(targets.has_masks, data.capture.train_views)) if targets and data.settings.objects else []
    if targets is None or not views:
        _warn_of_lost(corrections, data, "this run finds no objects, which need objects=true and a teacher with masks")
        return model, {}
    observations = [Observation.of(view.camera, targets.load_masks(view)) for view in views]  # threads only slow it
    geometry = replace(model, sh=model.sh[:, :0], features=None, decoder=None, columns={}).to(device)
    table = find_objects(geometry, observations, torch.from_numpy(up_of(data.capture)), data.settings.seed)
    if table is None:
        print("No objects: the masks of the views agree on nothing. More views or more steps may help.")
        _warn_of_lost(corrections, data, "this run has no objects")
        return model, {"objects": 0}
    nouns = vocabulary_of(targets.identity, None) if is_at_hand(targets.identity) else None
    has_depth = data.settings.loss.depth_weight != 0 and any(view.has_depth for view in data.capture.train_views)
    cameras = [view.camera for view in data.capture.train_views]
    table = find_things(geometry, table, cameras, nouns, has_depth=has_depth, is_metric=data.capture.is_metric)
    if corrections:
        table = _with_corrections(table, corrections, model, data)
    if nouns is not None:
        search = ObjectSearch(geometry, table, lambda: nouns)
        names = dict.fromkeys(filter(None, (each.name for each in search.things[:NAMED_OBJECTS])))
        tqdm.write(f"In the scene: {', '.join(names)}")
    model = replace(model, objects=table.to(model.means.device))
    return model, {"objects": len(table), "objects_seconds": time.perf_counter() - began}


def _with_corrections(
    table: ObjectTable, corrections: Corrections, model: GaussianModel, data: TrainingData
) -> ObjectTable:
    """`init` leaves its Gaussians where they are, but for any that are not finite."""
    sources, lost = neighbours(data.first.means, model.means.cpu(), 1)[1][:, 0], []
    for name, given_rows in corrections:
        if table.weights[rows := given_rows[sources].to(table.weights.device)].any():
            table = corrected(table, rows, name)
        else:
            lost.append((name, given_rows))
    if kept := len(corrections) - len(lost):
        tqdm.write(f"Kept {counted(kept, 'correction')} to the things of '{data.settings.init}'")
    _warn_of_lost(lost, data, "no photo with masks shows those things")
    return table


def _warn_of_lost(corrections: Corrections, data: TrainingData, cause: str) -> None:
    if corrections:
        what = listed([f"'{name}'" if name else "a dismissed thing" for name, _ in corrections])
        tqdm.write(f"warning: corrections stay behind in '{data.settings.init}' ({what}), because {cause}.", sys.stderr)
