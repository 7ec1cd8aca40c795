import numpy as np
import pytest
import torch
from PIL import Image

from scene.photo_recipe import PhotoRecipe
from teachers.custom import settings_for
from teachers.masks.returned import checked_masks
from teachers.settings import TeacherSettings
from teachers.target_set import prepare_targets
from utils.user_error import UserError

PHOTOS = torch.zeros(1, 32, 48, 3)
HALVES = torch.stack([torch.arange(48) < 24, torch.arange(48) >= 24])[:, None].expand(2, 32, 48)


class Halves:
    name = "halves"

    def __call__(self, photos):
        return HALVES[None, :, ::4, ::4].float()

    def masks(self, photos):
        return [(HALVES, ["left", None])]


def test_a_teachers_own_masks_are_cached_with_its_maps(make_capture, tmp_path):
    Image.fromarray(np.arange(32).repeat(48).reshape(32, 48) >= 8).save(tmp_path / "counts.png")
    capture = make_capture(["a.png"], recipe=PhotoRecipe(mask_path=tmp_path / "counts.png"))
    settings = settings_for(Halves(), TeacherSettings())
    for teacher in (Halves(), None):
        targets = prepare_targets(capture, settings, torch.device("cpu"), teacher)
        masks, target = targets.load_masks(capture.views[0]), targets.load(capture.views[0])
        assert masks.names == ("left", None) and torch.equal(masks.embeddings.float(), torch.eye(2))
        assert torch.equal(masks.members[masks.ids].permute(2, 0, 1), HALVES)
        assert (masks.valid.sum(), target.valid.sum(), target.size) == (24 * 48, 6 * 12, (8, 12))


@pytest.mark.parametrize(
    "given",
    [
        [HALVES],
        HALVES[None],
        [HALVES[:, None].numpy()],
        [(HALVES.float(), None)],
        [[*HALVES]],
        [([*HALVES.numpy()], None)],
    ],
)
def test_masks_may_be_arrays_or_as_sam_gives_them(given):
    assert torch.equal(checked_masks(given, PHOTOS, "it returned")[0].masks, HALVES)


@pytest.mark.parametrize("nothing", [None, [], HALVES[:0], (HALVES[:0], [])])
def test_a_photo_may_have_no_mask(nothing):
    assert not checked_masks([nothing], PHOTOS, "it returned")[0].masks.any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (None, "type NoneType"),
        ([HALVES, HALVES], "2 items for 1 photos"),
        ([HALVES[0]], r"\[32, 48\] for a photo"),
        ([HALVES.permute(1, 2, 0)], "for a photo of 48 x 32"),
        ([HALVES.float() - 0.5], "logits > 0"),
        ([(HALVES, ["left"])], "for 2 masks"),
        ([(HALVES, [1, 2])], "a string or None"),
    ],
)
def test_other_returns_are_explained(given, message):
    with pytest.raises(UserError, match=message):
        checked_masks(given, PHOTOS, "it returned")
