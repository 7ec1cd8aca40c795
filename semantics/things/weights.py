"""The learned weights that tell whole things and merge fragments. scripts/fit.py writes them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from utils.json_file import read_json

SHIPPED_FILE = Path(__file__).with_name("thing_weights.json")

Terms = dict[str, Any]  # arrays of one length, in which a logit is linear
ThingWeights = dict[str, dict[str, float]]  # by model, then by term


@cache
def shipped_weights() -> ThingWeights:
    return read_json(SHIPPED_FILE)


def linear(weights: Mapping[str, float], terms: Mapping[str, Any]) -> Any:
    """Of arrays or of tensors."""
    return sum(weight * terms[name] for name, weight in weights.items())
