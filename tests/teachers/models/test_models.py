import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from teachers.masks.named_masks import intersect_masks
from teachers.models import sam_decoder, sam_masks
from teachers.models.pretrained import IMAGENET_MEAN_STD, load_config, model_input
from teachers.models.sam_prompts import Prompts
from teachers.models.siglip2 import Siglip2Teacher
from teachers.records import packed, region_record, to_target
from teachers.settings import TeacherSettings
from teachers.target_set import prepare_targets
from teachers.targets import RegionTarget
from utils.user_error import UserError

CPU = torch.device("cpu")


def first_target(capture, name, **settings):
    return prepare_targets(capture, TeacherSettings(name, **settings), CPU).load(capture.views[0])


def test_dinov2_small_gives_its_last_hidden_state_at_798_by_532(make_capture):
    from transformers import AutoModel

    capture = make_capture(["a.png"], 800, 533)
    path = capture.views[0].path
    Image.open(path).crop((0, 0, 12, 8)).resize((800, 533), Image.BICUBIC).save(path)
    pixels = torch.from_numpy(np.array(Image.open(path).resize((798, 532), Image.BICUBIC))) / 255
    mean, std = torch.tensor(IMAGENET_MEAN_STD)
    with torch.no_grad():
        model = AutoModel.from_pretrained("facebook/dinov2-small")
        expected = model(((pixels - mean) / std).permute(2, 0, 1)[None]).last_hidden_state[0, 1:].view(38, 57, 384)
    assert F.cosine_similarity(first_target(capture, "dinov2").values.float(), expected, dim=2).mean() > 0.98


def test_half_precision_weights_load_from_a_folder(make_capture, tiny_models, tmp_path):
    from transformers import AutoModel

    AutoModel.from_pretrained(tiny_models["dinov2"]).half().save_pretrained(tmp_path / "half")
    capture = make_capture()
    full, half = (
        first_target(capture, "dinov2", model=folder, long_side=48).values
        for folder in (tiny_models["dinov2"], str(tmp_path / "half"))
    )
    torch.testing.assert_close(half, full, atol=0.01, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "kind", "shape"),
    [("dinov2", "dinov2_with_registers", (5, 8, 16)), ("siglip2", "siglip", (6, 8, 16)), ("sam", "sam", (5, 8, 32))],
)
def test_dense_maps_follow_the_photos_shape_without_padding(make_capture, tiny_models, name, kind, shape):
    wide, tall = (
        first_target(make_capture(["a.png"], *size), name, model=tiny_models[kind], long_side=64).values
        for size in ((48, 32), (32, 48))
    )
    assert wide.shape == tall.transpose(0, 1).shape == shape
    assert wide.dtype == torch.float16


@pytest.mark.parametrize(
    ("name", "kind"), [("dinov2", "dinov2"), ("siglip2", "siglip"), ("sam", "sam"), ("regions", "siglip")]
)
def test_a_batch_gives_what_single_photos_do(make_capture, tiny_models, monkeypatch, tmp_path, name, kind):
    capture, maps = make_capture(), []
    for batch_size in (1, 3):
        monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / str(batch_size)))
        settings = TeacherSettings(
            name, tiny_models[kind], batch_size=batch_size, long_side=48, mask_model=tiny_models["sam"], mask_points=3
        )
        targets = prepare_targets(capture, settings, CPU)
        maps.append(torch.stack([targets.load(view).dense().values for view in capture.views]))
    assert maps[0].any()
    assert torch.isclose(*maps, atol=0.01, rtol=0.01).float().mean() > 0.999


def test_a_patchs_embedding_is_the_pooling_heads_answer_for_that_patch_alone(tiny_models):
    from transformers import SiglipModel

    teacher, tokens = Siglip2Teacher(tiny_models["siglip"], 1, CPU), torch.randn(5, 16)
    head = SiglipModel.from_pretrained(tiny_models["siglip"]).vision_model.head
    torch.testing.assert_close(teacher.embed(tokens), F.normalize(head(tokens[:, None])))


def test_without_overlap_fewer_tiles_cover_the_same_patches(tiny_models, monkeypatch):
    tiles, photo = [], torch.randint(256, (1, 40, 60, 3), dtype=torch.uint8)

    def mean_colours(_, pixels):
        tiles.append(len(pixels))
        return F.avg_pool2d(pixels, 8).flatten(2).mT

    monkeypatch.setattr("teachers.models.siglip_tower.SiglipTower.__call__", mean_colours)
    fewer = Siglip2Teacher(tiny_models["siglip"], 4, CPU, overlap=3).patch_tokens(photo, 4)
    assert tiles == [6]
    torch.testing.assert_close(fewer, Siglip2Teacher(tiny_models["siglip"], 4, CPU).patch_tokens(photo, 4))
    assert sum(tiles[1:]) == 8 and fewer.shape == (1, 6, 10, 3)


def test_bfloat16_gives_nearly_the_targets_of_float32(make_capture, tiny_models, monkeypatch, tmp_path):
    capture, keys = make_capture(["a.png"]), {"model": tiny_models["siglip"], "mask_model": tiny_models["sam"]}
    maps = []
    for is_half in (False, True):
        monkeypatch.setattr("teachers.models.layers.multiplies_bfloat16", lambda is_half=is_half: is_half)
        monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / str(is_half)))
        maps.append(first_target(capture, "regions", long_side=48, mask_points=3, tiles=2, **keys).dense())
    cosines = F.cosine_similarity(maps[0].values.float(), maps[1].values.float(), dim=2)[maps[0].valid]
    assert cosines.median() > 0.99 and not torch.equal(maps[0].values, maps[1].values)


def test_the_mask_finder_is_plain_sam_on_a_full_size_square(tiny_models, monkeypatch):
    from transformers import SamModel

    monkeypatch.setattr(sam_decoder, "MIN_STABILITY", -1)
    monkeypatch.setattr(sam_decoder, "MAX_OVERLAP", 2)
    photo = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    finder = sam_masks.load_mask_finder(tiny_models["sam"], 64, Prompts(2), CPU)
    points = torch.tensor([[15.5, 15.5], [47.5, 15.5], [15.5, 47.5], [47.5, 47.5]]).view(1, 4, 1, 2)
    plain = SamModel.from_pretrained(tiny_models["sam"])(
        model_input(photo, (64, 64), IMAGENET_MEAN_STD), input_points=points
    )
    (found,) = finder(photo)
    expected = plain.pred_masks.flatten(0, 2)
    expected = expected[(expected > -1).flatten(1).any(dim=1)]  # an empty mask is never kept
    assert len(found) == len(expected) >= 3
    distances = (found[:, None] - expected).abs().amax((2, 3))
    assert distances.amin(0).max() < 1e-3 * found.abs().max()


def test_of_two_like_masks_the_better_rated_stays():
    masks = torch.tensor([[1.0, 1, 1, 1, 0], [1, 1, 1, 1, 1], [1, 0, 0, 0, 0]]) - 0.5
    assert torch.equal(sam_decoder._drop_duplicates(masks, torch.tensor([0.8, 0.9, 0.75])), masks[1:])


def test_a_cell_gets_the_mean_of_the_masks_over_it():
    generator = torch.Generator().manual_seed(0)
    masks, embeddings = torch.rand(6, 9, 7, generator=generator) < 0.2, torch.randn(6, 4, generator=generator)
    target = to_target(packed(region_record(*intersect_masks(masks), embeddings))).dense()
    expected = F.normalize(masks.permute(1, 2, 0).float() @ embeddings, dim=2)
    torch.testing.assert_close(target.values.float(), expected, atol=3e-3, rtol=0)
    assert torch.equal(target.valid, masks.any(0))


def test_regions_is_the_default_and_a_photo_without_masks_has_no_valid_cell(make_capture, tiny_models, monkeypatch):
    monkeypatch.setattr(sam_decoder, "MIN_PREDICTED_IOU", float("inf"))
    target = first_target(
        make_capture(["a.png"]),
        "auto",
        model=tiny_models["siglip"],
        mask_model=tiny_models["sam"],
        long_side=48,
        mask_points=2,
    )
    assert isinstance(target, RegionTarget)
    assert (target.size, target.channels) == ((32, 48), 16)
    assert not target.dense().valid.any()


def test_a_transformers_that_refuses_this_pytorch_is_explained(monkeypatch):
    monkeypatch.setattr("transformers.is_torch_available", lambda: False)
    with pytest.raises(UserError, match="needs a newer PyTorch"):
        load_config("any", ("sam",))
