"""A checkpoint's tokenizer."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from teachers.models.pretrained import RUN_KEY, loading, local_folder, one_line_errors
from utils.user_error import UserError

Tokenize = Callable[[list[str]], list[list[int]]]

_FILES = "the tokenizer's files"
_CONFIG_FILE, _WHOLE_FILE = "tokenizer_config.json", "tokenizer.json"
_VOCABULARIES = ([_WHOLE_FILE], ["spiece.model"], ["tokenizer.model"], ["vocab.json", "merges.txt"])


def load_tokenizer(source: str, length: int) -> Tokenize:
    """It pads each phrase's token ids to `length`, and cuts none short."""
    if gemma := _gemma_tokenizer(source):
        gemma.no_truncation()
        gemma.enable_padding(length=length, pad_id=gemma.token_to_id("<pad>"))
        return lambda phrases: [encoding.ids for encoding in gemma.encode_batch(phrases)]
    other = _any_tokenizer(source)
    return lambda phrases: other(phrases, padding="max_length", max_length=length, truncation=False)["input_ids"]


def fetch_tokenizer(source: str) -> None:
    """Beside the weights, so that the run answers phrases on this machine when it is offline."""
    if _tokenizer_folder(source):
        return
    from huggingface_hub.constants import HF_HUB_OFFLINE

    if HF_HUB_OFFLINE:
        print(f"warning: the tokenizer of '{source}' is not on this machine; phrases will need it", file=sys.stderr)
        return
    try:
        _any_tokenizer(source)
    except UserError as error:
        print(f"warning: this run can be trained, but cannot answer phrases yet: {error}", file=sys.stderr)


def _gemma_tokenizer(source: str) -> Any:
    """SigLIP 2's, which one file describes in full, or None. Through transformers it would take seconds longer."""
    folder = local_folder(source, [_CONFIG_FILE, _WHOLE_FILE])
    if folder is None or not all((folder / name).is_file() for name in (_CONFIG_FILE, _WHOLE_FILE)):
        return None
    with one_line_errors(source, RUN_KEY, _FILES):
        config = json.loads((folder / _CONFIG_FILE).read_bytes())
        if isinstance(config, dict) and config.get("tokenizer_class") in ("GemmaTokenizer", "GemmaTokenizerFast"):
            return Tokenizer.from_buffer((folder / _WHOLE_FILE).read_bytes())  # from_file raises a bare Exception
    return None


def _any_tokenizer(source: str) -> Any:
    from transformers import AutoTokenizer

    with loading(source, RUN_KEY, _FILES):
        tokenizer = AutoTokenizer.from_pretrained(str(_tokenizer_folder(source) or source))
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what transformers makes when it finds no vocabulary
        raise UserError(f"teacher.model is '{source}', which has no tokenizer; add its tokenizer.json to the folder.")
    return tokenizer


def _tokenizer_folder(source: str) -> Path | None:
    return next(filter(None, (local_folder(source, [_CONFIG_FILE, *files]) for files in _VOCABULARIES)), None)
