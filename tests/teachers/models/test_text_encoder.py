import shutil
import sys

import pytest
import torch
import torch.nn.functional as F

from teachers.models.text_encoder import TextEncoder
from utils.user_error import UserError

PIECES = ["<eos>", "<pad>", "<unk>", "▁", "a", "b", "ab"]


@pytest.fixture
def siglip2(tiny_models, tmp_path):
    """The tiny SigLIP, with a tokenizer of SigLIP 2's class."""
    from transformers import GemmaTokenizer

    folder = shutil.copytree(tiny_models["siglip"], tmp_path / "model")
    vocabulary = {piece: index for index, piece in enumerate(PIECES)}
    ends = {"add_bos_token": False, "add_eos_token": True, "padding_side": "right"}
    tokenizer = GemmaTokenizer(vocabulary, [("a", "b")], **ends)
    tokenizer("a", truncation=True, max_length=3)  # which is saved with it
    tokenizer.save_pretrained(folder)
    return folder


def test_siglip2_gives_what_transformers_does_without_importing_it(siglip2, monkeypatch):
    from transformers import AutoTokenizer, SiglipModel

    phrases = ["ab", "ba ab a"]
    token_ids = torch.tensor(
        AutoTokenizer.from_pretrained(siglip2)(phrases, padding="max_length", max_length=8).input_ids
    )
    assert token_ids[0].tolist() == [6, 0, 1, 1, 1, 1, 1, 1]
    expected = F.normalize(SiglipModel.from_pretrained(siglip2).text_model(token_ids).pooler_output)
    monkeypatch.setitem(sys.modules, "transformers", None)
    torch.testing.assert_close(TextEncoder(str(siglip2))(phrases), expected)


def test_phrases_are_embedded_in_float32_on_any_processor(siglip2, monkeypatch):
    expected = TextEncoder(str(siglip2))(["ab"])
    monkeypatch.setattr("teachers.models.layers.multiplies_bfloat16", lambda: True)
    assert torch.equal(TextEncoder(str(siglip2))(["ab"]), expected)


def test_a_long_phrase_is_refused_and_not_cut_short(siglip2):
    with pytest.raises(UserError, match="has 10 tokens"):
        TextEncoder(str(siglip2))(["a a a a a"])


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "model.safetensors", "config.json"])
def test_a_half_copied_file_is_refused_in_one_line(siglip2, name):
    whole = (siglip2 / name).read_bytes()
    (siglip2 / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=r"^cannot load .*New phrases need this model.*$"):
        TextEncoder(str(siglip2))
