"""things.json: the scene graph, one line to a thing, short enough for a planner or a language model to read whole."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.nn.functional import normalize

from runs.save import write_text
from semantics.objects.catalog import SceneObject
from semantics.objects.search import ObjectSearch
from semantics.things.naming import Name
from utils.axes_about import axes_about

_RESOLUTION = 0.01  # of a usual thing's diagonal, or finer


def write_things(path: Path, search: ObjectSearch, names: Mapping[SceneObject, Name]) -> None:
    """A box's length lies along `x_axis` rotated by `yaw` about `up`, as in labelled boxes."""
    up = normalize(search.catalog.table.up.cpu().double(), dim=0)
    x_axis, y_axis, _ = axes_about(up, torch.eye(3).double()[0 if abs(up[0]) < math.sqrt(0.5) else 1])
    level = torch.stack([y_axis, x_axis])
    usual = median([float(each.box.size.norm()) for each in search.things] or [1.0])
    decimals = -math.floor(math.log10(_RESOLUTION * usual or 1e-6))

    def entry(thing: SceneObject) -> dict[str, Any]:
        center, size = ([round(x, decimals) for x in part.tolist()] for part in (thing.box.center, thing.box.size))
        yaw = math.atan2(*(level @ thing.box.rotation[:, 0].cpu()).tolist()) % math.pi
        facts = {"id": thing.id} | names[thing]._asdict()
        box = {"center": center, "size": size, "yaw": round(yaw, 3)}
        return facts | {"confidence": round(thing.confidence, 2)} | support_of(thing) | box

    lines = [f'"{key}":{_compact(axis.tolist())}' for key, axis in (("up", up), ("x_axis", x_axis))]
    for key, things in (("things", search.things), ("structure", search.structure)):
        lines.append(f'"{key}":[\n' + ",\n".join(_compact(entry(each)) for each in things) + "\n]")
    write_text(path, "{" + ",\n".join(lines) + "}\n")


def support_of(thing: SceneObject) -> dict[str, Any]:
    return {"on": thing.on and thing.on.id, "carries": [each.id for each in thing.carries]}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
