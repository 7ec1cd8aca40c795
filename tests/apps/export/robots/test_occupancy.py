from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image

from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from gaussian_model.model import INVENTED
from utils.user_error import UserError

TABLE_EDGE, CUBE_EDGE, OPEN_FLOOR = (-0.3, -0.25, 0), (0.8, 0.5, 0), (0.5, -0.6, 0)


def load_map(folder, to_capture):
    """What map_server makes of the files, as a function of a point of the room."""
    keys = yaml.safe_load((folder / "map.yaml").read_text())
    assert (folder / keys["image"]).read_bytes().startswith(b"P5") and keys["negate"] == 0
    darkness = 1 - np.array(Image.open(folder / keys["image"]))[::-1] / 255
    states = np.where(darkness > keys["occupied_thresh"], "occupied", "unknown")
    states[darkness < keys["free_thresh"]] = "free"
    to_map = np.array(keys["capture_to_map"]) @ to_capture

    def state(point):
        column, row = np.floor(((to_map @ [*point, 1])[:2] - keys["origin"][:2]) / keys["resolution"]).astype(int)
        return states[row, column] if 0 <= row < len(states) and 0 <= column < states.shape[1] else "unknown"

    return state, to_map


@pytest.mark.parametrize(("keys", "objects"), [({}, False), ({"scale": 1 / 8}, True)])
def test_furniture_is_occupied_open_floor_is_free_and_the_unseen_is_unknown(room_run, device, keys, objects):
    run, to_capture = room_run(device, is_metric=not keys, objects=objects)
    state, to_map = load_map(export_run(run, ExportSettings(format="occupancy", **keys)), to_capture)

    assert [state(TABLE_EDGE), state(CUBE_EDGE), state((0, 3.5, 0))] == ["occupied", "occupied", "unknown"]
    assert {state((x, y, 0)) for x in np.arange(0.1, 0.9, 0.05) for y in np.arange(-0.8, 0.1, 0.05)} == {"free"}
    assert to_map[2] == pytest.approx([0, 0, 1, 0], abs=0.03) and to_map[2, :2] == pytest.approx([0, 0], abs=0.005)
    assert np.linalg.det(to_map) == pytest.approx(1)
    if not keys:
        assert to_map == pytest.approx(np.eye(4), abs=0.03)


def test_a_low_robot_passes_under_the_table_and_the_inside_of_a_box_is_never_free(room_run, tmp_path):
    run, to_capture = room_run()
    keys = {"heights": [0.1, 0.25], "resolution": 0.04, "up": [0, 0, 1], "floor": 0.0}
    state, to_map = load_map(export_run(run, ExportSettings("occupancy", output=str(tmp_path), **keys)), to_capture)
    assert [state(TABLE_EDGE), state(CUBE_EDGE), state(OPEN_FLOOR)] == ["free", "unknown", "free"]
    assert (to_map == np.eye(4)).all()


def test_a_table_that_a_fill_has_mended_is_not_free_space(room_run):
    run, to_capture = room_run(objects=False)
    run = replace(run, model=replace(run.model, columns={INVENTED: run.model.means[:, 2] > 0.6}))
    states = [
        load_map(export_run(run, ExportSettings(format="occupancy", **keys)), to_capture)[0](TABLE_EDGE)
        for keys in ({}, {"invented": False})
    ]
    assert states == ["occupied", "free"]


@pytest.mark.parametrize(
    ("config", "is_metric"),
    [
        ({}, False),
        ({"loss": {"depth_weight": 0.5}, "scene": {"depth_unit": None}}, True),
        ({"loss": {"depth_weight": 0.5}, "scene": {"depth_unit": 0.02}}, False),
        ({"loss": {"depth_weight": 0.5}, "metric": False}, False),
    ],
)
def test_only_a_run_in_metres_needs_no_scale(room_run, config, is_metric):
    run = replace(room_run(objects=False)[0], config=config, cameras=[])
    with pytest.raises(UserError, match="needs training cameras" if is_metric else "Give scale, in metres"):
        export_run(run, ExportSettings(format="occupancy"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"heights": [1.0, 0.5]}, "the lower first"),
        ({"heights": [1.0]}, "give two"),
        ({"scale": 0.0}, "scale is 0"),
        ({"floor": float("nan")}, "floor is nan"),
        ({"output": "map.yaml"}, "give a folder"),
        ({"voxel": 0.1}, "voxel is 0.1, which needs"),
        ({"format": "mesh", "resolution": 0.1}, "needs format=occupancy"),
        ({"resolution": 0.001, "views": 1}, "Raise it, check scale"),
        ({"heights": [50.0, 51.0], "views": 1}, "no photo saw that space"),
    ],
)
def test_bad_keys_are_refused_and_nothing_is_written(room_run, keys, message):
    run, _ = room_run(objects=False)
    with pytest.raises(UserError, match=message):
        export_run(run, ExportSettings(**{"format": "occupancy"} | keys))
    assert not run.folder.exists()
