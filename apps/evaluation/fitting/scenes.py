"""Fitting to several scenes, with each scored by weights that were fitted without it."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from apps.evaluation.fitting.fit import fit, scores
from apps.evaluation.fitting.table import Table
from apps.evaluation.fitting.things import fit_things
from scoring.sweep_table import aligned
from semantics.objects.weights import AnswerWeights, weights_of
from semantics.things.weights import ThingWeights
from utils.user_error import UserError


def by_scene(tables: Mapping[str, Table]) -> dict[str, list[Table]]:
    """A table's name is its scene's, a hyphen and a number."""
    scenes = defaultdict(list)
    for name in sorted(tables):
        scenes[name.rpartition("-")[0] or name].append(tables[name])
    return dict(scenes)


def thing_weights(tables: Mapping[str, Table], report_only: Collection[str]) -> ThingWeights:
    """Empty without a room to fit to."""
    scenes = (own for scene, own in by_scene(tables).items() if scene not in report_only)
    rooms = [found for own in scenes if (found := [table.examples_by_model() for table in own if table.examples])]
    return fit_things(rooms) if rooms else {}


def cross_validate(tables: Mapping[str, Table], report_only: Collection[str]) -> tuple[AnswerWeights, str]:
    """The weights, and their scores to print."""
    scenes = by_scene(tables)
    fitting = [scene for scene in scenes if scene not in report_only]
    if not fitting or set(report_only) - scenes.keys():
        raise UserError(
            f"report_only is [{','.join(report_only)}], and the scenes are [{','.join(scenes)}]. "
            "Name only some of them, so that one is left to fit on."
        )

    def fit_without(left_out: str | None) -> AnswerWeights:
        return fit([scenes[scene] for scene in fitting if scene != left_out])

    weights, rows = fit_without(None), []
    for scene, own in scenes.items():
        compared = {"shipped": weights_of(None), "fitted" if scene in fitting else "fitted without it": weights}
        if scene in fitting and len(fitting) > 1:
            compared["fitted without it"] = fit_without(scene)
        for kind, each in compared.items():
            found = scores(own, each)
            rows.append([scene, kind, *("-" if math.isnan(value) else f"{value:.3f}" for value in found.values())])
    return weights, aligned([["scene", "weights", *found], *rows])
