import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from scene.tabletop.features import phrase_table
from teachers import phrases
from teachers.phrases import embed_phrases, has_text_space
from utils.user_error import UserError


@pytest.mark.parametrize(
    ("name", "kind"),
    [("regions", "siglip"), ("siglip2", "siglip"), ("lseg", "clip"), ("langsplat", "clip"), ("files", "clip")],
)
def test_embeddings_are_those_of_the_whole_model(tiny_models, name, kind):
    from transformers import AutoModel

    identity = {"name": name, "model": tiny_models[kind]}
    tokens = torch.tensor([[2, 4, 6, 0, 0, 0, 0, 0], [5, 6, 0, 0, 0, 0, 0, 0]])
    expected = AutoModel.from_pretrained(tiny_models[kind]).get_text_features(input_ids=tokens).pooler_output
    assert has_text_space(identity)
    torch.testing.assert_close(embed_phrases(identity, [" Red  Bicycle", "rug"], None), F.normalize(expected))


def test_cached_phrases_need_no_model(tiny_models, tmp_path):
    model = shutil.copytree(tiny_models["siglip"], tmp_path / "model")
    identity = {"name": "regions", "model": str(model)}
    first = torch.cat([embed_phrases(identity, [phrase], tmp_path / "run") for phrase in ("rug", "red")])
    shutil.rmtree(model)
    phrases._text_encoder.cache_clear()
    assert torch.equal(embed_phrases(identity, ["red", "rug", "red"], tmp_path / "run"), first[[1, 0, 1]])
    with pytest.raises(UserError, match=r"cannot load .* New phrases need this model"):
        embed_phrases(identity, ["blue"], tmp_path / "run")


def test_models_do_not_share_cached_phrases(tiny_models, tmp_path):
    widths = [
        embed_phrases({"name": "files", "model": tiny_models[kind]}, ["rug"], tmp_path).shape[1]
        for kind in ("siglip", "clip")
    ]
    assert widths == [16, 12]


def test_a_damaged_or_unwritable_cache_only_warns(tiny_models, tmp_path, capsys):
    identity = {"name": "lseg", "model": tiny_models["clip"]}
    expected = embed_phrases(identity, ["rug"], tmp_path)
    (file,) = tmp_path.glob("phrases-*.json")
    file.write_text("{")
    assert torch.equal(embed_phrases(identity, ["rug"], tmp_path), expected)
    assert "embedded again" in capsys.readouterr().err
    assert torch.equal(embed_phrases(identity, ["rug"], file / "folder"), expected)
    assert "not kept" in capsys.readouterr().err


def test_synthetic_phrases_come_from_the_table():
    embeddings = embed_phrases({"name": "synthetic"}, ["Teapot", "object"], None)
    torch.testing.assert_close(embeddings[0], torch.from_numpy(phrase_table()["teapot"]))
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(2))
    with pytest.raises(UserError, match=r"do not know 'piano'.*rubber duck"):
        embed_phrases({"name": "synthetic"}, ["piano"], None)


@pytest.mark.parametrize(
    "identity", [{"name": "dinov2", "model": "x"}, {"name": "sam"}, {"name": "sam_files"}, {"name": "files"}, None]
)
def test_a_teacher_without_text_refuses_in_one_line(identity):
    assert not has_text_space(identity)
    with pytest.raises(UserError, match=r"^[^\n]*select by a click[^\n]*$"):
        embed_phrases(identity, ["rug"], None)


def test_an_imported_lseg_model_has_a_text_space():
    assert has_text_space({"name": "lseg"})


@pytest.mark.parametrize(("given", "message"), [([], "empty"), (["rug", " "], "empty"), (["red " * 8], "9 tokens")])
def test_empty_and_overlong_phrases_are_refused(tiny_models, given, message):
    with pytest.raises(UserError, match=message):
        embed_phrases({"name": "regions", "model": tiny_models["siglip"]}, given, None)


def test_compressed_features_are_not_compared_with_text(tiny_models):
    with pytest.raises(UserError, match=r"have 3 channels.*in 12"):
        embed_phrases({"name": "langsplat", "model": tiny_models["clip"], "channels": 3}, ["rug"], None)


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_a_folder_without_a_tokenizer_is_refused(tiny_models, tmp_path, kind):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(Path(tiny_models[kind]) / name, tmp_path)
    with pytest.raises(UserError, match="tokenizer"):
        embed_phrases({"name": "files", "model": str(tmp_path)}, ["rug"], None)
