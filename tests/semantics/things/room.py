"""A room with the faults of real masks: furniture comes in parts, legs have none, and a wall looks like a desk."""

import math

import torch
import torch.nn.functional as F

from gaussian_model.model import GaussianModel
from gaussian_model.object_table import ObjectTable
from teachers.settings import DEFAULT_MODELS
from teachers.vocabulary import vocabulary_of

TEACHER = {"name": "regions", "model": DEFAULT_MODELS["regions"]}
STEP = 0.1  # between superpoints, in metres


def chair(x, y):
    legs = {f"leg {x} {a}{b}": ((x + a, y + b, 0.1), (x + a, y + b, 0.35), None) for a in (0, 0.4) for b in (0, 0.4)}
    seat, back = ((x, y, 0.45), (x + 0.4, y + 0.4, 0.45), "chair"), ((x, y, 0.55), (x + 0.4, y, 0.85), "chair")
    return legs | {f"seat {x}": seat, f"back {x}": back}


PIECES = {  # each one's lowest and highest corner, and what its mask looks like
    "floor": ((-2, -2, 0), (1.8, 1.8, 0), "wooden floor"),
    "wall": ((-2, 2, 0.1), (2, 2, 2.4), "wall"),
    "echo": ((2, -2, 0.1), (2, 1.9, 1.2), "desk"),
    "over echo": ((2, -2, 1.3), (2, 1.9, 2.4), "wall"),
    "picture": ((0, 1.98, 1.3), (0.5, 1.98, 1.7), "painting"),
    "top": ((0.9, -0.8, 0.75), (1.7, 0.8, 0.75), "desk"),
    "mug": ((1.2, 0, 0.8), (1.2, 0.1, 0.9), "mug"),
    **chair(-1, -1),
    **chair(-0.4, -1),
}


def room(unit=1.0, pieces=PIECES, groups=()):
    """The model, and the rows of each piece. Each of `groups` is a further mask: its looks, and then its pieces."""
    generator, (words, nouns) = torch.Generator().manual_seed(0), vocabulary_of(TEACHER, None)
    grids = [
        torch.cartesian_prod(*(torch.arange(a, b + STEP / 2, STEP) for a, b in zip(low, high, strict=True)))
        for low, high, _ in pieces.values()
    ]
    centers, piece_of = torch.cat(grids), torch.repeat_interleave(torch.tensor([len(grid) for grid in grids]))
    superpoints = torch.arange(len(centers)).repeat_interleave(6)
    means = centers[superpoints] + 0.02 * torch.randn(len(superpoints), 3, generator=generator)
    masks = [*((word, name) for name, (_, _, word) in pieces.items() if word), *groups]
    numbers = [torch.tensor([[*pieces].index(name) for name in names]) for _, *names in masks]
    members = torch.stack([torch.isin(piece_of, each) for each in numbers])
    looks = F.normalize(nouns[[words.index(word) for word, *_ in masks]] - 0.9 * nouns.mean(dim=0), dim=1)
    sizes, count = 6.0 * members.sum(dim=1), len(means)
    traits = torch.full_like(sizes, 20), torch.full_like(sizes, 0.8), 0.5 * sizes / count
    model = GaussianModel(
        means=unit * means,
        quats=torch.eye(4)[0].repeat(count, 1),
        log_scales=torch.full((count, 3), math.log(0.03 * unit)),
        opacity_logits=torch.full((count,), 3.0),
        sh=torch.zeros(count, 1, 3),
        features=looks[:1].expand(count, -1),
        near=0.1 * unit,
        objects=ObjectTable(superpoints, torch.ones(count), members, sizes, looks, looks, *traits, torch.eye(3)[2]),
    )
    return model, {name: piece_of[superpoints] == number for number, name in enumerate(pieces)}
