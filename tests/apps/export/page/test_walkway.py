from dataclasses import replace

import numpy as np
import pytest
import torch

from apps.export.page.walkway import find_walkway, is_room
from scene.camera_paths import CameraLayout
from tests.made_room import EYE_HEIGHT, HEIGHT, UP, looking, looking_about, room_run, shell, slab


def layout_of(run):
    return CameraLayout.of([named.camera for named in run.cameras], run.sample_points(), UP.tolist())


@pytest.mark.parametrize(
    ("cameras", "expected"),
    [
        (looking_about((2, 2), (4, 2)), True),
        (looking_about((3, 2)), True),  # on a tripod
        ([looking((x, 2), 0) for x in np.linspace(0.5, 5, 10)], True),  # down a corridor
        ([looking((1, y), 0) for y in np.linspace(1.7, 2.3, 10)], False),  # before one subject
        ([looking((3 - np.cos(a), 2 - np.sin(a)), np.degrees(a), -0.5) for a in np.arange(0, 6.2, 0.4)], False),
        ([looking((x, y), 0, -20) for x in range(1, 6) for y in range(1, 4)], False),  # a survey from above
    ],
)
def test_a_room_is_told_from_a_subject_by_its_cameras(tmp_path, cameras, expected):
    assert is_room(layout_of(room_run(tmp_path, shell(), cameras))) == expected


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_walkway_goes_through_the_door_and_keeps_off_the_walls(tmp_path, unit):
    partition = torch.cat([slab((4, 0, 0), (4, 2.5, HEIGHT)), slab((4, 3.75, 0), (4, 5, HEIGHT))])
    places = [(1.5, 1.5), (2.5, 1.5), (1.5, 3.1), (2.6, 3.1), (5.4, 3.1), (6.5, 3.1), (5.5, 1.5), (6.5, 1.5)]
    run = room_run(tmp_path, torch.cat([shell(8, 5), partition]), looking_about(*places, (0.3, 0.3)))
    layout = layout_of(run)
    model = replace(run.model, means=unit * run.model.means, log_scales=run.model.log_scales + np.log(unit))
    walkway = find_walkway(model, replace(layout, centers=unit * layout.centers, distance=unit * layout.distance))

    def is_on(x, y):
        point = unit * np.array([x, y, EYE_HEIGHT])
        return np.allclose(walkway.nearest(point), point)

    assert all(is_on(x, 3.1) for x in np.arange(2.6, 5.4, 0.02)) and is_on(2.2, 2.2) and is_on(5.8, 2.2)
    assert not is_on(4, 1.5) and not is_on(0.3, 0.3)
    assert torch.cdist(torch.from_numpy(walkway.places).float(), model.means).min() > walkway.reach + 0.25 * unit


def test_photos_from_one_spot_in_an_empty_model_give_that_spot(tmp_path):
    run = room_run(tmp_path, torch.tensor([[9.0, 9, 9]]), looking_about((3, 2)))
    assert np.allclose(find_walkway(run.model, layout_of(run)).places, [3, 2, EYE_HEIGHT])
