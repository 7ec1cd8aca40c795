import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from rasterizer import Camera
from scene.capture import Capture, View
from scene.photo_recipe import PhotoRecipe

TOWER = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = ["<pad>", "<unk>", "red", "blue", "bicycle", "rug", "<eos>"]
TEXT_TOWER = TOWER | {
    "vocab_size": 7,
    "max_position_embeddings": 8,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 6,
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def float32_on_the_cpu(monkeypatch):
    """So that models can be compared closely with those of transformers, on any processor."""
    monkeypatch.setattr("teachers.models.layers.multiplies_bfloat16", lambda: False)


@pytest.fixture
def make_capture(tmp_path):
    """Makes a capture of noise photos with these names. Those in `held_out` are not trained on."""

    def make(names=("a.png", "b.png", "c.png"), width=48, height=32, held_out=(), orientation=1, recipe=None):
        root, views = tmp_path / "capture", []
        for index, name in enumerate(names):
            path = root / "images" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            exif = Image.Exif()
            exif[ExifTags.Base.Orientation] = orientation
            pixels = np.random.default_rng(index).integers(0, 256, (height, width, 3), np.uint8)
            Image.fromarray(pixels).save(path, exif=exif)
            camera = Camera(torch.eye(4, dtype=torch.float64), 50.0, 50.0, width / 2, height / 2, width, height)
            views.append(View(name, camera, name in held_out, path, recipe or PhotoRecipe()))
        return Capture(root, views, torch.zeros(0, 3), torch.zeros(0, 3, dtype=torch.uint8), (0.0, 0.0, 0.0))

    return make


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """The folders of randomly initialised checkpoints of the real models' classes, by model type."""
    import transformers as hf

    torch.manual_seed(0)
    vision = TOWER | {"image_size": 32, "patch_size": 8}
    models = {
        "dinov2": hf.Dinov2Model(hf.Dinov2Config(**vision)),
        "dinov2_with_registers": hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**vision)),
        "siglip": hf.SiglipModel(hf.SiglipConfig(text_config=TEXT_TOWER, vision_config=vision)),
        "clip": hf.CLIPModel(hf.CLIPConfig(text_config=TEXT_TOWER, vision_config=vision, projection_dim=12)),
        "sam": _tiny_sam(hf),
    }
    folders = {name: str(tmp_path_factory.mktemp(name)) for name in models}
    for name, model in models.items():
        model.save_pretrained(folders[name])
        if name in ("siglip", "clip"):
            _word_tokenizer(hf).save_pretrained(folders[name])
    return folders


def _tiny_sam(hf):
    vision = {"hidden_size": 16, "mlp_dim": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 64}
    vision |= {
        "patch_size": 8,
        "window_size": 3,
        "global_attn_indexes": [1],
        "output_channels": 32,
        "num_pos_feats": 16,
    }
    prompts = {"hidden_size": 32, "image_size": 64, "patch_size": 8}
    decoder = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16}
    config = hf.SamConfig(vision_config=vision, prompt_encoder_config=prompts, mask_decoder_config=decoder)
    model_class = hf.SamModel  # imported on first use, which may draw random numbers
    torch.manual_seed(0)
    model = model_class(config)
    with torch.no_grad():
        for parameter in model.parameters():  # the default start is so near zero that every mask is empty
            parameter.normal_(0, 0.5)
        model.mask_decoder.iou_prediction_head.proj_out.bias += 100
    return model


def _word_tokenizer(hf):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 6)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", unk_token="<unk>", eos_token="<eos>"
    )
