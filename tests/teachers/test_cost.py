from dataclasses import replace

import pytest
import torch

from teachers.cost import cpu_seconds
from teachers.extraction import model_identity
from teachers.settings import TeacherSettings


def test_the_estimate_follows_the_recipe_the_views_and_the_threads(make_capture, monkeypatch):
    views, full = make_capture().views, TeacherSettings(overlap=9)

    def seconds(views=views, **keys):
        return cpu_seconds(model_identity("regions", replace(full, **keys)), views)

    for keys in (
        {"overlap": 0},
        {"crops": 8},
        {"tiles": 3},
        {"long_side": 512},
        {"extra_points": 0},
        {"masks": "a"},
    ):
        assert 0 < seconds(**keys) < seconds()
    one_view, threads = seconds(views[:1]), torch.get_num_threads()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3 * threads)
    assert seconds() == pytest.approx(one_view)
