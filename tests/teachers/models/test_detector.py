import re

import pytest
import torch

from teachers.models.detector import Detector, _without_timm
from teachers.models.regions import RegionsTeacher
from teachers.models.siglip2 import Siglip2Teacher
from teachers.records import packed, to_masks
from teachers.settings import TeacherSettings
from teachers.target_set import prepare_targets
from utils.user_error import UserError

CPU = torch.device("cpu")
PHOTO = torch.randint(256, (32, 48, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def detectors(tiny_models, tmp_path_factory):
    import transformers as hf

    folders = {name: str(tmp_path_factory.mktemp(name)) for name in ("closed", "zero-shot")}
    clip, tokenizer = (
        hf.AutoConfig.from_pretrained(tiny_models["clip"]),
        hf.AutoTokenizer.from_pretrained(tiny_models["clip"]),
    )
    text, vision = clip.text_config.to_dict(), clip.vision_config.to_dict()
    torch.manual_seed(0)
    hf.Owlv2ForObjectDetection(
        hf.Owlv2Config(text_config=text, vision_config=vision, projection_dim=16)
    ).save_pretrained(folders["zero-shot"])
    tokenizer.model_max_length = 8
    hf.Owlv2Processor(hf.Owlv2ImageProcessorPil(size={"height": 32, "width": 32}), tokenizer).save_pretrained(
        folders["zero-shot"]
    )
    tower = {
        key: vision[key] for key in ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    }
    config = hf.YolosConfig(
        **tower, image_size=[32, 48], num_detection_tokens=12, id2label={0: "Chair", 1: "couch"}, initializer_range=0.5
    )
    hf.YolosForObjectDetection(config).save_pretrained(folders["closed"])
    hf.YolosImageProcessorPil(size={"shortest_edge": 32, "longest_edge": 48}).save_pretrained(folders["closed"])
    return folders


@pytest.mark.parametrize(
    ("kind", "words"), [("closed", None), ("closed", ["Couch"]), ("zero-shot", ["red rug", "bicycle"])]
)
def test_a_detectors_boxes_become_named_masks_before_sams_own(make_capture, tiny_models, detectors, kind, words):
    capture = make_capture(["a.png"])
    keys = {"model": tiny_models["siglip"], "mask_model": tiny_models["sam"], "long_side": 48, "mask_points": 3}
    plain = prepare_targets(capture, TeacherSettings(**keys), CPU)
    targets = prepare_targets(
        capture, TeacherSettings(**keys, detector=detectors[kind], words=words, threshold=0.0), CPU
    )
    names = targets.load_masks(capture.views[0]).names
    assert names[0] and set(names) <= {None, *map(str.lower, words or ["chair", "couch"])}
    assert targets.folder != plain.folder and plain.load_masks(capture.views[0]).names is None


def test_boxes_are_fractions_of_the_photo_and_a_high_threshold_leaves_none(detectors):
    detector = Detector(detectors["closed"], [], 0.0, CPU)
    x, y, width, height = detector._model(**detector._processor(PHOTO.numpy(), return_tensors="pt")).pred_boxes[0].T
    expected = torch.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], dim=1).clamp(0, 1)
    assert torch.cdist(detector(PHOTO)[0].flatten(1), expected).amin(dim=1).max() < 1e-3
    boxes, names = Detector(detectors["closed"], [], 1.0, CPU)(PHOTO)
    assert (boxes.shape, names) == ((0, 2, 2), [])


def test_detrs_backbone_is_renamed_so_that_it_needs_no_timm():
    import transformers as hf

    config = hf.DetrConfig(d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8, decoder_ffn_dim=8)
    names = _without_timm(config)
    assert config.backbone_config.model_type == "resnet"
    for old, new in (
        ("model.conv1.weight", "model.embedder.embedder.convolution.weight"),
        ("model.layer3.5.bn1.bias", "model.encoder.stages.2.layers.5.layer.0.normalization.bias"),
        ("model.layer1.0.downsample.0.weight", "model.encoder.stages.0.layers.0.shortcut.convolution.weight"),
    ):
        assert [re.sub(*pair, old) for pair in names.items() if re.search(pair[0], old)] == [new]


def test_a_named_mask_replaces_its_duplicates(tiny_models):
    left, right = (2 * half.expand(8, 12) - 1.0 for half in (torch.arange(12) < 6, torch.arange(12) >= 6))
    teacher = RegionsTeacher(
        lambda photos, boxes: [torch.stack([left, left, right, left])],
        Siglip2Teacher(tiny_models["siglip"], 1, CPU),
        scales=1,
        crops=0,
        detector=lambda photo: (torch.zeros(2, 2, 2), ["couch", "chair"]),
    )
    assert to_masks(packed(teacher(PHOTO[None])[0])).names == ("couch", None)


def test_words_must_suit_the_detector(detectors, tiny_models):
    for source, words, message in (
        (detectors["zero-shot"], [], r"add teacher\.words"),
        (detectors["closed"], ["coach"], "no class of .* nearest are couch"),
        (tiny_models["clip"], [], "a 'clip' model; give one of type"),
    ):
        with pytest.raises(UserError, match=message):
            Detector(source, words, None, CPU)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "dinov2", "detector": "a"},
        {"masks": "a", "detector": "a"},
        {"words": ["a"]},
        {"name": "none", "masks": "a"},
    ],
)
def test_keys_that_would_do_nothing_are_refused(keys):
    with pytest.raises(UserError, match=r"teacher\.(detector|masks)"):
        TeacherSettings(**keys)
