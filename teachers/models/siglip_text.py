"""The text transformer of SigLIP, in float32 on the CPU."""

import torch
from torch import Tensor

from teachers.models.checkpoint import Checkpoint
from teachers.models.siglip_encoder import ENCODER_DEFAULTS, SiglipEncoder

_DEFAULTS = ENCODER_DEFAULTS | {"max_position_embeddings": 64}


class SiglipText:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.section("text_config", _DEFAULTS)
        weights = checkpoint.weights(torch.device("cpu"), for_text=True).in_float32()
        self._weights = weights = weights if "final_layer_norm.weight" in weights else weights / "text_model"
        self.length: int = config["max_position_embeddings"]
        weights.check_shape("embeddings.position_embedding.weight", self.length, config["hidden_size"])
        self._encoder, self._head = SiglipEncoder(weights, config, "final_layer_norm"), weights.linear("head")

    def __call__(self, token_ids: Tensor) -> Tensor:
        """[P, length] to [P, C]. SigLIP attends to the padding, and pools at the last place."""
        embedded = self._weights.stored("embeddings.token_embedding.weight")[token_ids].float()
        return self._head(self._encoder(embedded)[:, -1])
