import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from teachers.extraction import load_teacher
from teachers.models.checkpoint import Checkpoint
from teachers.models.sam_encoder import SamEncoder
from teachers.models.siglip_text import SiglipText
from teachers.models.siglip_tower import SiglipTower
from utils.user_error import UserError

CPU = torch.device("cpu")


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def regions(siglip, sam, device=CPU):
    identity = {"name": "regions", "model": str(siglip), "mask_model": str(sam), "long_side": 64, "tiles": 2}
    return load_teacher(identity | {"mask_points": 3, "crops": 2}, device)


def assert_near(ours, theirs, device):
    assert (ours.float().cpu() - theirs).norm() < (1e-5 if device == "cpu" else 2e-2) * theirs.norm()


@torch.no_grad()
@pytest.mark.parametrize("layout", ["one file", "shards", "pickle"])
def test_siglip_gives_what_transformers_does_in_every_layout(tiny_models, tmp_path, device, layout):
    if layout == "pickle" and torch.__version__ < "2.6":
        pytest.skip("transformers reads no pickle with this PyTorch")
    from transformers import SiglipModel

    model = SiglipModel.from_pretrained(tiny_models["siglip"])
    torch.manual_seed(0)
    for parameter in model.parameters():  # biases start at zero, which would hide their misuse
        parameter.normal_(0, 0.3)
    model.save_pretrained(tmp_path, max_shard_size="20KB" if layout == "shards" else "1GB")
    if layout == "pickle":
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
        (tmp_path / "model.safetensors").unlink()
    tower, pixels = SiglipTower(Checkpoint.open(str(tmp_path), ("siglip",)), torch.device(device)), noise(3, 3, 32, 32)
    theirs, tokens = model.vision_model(pixels), tower(pixels.to(device))
    assert_near(tokens, theirs.last_hidden_state, device)
    assert_near(tower.head(tokens), theirs.pooler_output, device)
    token_ids, text_tower = torch.randint(7, (3, 8)), SiglipText(Checkpoint.open(str(tmp_path), ("siglip",)))
    assert_near(text_tower(token_ids), model.text_model(token_ids).pooler_output, "cpu")


@torch.no_grad()
@pytest.mark.parametrize(("rows", "columns"), [(8, 8), (5, 8), (8, 4)])
def test_sams_encoder_gives_what_transformers_does_on_a_part_of_its_square(tiny_models, device, rows, columns):
    from transformers import SamModel

    theirs, pixels = SamModel.from_pretrained(tiny_models["sam"]).vision_encoder, noise(2, 3, 8 * rows, 8 * columns)
    whole = theirs.layers[1].attn
    whole.rel_pos_h.data = whole.rel_pos_h[8 - rows : 7 + rows]
    whole.rel_pos_w.data = whole.rel_pos_w[8 - columns : 7 + columns]
    tokens = theirs.patch_embed.projection(pixels).permute(0, 2, 3, 1) + theirs.pos_embed[:, :rows, :columns]
    checkpoint = Checkpoint.open(tiny_models["sam"], ("sam",))
    ours = SamEncoder(checkpoint, checkpoint.weights(torch.device(device)), 8)(pixels.to(device))
    assert_near(ours, theirs.neck(theirs.layers[1](theirs.layers[0](tokens))), device)


def test_regions_needs_no_transformers(tiny_models, monkeypatch, device):
    monkeypatch.setitem(sys.modules, "transformers", None)
    photos = F.interpolate(noise(2, 3, 4, 6), (32, 48)).sigmoid().mul(255).byte().permute(0, 2, 3, 1)
    for record in regions(tiny_models["siglip"], tiny_models["sam"], torch.device(device))(photos.to(device)):
        lengths = record["embeddings"].float().norm(dim=1)
        torch.testing.assert_close(lengths, torch.ones_like(lengths), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("kind", "key"), [("siglip", "teacher.model"), ("sam", "teacher.mask_model")])
def test_a_damaged_checkpoint_is_refused_in_one_line(tiny_models, tmp_path, kind, key):
    folder = Path(shutil.copytree(tiny_models[kind], tmp_path / "model"))
    config_file, weights_file = folder / "config.json", folder / "model.safetensors"
    config, tensors = json.loads(config_file.read_text()), load_file(Path(tiny_models[kind], weights_file.name))

    def refused(message):
        with pytest.raises(UserError, match=rf"^(?=.*{key})(?=.*{message}).*$"):
            regions(**{"siglip": tiny_models["siglip"], "sam": tiny_models["sam"], kind: folder})

    for change, message in (({"hidden_size": 24}, "two files of one model"), ({"hidden_act": "silu"}, "with GELU")):
        config_file.write_text(json.dumps(config | {"vision_config": config["vision_config"] | change}))
        refused(message)
    config_file.write_text(json.dumps(config | {"model_type": "bert"}))
    refused("a 'bert' model")
    config_file.write_text("{")
    refused("cannot load")
    config_file.write_text(json.dumps(config))
    save_file({name: tensor for name, tensor in tensors.items() if "layer_norm2" not in name}, weights_file)
    refused("lacks weights")
    weights_file.write_bytes(weights_file.read_bytes()[:-9])
    refused("cannot load")
    weights_file.unlink()
    refused("cannot load")
