"""The transformer that both towers of SigLIP (Zhai et al., 2023) are made of."""

from typing import Any

import torch
from torch import Tensor

from teachers.models.checkpoint import Weights
from teachers.models.layers import Linear, attend
from teachers.models.pretrained import gelu_kind

ENCODER_DEFAULTS: dict[str, Any] = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 768}
ENCODER_DEFAULTS |= {"layer_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh"}


class SiglipEncoder:
    """`weights` and `config` are one tower's."""

    def __init__(self, weights: Weights, config: dict[str, Any], last_norm: str) -> None:
        self.heads, self.eps = config["num_attention_heads"], config["layer_norm_eps"]
        self.gelu = gelu_kind(weights.source, weights.key, config["hidden_act"])
        self._positions = weights.tensor("embeddings.position_embedding.weight")
        layers = (weights / f"encoder.layers.{index}" for index in range(config["num_hidden_layers"]))
        self._layers = [_Layer(layer, self.heads, self.eps, self.gelu) for layer in layers]
        self._norm = weights.norm(last_norm, self.eps)

    def __call__(self, embedded: Tensor) -> Tensor:
        """[B, n, C] to [B, n, C]"""
        tokens, added = self._positions.repeat(len(embedded), 1, 1), embedded
        for layer in self._layers:
            added = layer(tokens, added)
        return self._norm.of_sum(tokens, added)


class _Layer:
    def __init__(self, weights: Weights, heads: int, eps: float, gelu: str) -> None:
        parts = [weights.linear(f"self_attn.{name}_proj") for name in "qkv"]
        self._qkv = Linear(torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
        self._out, self._up, self._down = map(weights.linear, ("self_attn.out_proj", "mlp.fc1", "mlp.fc2"))
        self._norms = weights.norm("layer_norm1", eps), weights.norm("layer_norm2", eps)
        self._heads, self._gelu = heads, gelu

    def __call__(self, tokens: Tensor, added: Tensor) -> Tensor:
        """Adds to the tokens in place. Its last addition is returned, so that the next norm can make it."""
        normed = self._norms[0].of_sum(tokens, added)
        queries, keys, values = self._qkv(normed).unflatten(2, (3, self._heads, -1)).unbind(2)
        normed = self._norms[1].of_sum(tokens, self._out(attend(queries, keys, values).flatten(2)))
        return self._down(self._up.with_gelu(normed, self._gelu))
