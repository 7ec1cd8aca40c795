"""All that the fit needs of a labelled run, small enough to keep: no Gaussian, photo or embedding."""

from __future__ import annotations

import lzma
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from apps.evaluation.fitting.things import Examples
from utils.atomic_write import write_bytes
from utils.user_error import UserError

SUFFIX = ".safetensors.xz"
TERM_STEPS, _EXAMPLE_STEPS = 24, 64  # to a unit


@dataclass(frozen=True)
class Table:
    """Q phrases, each with K candidates among O objects. Amounts are in units of the phrase's labelled one."""

    steps: dict[str, Tensor]  # int8 [Q, K]: the candidates' terms
    candidates: Tensor  # int16 [Q, K]: their objects, or -1
    conflicts: Tensor  # bool [O, O]
    right: Tensor  # float16 [Q, K]: the amount of each that lies in the phrase's masks, or finds its boxes
    wrong: Tensor  # float16 [Q, K]: the rest
    importances: Tensor  # [Q]; 0 for an absent thing
    is_boxed: Tensor  # bool [Q]
    examples: dict[str, Tensor] = field(default_factory=dict)  # of a room, for the things: see `with_examples`

    @cached_property
    def terms(self) -> dict[str, Tensor]:
        return {name: steps.double() / TERM_STEPS for name, steps in self.steps.items()}

    @cached_property
    def pairs(self) -> Tensor:
        """int64 [2, E]: the conflicts of each phrase's candidates, as places in the flattened terms."""
        objects, is_used = self.candidates.long(), self.candidates >= 0
        conflicts = self.conflicts[objects[:, :, None], objects[:, None]] & is_used[:, :, None] & is_used[:, None]
        phrases, *places = conflicts.nonzero().T
        return phrases * objects.shape[1] + torch.stack(places)

    def ious(self, kept: Tensor) -> Tensor:
        """[Q], estimated for candidates that are kept, [Q, K] in 0..1, and hardly overlap."""
        return (kept * self.right).sum(dim=1).clamp(max=1) / (1 + (kept * self.wrong).sum(dim=1))

    def with_examples(self, by_model: Mapping[str, Examples]) -> Table:
        """Each model has a matrix, under its name and its terms'. The last two rows are the truths and the weights."""
        examples = {}
        for model, (terms, truths, weights) in by_model.items():
            rows = torch.from_numpy(np.stack([*terms.values(), truths, weights / weights.mean()]))
            examples[" ".join([model, *terms])] = ((_EXAMPLE_STEPS * rows).round() / _EXAMPLE_STEPS).half()
        return replace(self, examples=examples)

    def examples_by_model(self) -> dict[str, Examples]:
        by_model = {}
        for key, rows in self.examples.items():
            (model, *names), (*terms, truths, weights) = key.split(), rows.double().numpy()
            by_model[model] = dict(zip(names, terms, strict=True)), truths, weights
        return by_model

    def write(self, file: Path) -> None:
        columns: dict[str, Tensor] = {}
        for each in fields(self):
            value = getattr(self, each.name)
            named = value.items() if isinstance(value, dict) else [("", value)]
            columns |= {f"{each.name} {name}": column.contiguous() for name, column in named}
        write_bytes(file, lzma.compress(safetensors.torch.save(columns)))

    @staticmethod
    def read(file: Path) -> Table:
        groups: dict[str, Any] = {each.name: {} for each in fields(Table)}
        try:
            for key, column in sorted(safetensors.torch.load(lzma.decompress(file.read_bytes())).items()):
                group, name = key.split(" ", maxsplit=1)
                groups[group][name] = column
        except (OSError, KeyError, ValueError, lzma.LZMAError, safetensors.SafetensorError) as error:
            raise UserError(f"cannot read the table '{file}': {error}. Make it again, with runs=DIR.") from None
        return Table(*(named.get("", named) for named in groups.values()))


def read_tables(folder: Path) -> dict[str, Table]:
    """By name."""
    if not (files := sorted(folder.glob(f"*{SUFFIX}"))):
        raise UserError(f"tables '{folder}' holds no *{SUFFIX}. Give the folder tables/ of an earlier fit.")
    return {file.name.removesuffix(SUFFIX): Table.read(file) for file in files}
