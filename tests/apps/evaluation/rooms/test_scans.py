import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from plyfile import PlyData, PlyElement

from apps.evaluation.describe import describe
from apps.evaluation.report import evaluate
from apps.evaluation.rooms.scan_files import Scan, read_scan
from apps.evaluation.rooms.scan_scores import CLASS_SETS, room_of, score_instances
from apps.evaluation.settings import EvaluateSettings
from semantics.field import FeatureField
from teachers.phrases import embed_phrases
from tests.still_life import EACH, THINGS
from utils.user_error import UserError

SCAN = "scene0000_00"


def write_scan(folder, points, segments, groups, classes=None):
    folder.mkdir(exist_ok=True)
    columns = {"x": points[:, 0], "y": points[:, 1], "z": points[:, 2]}
    columns |= {} if classes is None else {"label": np.array(classes, "u2")}
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)])
    vertices = PlyElement.describe(np.rec.fromarrays(columns.values(), names=list(columns)), "vertex")
    mesh = folder / f"{SCAN}_vh_clean_2{'.labels' * (classes is not None)}.ply"
    PlyData([vertices, PlyElement.describe(faces, "face")]).write(str(mesh))
    (folder / f"{SCAN}_vh_clean_2.0.010000.segs.json").write_text(json.dumps({"segIndices": list(map(int, segments))}))
    groups = [{"label": name, "segments": own} for name, own in groups]
    (folder / f"{SCAN}.aggregation.json").write_text(json.dumps({"segGroups": groups}))
    return folder


def write_balls(folder, run, names, classes=None):
    """Two vertices for each Gaussian."""
    points = (run.model.means.cpu().double().numpy() + run.model.origin).repeat(2, axis=0)
    groups = [(name, [10 * number]) for number, name in enumerate(names)]
    classes = classes and np.repeat(classes, 2 * EACH)
    return str(write_scan(folder, points, np.repeat([0, 10, 20], 2 * EACH), groups, classes))


@pytest.mark.parametrize("protocol", ["argmax", "query"])
def test_a_scans_own_names_score_its_points_instances_and_boxes(run, tmp_path, protocol):
    labels = write_balls(tmp_path / "scan", run, ["apple", "teapot", "teapot"])
    result = evaluate(run, EvaluateSettings(labels=labels, protocol=protocol, classes=list(THINGS)))
    assert [(row["name"], row["iou"]) for row in result["classes"]] == [("apple", 1), ("teapot", 0.5)]
    assert result["miou"] == result["class_accuracy"] == result["instance_ap"] == result["box_ap_50"] == 0.75
    assert result["box_precision_25"] == result["things_held"] == result["points_near"] == 1
    assert "AP 0.750, AP50 0.750" in describe(result) and "miou_19" not in result and json.dumps(result)


def test_each_set_of_classes_counts_only_its_own_points(run, tmp_path):
    looks = {"cabinet": "apple", "chair": "teapot", "picture": "books"}  # in sets of 15, 10 and 19 classes

    class Furnished(FeatureField):
        def embed(self, phrases):
            return embed_phrases(self.teacher, [looks.get(phrase, "giraffe") for phrase in phrases]).to(self.features)

        embed_queries = embed

    labels = write_balls(tmp_path / "scan", run, ["chair", "chair", "chair"], classes=[3, 5, 5])
    result = evaluate(run, EvaluateSettings(labels=labels, protocol="query"), Furnished(run.model, run.teacher))
    assert [len(ids) for ids in CLASS_SETS] == [19, 15, 10]
    assert [result[f"miou_{count}"] for count in (19, 15, 10)] == [0.75, 0.75, 0.5]
    assert [(row["name"], row["boxes"]) for row in result["names"]] == [("cabinet", 1), ("chair", 2)]


def test_small_instances_and_finds_on_void_points_are_left_out():
    owners = np.repeat([0, 1, 2, -1], [200, 50, 200, 300])
    scan = Scan(np.zeros((750, 3)), None, owners, ["chair", "chair", "table"], np.eye(3))

    def scores(*spans):
        found = [SimpleNamespace(rows=torch.isin(torch.arange(750), torch.arange(*span))) for span in spans]
        return score_instances(scan, torch.arange(750), {"chair": found, "table": []})

    assert scores((450, 750), (250, 300), (0, 200))["instance_ap"] == 0.5
    assert scores((250, 450), (0, 200))["instance_ap"] == 0.25 / 2
    assert scores((0, 125)) == pytest.approx({"instance_ap": 3 / 9 / 2, "instance_ap_50": 0.5, "instance_ap_25": 0.5})


def test_boxes_lie_along_the_aligned_axes_and_a_repeated_group_is_one_instance(tmp_path):
    points = np.array([[0, 0, 0], [3, 4, 0], [-0.8, 0.6, 2]])
    write_scan(tmp_path, points, [7, 7, 9], [("Desk", [7, 9]), ("Desk", [7, 9])])
    (tmp_path / f"{SCAN}.txt").write_text("axisAlignment = .6 .8 0 5 -.8 .6 0 6 0 0 1 7 0 0 0 1\ncolorHeight = 968\n")
    (desk,) = room_of(read_scan(tmp_path), ["desk"]).boxes
    assert desk.box.size.tolist() == pytest.approx([5, 1, 2])
    assert desk.box.center.tolist() == pytest.approx([1.1, 2.3, 1])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("_vh_clean_2.ply", "ply\n", "is not a scan's mesh"),
        ("_vh_clean_2.0.010000.segs.json", '{"segIndices": [1]}', "is for 1 vertices, but the mesh has 3"),
        (".aggregation.json", '{"segGroups": [{"segments": [1]}]}', "at group 1, it has no 'label'"),
        (".aggregation.json", '{"segGroups": []}', "no group"),
        (".txt", "axisAlignment = 1 0 0", "not the 16 numbers"),
        ("_copy.aggregation.json", "", "holds both"),
    ],
)
def test_a_wrong_file_of_a_scan_is_named(tmp_path, file, content, message):
    write_scan(tmp_path, np.eye(3), [1, 1, 1], [("desk", [1])])
    (tmp_path / (SCAN + file)).write_text(content)
    with pytest.raises(UserError, match=message):
        read_scan(tmp_path)


def test_a_scan_in_another_frame_gets_a_note(run, tmp_path):
    labels = write_scan(tmp_path / "scan", np.eye(3), [1, 1, 1], [("apple", [1])])
    assert any("Only 0% of the scan's" in note for note in evaluate(run, EvaluateSettings(labels=str(labels)))["notes"])
