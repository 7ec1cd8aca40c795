"""Loading a transformers checkpoint by name or from a folder, and feeding it photos."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from teachers.models.layers import sent
from utils.machine_errors import explain_machine_error
from utils.user_error import UserError

IMAGENET_MEAN_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RUN_KEY = "the run's teacher.model"  # of a text encoder, which the commands that open a run cannot choose
_GELU_KINDS = {"gelu": "none", "gelu_pytorch_tanh": "tanh", "gelu_new": "tanh"}
_MODEL_FILES = "config.json and the weights"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def check_transformers() -> None:
    from transformers import is_torch_available

    if not is_torch_available():
        raise UserError(
            f"the installed transformers needs a newer PyTorch than {torch.__version__}. "
            "Upgrade PyTorch, or run: pip uninstall -y kernels && pip install 'transformers<5.6'"
        )


def load_config(source: str, model_types: tuple[str, ...], key: str = "teacher.model") -> Any:
    """The checkpoint's config, which must be of one of `model_types`. `key` is the setting that named it."""
    from transformers import AutoConfig

    check_transformers()
    with loading(source, key):
        config = AutoConfig.from_pretrained(_location(source, ["config.json"]))
    check_type(source, key, config.model_type, model_types)
    return config


def check_type(source: str, key: str, model_type: object, wanted: tuple[str, ...]) -> None:
    if model_type not in wanted:
        raise UserError(f"{key} is '{source}', a '{model_type}' model; give one of type {' or '.join(wanted)}.")


def gelu_kind(source: str, key: str, activation: str) -> str:
    """PyTorch's `approximate` for a config's `hidden_act`."""
    if activation not in _GELU_KINDS:
        raise UserError(f"{key} is '{source}', whose activation is '{activation}'; give a model with GELU.")
    return _GELU_KINDS[activation]


def lacking_weights(source: str, key: str, name: str) -> UserError:
    return UserError(f"{key} is '{source}', which lacks weights such as '{name}'; give a whole checkpoint.")


def load_model(
    model_class: Any, source: str, config: Any, device: torch.device, key: str = "teacher.model", **options: Any
) -> Any:
    """The frozen model in float32, whatever precision its weights are stored in."""
    with loading(source, key):
        model, report = model_class.from_pretrained(
            _weights_location(source), config=config, dtype=torch.float32, output_loading_info=True, **options
        )
    if missing := sorted(report["missing_keys"]):
        raise lacking_weights(source, key, missing[0])
    return model.requires_grad_(False).eval().to(device)


def load_processor(source: str, key: str) -> Any:
    from transformers import AutoProcessor

    with loading(source, key, "the processor's files"):
        return AutoProcessor.from_pretrained(_location(source, ["preprocessor_config.json"]))


def checkpoint_file(source: str, name: str) -> Path | None:
    """One file of a folder or of a Hugging Face repository. None if it is not there, or cannot be reached."""
    from transformers.utils import cached_file

    try:
        found = cached_file(_location(source, [name]), name)
    except (OSError, ValueError):
        return None
    return Path(found) if found else None


@contextmanager
def loading(source: str, key: str, files: str = _MODEL_FILES) -> Iterator[None]:
    """For transformers' loaders: also hides its list of the weights that go unused."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with one_line_errors(source, key, files):
            yield
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def one_line_errors(source: str, key: str, files: str = _MODEL_FILES) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        if line := explain_machine_error(error):
            raise UserError(f"loading '{source}': {line}") from error
        if isinstance(error, ImportError) and (package := re.search(r"requires the (\w+) library", str(error))):
            raise UserError(
                f"'{source}' needs the package {package[1].lower()}. Run: pip install {package[1].lower()}"
            ) from error
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        way_out = f"Set {key} to a Hugging Face name that this machine can reach, or to a folder with {files}."
        if key == RUN_KEY:
            way_out = f"New phrases need this model: reach Hugging Face once, or, if it is a folder, put {files} there."
        raise UserError(f"cannot load '{source}' ({reason}). {way_out}") from error


def fitted_size(height: int, width: int, long_side: int, multiple: int = 1) -> tuple[int, int]:
    """The size of about the same aspect whose long side is `long_side`, with both sides rounded to `multiple`."""
    scale = long_side / max(height, width) / multiple
    return max(1, int(height * scale + 0.5)) * multiple, max(1, int(width * scale + 0.5)) * multiple


def model_input(photos: Tensor, size: tuple[int, int], mean_std: tuple[tuple[float, ...], ...]) -> Tensor:
    """uint8 [B, H, W, 3] to normalised float32 [B, 3, *size]."""
    pixels = photos.permute(0, 3, 1, 2).float() / 255
    pixels = torch.nn.functional.interpolate(pixels, size, mode="bicubic", antialias=True).clamp_(0, 1)
    mean, std = sent(mean_std, pixels.device, pixels.dtype)[..., None, None]
    return (pixels - mean) / std


def half_precision_on_gpu(device: torch.device) -> torch.autocast:
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")


def downloaded_file(source: str, name: str) -> Path | None:
    """A Hugging Face repository's file, if it is in this machine's cache. It asks no server."""
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(source, name)
    except ValueError:  # a path, not a repository's name
        return None
    return Path(found) if isinstance(found, str) else None


def local_folder(source: str, needed: Iterable[str]) -> Path | None:
    """The folder that `source` is, or the one in this machine's cache that has the files of that repository."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    files = [downloaded_file(source, name) for name in needed]
    return files[0].parent if files[0] and all(files) else None


def is_downloaded(source: str) -> bool:
    return Path(_weights_location(source)).is_dir()


def _location(source: str, needed: Iterable[str]) -> str:
    """Given a name, an offline transformers retries for minutes."""
    return str(local_folder(source, needed) or source)


def _weights_location(source: str) -> str:
    """As `_location`, for weights in one file or in the shards that an index lists."""
    for name in _WEIGHT_FILES:
        index = downloaded_file(source, f"{name}.index.json")
        shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index else [name]
        if folder := local_folder(source, shards):
            return str(folder)
    return source
