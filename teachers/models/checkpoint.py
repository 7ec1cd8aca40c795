"""A SAM or SigLIP checkpoint as its config and its named tensors.

Importing transformers takes longer than a whole extraction, so it is left to download a model, and to read one that is
not a single safetensors file.
"""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from teachers.models.layers import Linear, Norm, working_dtype
from teachers.models.pretrained import (
    check_type,
    lacking_weights,
    load_config,
    load_model,
    local_folder,
    one_line_errors,
)
from utils.user_error import UserError

_CONFIG_FILE, _WEIGHTS_FILE = "config.json", "model.safetensors"


@dataclass(frozen=True)
class Weights:
    """The tensors whose names start with `prefix`. Each is read when asked for, to `device` as `dtype`."""

    source: str
    key: str  # the setting that named it
    names: Collection[str]
    read: Callable[[str], Tensor]
    device: torch.device
    dtype: torch.dtype | None = None  # by default the device's `working_dtype`
    prefix: str = ""

    def __truediv__(self, part: str) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{part}.")

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.names

    def in_float32(self) -> "Weights":
        return replace(self, dtype=torch.float32)

    def stored(self, name: str) -> Tensor:
        """As it lies in the file, of which only the rows that are used are read."""
        if name not in self:
            raise lacking_weights(self.source, self.key, self.prefix + name)
        return self.read(self.prefix + name)

    def tensor(self, name: str) -> Tensor:
        return self.stored(name).to(self.device).to(self.dtype or working_dtype(self.device), copy=True)

    def check_shape(self, name: str, *shape: int) -> None:
        if name in self and (found := tuple(self.stored(name).shape)) != shape:
            raise UserError(
                f"{self.key} is '{self.source}', whose '{self.prefix + name}' is {list(found)}, but {list(shape)} by "
                f"its {_CONFIG_FILE}; give the two files of one model."
            )

    def linear(self, name: str) -> Linear:
        """Of a linear layer, or of a convolution that is given its patches."""
        return Linear(self.tensor(f"{name}.weight").flatten(1), self.tensor(f"{name}.bias"))

    def norm(self, name: str, eps: float) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), eps)


@dataclass(frozen=True)
class Checkpoint:
    source: str
    key: str
    config: dict[str, Any]  # as stored, which may leave defaults out

    @staticmethod
    def open(source: str, model_types: tuple[str, ...], key: str = "teacher.model") -> "Checkpoint":
        folder = local_folder(source, [_CONFIG_FILE])
        if folder is None:
            return Checkpoint(source, key, load_config(source, model_types, key).to_dict())
        with one_line_errors(source, key):
            config = json.loads((folder / _CONFIG_FILE).read_bytes())
        check_type(source, key, config.get("model_type") if isinstance(config, dict) else None, model_types)
        return Checkpoint(source, key, config)

    def section(self, name: str, defaults: dict[str, Any]) -> dict[str, Any]:
        return defaults | (self.config.get(name) or {})

    def weights(self, device: torch.device, *, for_text: bool = False) -> Weights:
        """Of a SigLIP, they include at least the vision tower, or with `for_text` the text tower."""
        folder = local_folder(self.source, [_WEIGHTS_FILE])
        if folder is not None and (folder / _WEIGHTS_FILE).exists():
            return self._mapped(folder / _WEIGHTS_FILE, device)
        from transformers import AutoModel, SiglipTextModel

        config = load_config(self.source, (self.config["model_type"],), self.key)
        if config.model_type == "siglip":
            config = config.text_config if for_text else config.vision_config
        model_class = SiglipTextModel if for_text else AutoModel
        tensors = load_model(model_class, self.source, config, torch.device("cpu"), self.key).state_dict()
        return Weights(self.source, self.key, tensors, tensors.__getitem__, device)

    def _mapped(self, path: Path, device: torch.device) -> Weights:
        with one_line_errors(self.source, self.key):
            file = safe_open(path, framework="pt")
        return Weights(self.source, self.key, set(file.keys()), file.get_tensor, device)
