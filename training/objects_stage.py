"""The last stage of a run: finding the objects of its final model."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch
from tqdm import tqdm

from gaussian_model.model import GaussianModel
from scene.upright import up_of
from semantics.objects.find import find_objects
from semantics.objects.observation import Observation
from semantics.objects.search import ObjectSearch
from semantics.things.find import find_things
from teachers.vocabulary import is_at_hand, vocabulary_of
from training.training_data import TrainingData

NAMED_OBJECTS = 20  # the clearest


def with_objects(
    model: GaussianModel, data: TrainingData, device: torch.device
) -> tuple[GaussianModel, dict[str, float]]:
    """The model, on its own device, and the stage's metrics. Held-out views have no part in it."""
    targets, began = data.targets, time.perf_counter()
    views = list(filter(targets.has_masks, data.capture.train_views)) if targets and data.settings.objects else []
    if targets is None or not views:
        return model, {}
    with ThreadPoolExecutor(8) as pool:
        observations = list(pool.map(lambda view: Observation.of(view.camera, targets.load_masks(view)), views))
    geometry = replace(model, sh=model.sh[:, :0], features=None, decoder=None, columns={}).to(device)
    table = find_objects(geometry, observations, torch.from_numpy(up_of(data.capture)), data.settings.seed)
    if table is None:
        print("No objects: the masks of the views agree on nothing. More views or more steps may help.")
        return model, {"objects": 0}
    nouns = vocabulary_of(targets.identity, None) if is_at_hand(targets.identity) else None
    table = find_things(geometry, table, [view.camera for view in data.capture.train_views], nouns)
    if nouns is not None:
        search = ObjectSearch(geometry, table, lambda: nouns)
        names = dict.fromkeys(filter(None, (each.name for each in search.things[:NAMED_OBJECTS])))
        tqdm.write(f"In the scene: {', '.join(names)}")
    model = replace(model, objects=table.to(model.means.device))
    return model, {"objects": len(table), "objects_seconds": time.perf_counter() - began}
