"""Objects that are put together by hand, for models of the built-in scene's phrases."""

from dataclasses import replace

import torch

from gaussian_model.object_table import ObjectTable
from teachers.phrases import embed_phrases


def with_objects(model, superpoints, objects, up=(0.0, 0.0, 1.0), things=None):
    """`superpoints` [N] has each Gaussian's. Each object is its phrase, its superpoints and its support.

    `things` are the ids of the whole things; by default, of the objects that share nothing with an earlier one.
    """
    phrases, its_superpoints, support = zip(*objects, strict=True)
    members = torch.tensor(
        [[superpoint in own for superpoint in range(int(superpoints.max()) + 1)] for own in its_superpoints]
    )
    sizes = members.float() @ superpoints.bincount().float()
    is_thing = ~(members & (members.cumsum(dim=0) > 1)).any(dim=1)
    is_thing = is_thing if things is None else torch.isin(torch.arange(len(members)), torch.tensor(things))
    table = ObjectTable(
        superpoints=superpoints,
        weights=torch.ones(len(model)),
        members=members,
        whole_weights=sizes,
        pooled=embed_phrases({"name": "synthetic"}, phrases),
        crops=torch.zeros(len(objects), 0),
        views=torch.full_like(sizes, 18),
        support=torch.tensor(support),
        areas=0.1 * sizes / len(model),
        up=torch.tensor(up),
        roles=is_thing.byte(),
    )
    return replace(model, objects=table)


def with_an_object_for_each_ball(still_life):
    objects = [("apple", [0], 0.9), ("teapot", [1], 0.9), ("books", [2], 0.9)]
    return with_objects(still_life, torch.arange(len(still_life)) * 3 // len(still_life), objects, up=(0.0, -1.0, 0.0))
