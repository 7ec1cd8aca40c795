import json

from apps.evaluation.fitting.things import LabelledRun, examples, fit_things
from runs.run import Run, RunCamera
from semantics.things.weights import shipped_weights
from tests.semantics.things.room import TEACHER, room


def test_a_fit_to_boxes_gives_every_shipped_term_and_learns_that_namesakes_merge(ring_cameras, tmp_path):
    boxes = [{"name": "chair", "center": [x, -0.8, 0.43], "size": [0.45, 0.45, 0.86]} for x in (-0.8, -0.2)]
    boxes.append({"name": "desk", "center": [1.3, 0, 0.38], "size": [0.85, 1.65, 0.76]})
    (folder := tmp_path / "labels/rooms/office").mkdir(parents=True)
    (folder / "boxes.json").write_text(json.dumps({"up": [0, 0, 1], "x_axis": [1, 0, 0], "boxes": boxes}))
    cameras = [RunCamera("", camera, False) for camera in ring_cameras(12, radius=0.8, elevation=1.5)]
    run = Run(tmp_path / "office", 1, room()[0], cameras, {}, None, TEACHER)
    weights = fit_things([examples([LabelledRun.of(run, tmp_path / "labels")])])
    assert all(weights[model].keys() == shipped_weights()[model].keys() for model in ("whole", "merge"))
    assert weights["whole"]["no_thing"] < 0 < weights["merge"]["namesakes_fit"]
