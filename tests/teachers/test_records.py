from types import SimpleNamespace

import pytest
import torch

from teachers.models.regions import RegionsTeacher
from teachers.records import dense_record, region_record
from utils.user_error import UserError


@pytest.mark.parametrize(("value", "shown"), [(-7e4, r"7e\+04"), (torch.nan, "nan")])
def test_a_value_that_float16_cannot_hold_is_refused(value, shown):
    values = torch.full((2, 3, 4), 6e4)
    assert dense_record(values)["values"].isfinite().all()
    values[1, 2, 3] = value
    with pytest.raises(UserError, match=f"gave a value of {shown}, but .* float16"):
        dense_record(values)
    with pytest.raises(UserError, match=f"gave a value of {shown}, but .* float16"):
        region_record(torch.zeros(2, 3), torch.eye(3, dtype=torch.bool), values[1])


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_crop_that_is_not_finite_is_refused(value):
    language = SimpleNamespace(
        tiles=1,
        patch_tokens=lambda photos, tiles: torch.ones(1, 2, 2, 4),
        embed=lambda tokens: tokens,
        embed_crops=lambda photos, owners, masks, alone: torch.full((1, 4), value),
    )
    with pytest.raises(UserError, match=f"gave a value of {value}"):
        RegionsTeacher(lambda photos, boxes: [torch.ones(1, 4, 4)], language, 1, 1)(torch.zeros(1, 8, 8, 3))
