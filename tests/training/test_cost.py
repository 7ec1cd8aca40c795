import re
from dataclasses import replace

import pytest
import torch

from scene.open_scene import open_scene
from training.cost import cost_line
from training.first_model import first_model
from training.training_data import TrainingData

GPU = torch.device("cuda")


@pytest.fixture
def line_for(settings_of):
    def line(width, height, keys="", fraction_done=0):
        settings = settings_of(f"teacher=none {keys}", short=False)
        capture = open_scene(settings.scene)
        views = [replace(view, camera=view.camera.resized(width, height)) for view in capture.views]
        capture = replace(capture, views=views)
        data = TrainingData(settings, 80 * 10**9, capture, first_model(capture, settings, torch.device("cpu")), None)
        return cost_line(data, data.plan(), int(fraction_done * data.plan().iterations), GPU)

    return line


def seconds_in(line):
    return [int(count) * {"s": 1, "min": 60}[unit] for count, unit in re.findall(r"(\d+) (s|min)\b", line)]


def test_phone_photos_are_told_the_downscale_that_gives_the_second_figure(line_for):
    line = line_for(4032, 3024, "effort=4")
    slow, quick = seconds_in(line)
    assert "scene.downscale=3" in line and slow > 3 * quick
    assert seconds_in(line_for(1344, 1008, "effort=4"))[0] == quick


def test_a_long_run_on_small_photos_is_told_an_effort(line_for):
    assert "with effort=15," in line_for(800, 600, "effort=50")


@pytest.mark.parametrize(("keys", "fraction_done"), [("effort=50", 0.1), ("iterations=100000 densify.budget=1000", 0)])
def test_no_key_is_named_that_a_run_under_way_cannot_take_or_that_would_not_help(line_for, keys, fraction_done):
    assert len(seconds_in(line_for(800, 600, keys, fraction_done))) == 1
