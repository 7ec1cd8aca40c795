"""The vision transformer of SigLIP (Zhai et al., 2023), and its attention pooling head."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.layers import Linear, attend, patches
from teachers.models.pretrained import gelu_kind

_DEFAULTS: dict[str, Any] = {"image_size": 224, "patch_size": 16, "num_hidden_layers": 12, "num_attention_heads": 12}
_DEFAULTS |= {"hidden_size": 768, "layer_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh"}


class SiglipTower:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        config, weights = checkpoint.section("vision_config", _DEFAULTS), checkpoint.weights(device)
        weights = weights if "post_layernorm.weight" in weights else weights / "vision_model"
        self.side_px, self.patch_px = config["image_size"], config["patch_size"]
        tokens, width = (self.side_px // self.patch_px) ** 2, config["hidden_size"]
        weights.check_shape("embeddings.patch_embedding.weight", width, 3, self.patch_px, self.patch_px)
        weights.check_shape("embeddings.position_embedding.weight", tokens, width)
        heads, eps = config["num_attention_heads"], config["layer_norm_eps"]
        gelu = gelu_kind(checkpoint.source, checkpoint.key, config["hidden_act"])
        self.channels: int = width
        self._embed = weights.linear("embeddings.patch_embedding")
        self._positions = weights.tensor("embeddings.position_embedding.weight")
        layers = (weights / f"encoder.layers.{index}" for index in range(config["num_hidden_layers"]))
        self._layers = [_Layer(layer, heads, eps, gelu) for layer in layers]
        self._norm = weights.norm("post_layernorm", eps)
        self.head = PoolingHead(weights / "head", heads, eps, gelu)

    def __call__(self, pixels: Tensor) -> Tensor:
        """[B, 3, side_px, side_px] to the patches' tokens [B, n, C]."""
        added = self._embed(patches(pixels.to(self._positions.dtype), self.patch_px).flatten(1, 2))
        tokens = self._positions.repeat(len(pixels), 1, 1)
        for layer in self._layers:
            added = layer(tokens, added)
        return self._norm.of_sum(tokens, added)


class PoolingHead:
    """One query attends over the tokens. It works in float32."""

    def __init__(self, weights: Weights, heads: int, eps: float, gelu: str) -> None:
        full = torch.float32
        matrices, biases = (weights.tensor(f"attention.in_proj_{part}", full).chunk(3) for part in ("weight", "bias"))
        queries, keys, self._values = map(Linear, matrices, biases)
        query = queries(weights.tensor("probe", full)).view(heads, -1, 1)
        # With the query folded in, the keys are never formed. Their bias cancels in the softmax.
        self._folded = (query * keys.weight.unflatten(0, (heads, -1))).sum(dim=1) * query.shape[1] ** -0.5
        self._out, self._norm = weights.linear("attention.out_proj", full), weights.norm("layernorm", eps, full)
        self._up, self._down, self._gelu = weights.linear("mlp.fc1", full), weights.linear("mlp.fc2", full), gelu

    def __call__(self, tokens: Tensor) -> Tensor:
        """[B, n, C] to [B, C]"""
        tokens, values = tokens.float(), self._values
        seen = (self._folded @ tokens.mT).softmax(dim=2) @ tokens  # [B, heads, C]
        mixed = torch.einsum("bhc,hdc->bhd", seen, values.weight.unflatten(0, (len(self._folded), -1)))
        return self._finish(mixed.flatten(1) + values.bias)

    def of_each(self, tokens: Tensor) -> Tensor:
        """The answer for each token alone: [..., C] to [..., C]."""
        return self._finish(self._values(tokens))

    def _finish(self, values: Tensor) -> Tensor:
        pooled = self._out(values)
        return pooled + self._down(F.gelu(self._up(self._norm(pooled)), approximate=self._gelu))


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
