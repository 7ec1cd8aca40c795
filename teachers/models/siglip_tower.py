"""The vision transformer of SigLIP (Zhai et al., 2023), and its attention pooling head."""

import torch
import torch.nn.functional as F
from torch import Tensor

from teachers.models.checkpoint import Checkpoint, Weights
from teachers.models.layers import Linear, patches
from teachers.models.siglip_encoder import ENCODER_DEFAULTS, SiglipEncoder

_DEFAULTS = ENCODER_DEFAULTS | {"image_size": 224, "patch_size": 16}


class SiglipTower:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        config, weights = checkpoint.section("vision_config", _DEFAULTS), checkpoint.weights(device)
        weights = weights if "post_layernorm.weight" in weights else weights / "vision_model"
        self.side_px, self.patch_px = config["image_size"], config["patch_size"]
        tokens, width = (self.side_px // self.patch_px) ** 2, config["hidden_size"]
        weights.check_shape("embeddings.patch_embedding.weight", width, 3, self.patch_px, self.patch_px)
        weights.check_shape("embeddings.position_embedding.weight", tokens, width)
        self.channels: int = width
        self._embed = weights.linear("embeddings.patch_embedding")
        self._encoder = encoder = SiglipEncoder(weights, config, "post_layernorm")
        self.head = PoolingHead(weights.in_float32() / "head", encoder.heads, encoder.eps, encoder.gelu)

    def __call__(self, pixels: Tensor) -> Tensor:
        """[B, 3, side_px, side_px] to the patches' tokens [B, n, C]."""
        return self._encoder(self._embed(patches(pixels.to(self._embed.weight.dtype), self.patch_px).flatten(1, 2)))


class PoolingHead:
    """One query attends over the tokens. It works in float32."""

    def __init__(self, weights: Weights, heads: int, eps: float, gelu: str) -> None:
        matrices, biases = (weights.tensor(f"attention.in_proj_{part}").chunk(3) for part in ("weight", "bias"))
        queries, keys, self._values = map(Linear, matrices, biases)
        query = queries(weights.tensor("probe")).view(heads, -1, 1)
        # With the query folded in, the keys are never formed. Their bias cancels in the softmax.
        self._folded = (query * keys.weight.unflatten(0, (heads, -1))).sum(dim=1) * query.shape[1] ** -0.5
        self._out, self._norm = weights.linear("attention.out_proj"), weights.norm("layernorm", eps)
        self._up, self._down, self._gelu = weights.linear("mlp.fc1"), weights.linear("mlp.fc2"), gelu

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
