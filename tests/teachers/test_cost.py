from dataclasses import replace

import pytest

from teachers.cost import core_seconds
from teachers.extraction import model_identity
from teachers.settings import TeacherSettings


def test_the_estimate_follows_the_teacher_its_recipe_and_the_views(make_capture):
    views, full = make_capture().views, TeacherSettings(overlap=9)

    def seconds(views=views, name="regions", **keys):
        return core_seconds(model_identity(name, replace(full, **keys)), views)

    for keys in (
        {"overlap": 0},
        {"crops": 8},
        {"tiles": 3},
        {"long_side": 512},
        {"extra_points": 0},
        {"masks": "a"},
        *({"name": name} for name in ("dinov2", "sam", "siglip2")),
    ):
        assert 0 < seconds(**keys) < seconds()
    assert seconds() == pytest.approx(len(views) * seconds(views[:1]))
