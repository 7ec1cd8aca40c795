"""The text tower of a checkpoint in OpenCLIP's layout, as LangSplat's is, loaded into transformers' CLIP."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import CLIPTextConfig, CLIPTextModelWithProjection

from teachers.models.pretrained import RUN_KEY, checkpoint_file, loading
from utils.user_error import UserError

WEIGHT_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_DEFAULTS = {"context_length": 77, "vocab_size": 49408, "width": 512, "heads": 8, "layers": 12, "mlp_ratio": 4.0}
_LAYER_NAMES = {
    "layer_norm1": "ln_1",
    "self_attn.out_proj": "attn.out_proj",
    "layer_norm2": "ln_2",
    "mlp.fc1": "mlp.c_fc",
    "mlp.fc2": "mlp.c_proj",
}


def load_open_clip_text(source: str, config_file: Path) -> Any:
    """Frozen, in float32, on the CPU."""
    with loading(source, RUN_KEY, f"{config_file.name} and {WEIGHT_FILES[0]}"):
        try:
            config = _config(source, json.loads(config_file.read_bytes())["model_cfg"])
            model = CLIPTextModelWithProjection(config)
            model.load_state_dict(_renamed(_read_weights(source), config.num_hidden_layers))
        except KeyError as error:
            raise ValueError(f"it lacks {error}") from error
    return model.requires_grad_(False).eval()


def _config(source: str, described: dict[str, Any]) -> Any:
    text = _DEFAULTS | described["text_cfg"]
    if options := [name for name, value in text.items() if value and name not in (*_DEFAULTS, "hf_tokenizer_name")]:
        raise UserError(
            f"teacher.model is '{source}', whose text tower is not plain CLIP (it sets {options[0]}); "
            "give the same model in transformers' layout."
        )
    return CLIPTextConfig(
        vocab_size=text["vocab_size"],
        max_position_embeddings=text["context_length"],
        hidden_size=text["width"],
        intermediate_size=int(text["width"] * text["mlp_ratio"]),
        num_attention_heads=text["heads"],
        num_hidden_layers=text["layers"],
        projection_dim=described["embed_dim"],
        hidden_act="quick_gelu" if described.get("quick_gelu") else "gelu",
        bos_token_id=text["vocab_size"] - 2,
        eos_token_id=text["vocab_size"] - 1,  # OpenCLIP pools at the highest token
    )


def _read_weights(source: str) -> dict[str, Tensor]:
    for name in WEIGHT_FILES:
        if file := checkpoint_file(source, name):
            return load_file(file) if name.endswith(".safetensors") else torch.load(file, "cpu", weights_only=True)
    raise ValueError(f"it has no {WEIGHT_FILES[0]}")


def _renamed(weights: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    weights = {name.removeprefix("text."): tensor for name, tensor in weights.items()}
    tower = {
        "embeddings.token_embedding.weight": weights["token_embedding.weight"],
        "embeddings.position_embedding.weight": weights["positional_embedding"],
    }
    for kind in ("weight", "bias"):
        tower[f"final_layer_norm.{kind}"] = weights[f"ln_final.{kind}"]
        for layer in range(layers):
            ours, theirs = f"encoder.layers.{layer}", f"transformer.resblocks.{layer}"
            for our_name, their_name in _LAYER_NAMES.items():
                tower[f"{ours}.{our_name}.{kind}"] = weights[f"{theirs}.{their_name}.{kind}"]
            for letter, third in zip("qkv", weights[f"{theirs}.attn.in_proj_{kind}"].chunk(3), strict=True):
                tower[f"{ours}.self_attn.{letter}_proj.{kind}"] = third
    projection = {"text_projection.weight": weights["text_projection"].T}
    return {f"text_model.{name}": tensor for name, tensor in tower.items()} | projection
