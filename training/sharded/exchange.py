"""One view per rank: visible splats go from their owners to each viewer, and gradients come back the same way.

The scheme is Grendel-GS's (Zhao et al., 2024), with a whole image to a rank.
"""

from dataclasses import astuple, fields
from typing import Any

import torch
from torch import Tensor

from rasterizer import Camera
from rasterizer.frame import FrameOptions, Gaussians
from rasterizer.split_frame import Projection, SplatFrame
from training.sharded.ranks import Ranks


class Exchange:
    """Each rank gives its own Gaussians and its own camera, and gets a `frame` of everyone's."""

    def __init__(
        self, ranks: Ranks, owned: Gaussians, camera: Camera, options: FrameOptions, *, with_features: bool
    ) -> None:
        self.ranks = ranks
        requests = ranks.everyone([_numbers_of(camera), astuple(options), with_features])
        self.projections = [Projection(owned, _camera_of(lens), FrameOptions(*rest)) for lens, rest, _ in requests]
        self.feature_viewers: list[bool] = [wanted for _, _, wanted in requests]
        self._counts = ranks.everyone([projection.visible for projection in self.projections])  # [owner][viewer]

        splats = torch.cat([projection.splats for projection in self.projections])
        splats, features = ranks.exchange(splats, *self._sizes()), None
        if owned.features is not None and any(self.feature_viewers):
            rows = [each.rows for each, wanted in zip(self.projections, self.feature_viewers, strict=True) if wanted]
            features = torch.cat([owned.features.index_select(0, each).to(ranks.feature_dtype) for each in rows])
            features = ranks.exchange(features, *self._sizes(self.feature_viewers)).float()
        self.frame = SplatFrame(splats, features if with_features else None, owned.background, camera, options)

    @property
    def visible(self) -> list[int]:
        """By viewer."""
        return [sum(by_owner) for by_owner in zip(*self._counts, strict=True)]

    def to_owners(self, by_splat: Tensor, viewers: list[bool] | None = None) -> tuple[Tensor, ...]:
        """From a row per splat of this rank's frame: for each viewer, a row per row of its projection.

        Ranks that are not among the `viewers` give no rows, and none come from them.
        """
        sent, received = self._sizes(viewers)
        return self.ranks.exchange(by_splat, received, sent).split(sent)

    def _sizes(self, viewers: list[bool] | None = None) -> tuple[list[int], list[int]]:
        """The rows that this rank sends to each on the way out, and those that it receives from each."""
        me, viewers = self.ranks.rank, viewers or [True] * self.ranks.size
        sent = [count * wanted for count, wanted in zip(self._counts[me], viewers, strict=True)]
        return sent, [by_viewer[me] * viewers[me] for by_viewer in self._counts]


def _numbers_of(camera: Camera) -> list[Any]:
    return [camera.world_to_camera.tolist(), *(getattr(camera, field.name) for field in fields(camera)[1:])]


def _camera_of(numbers: list[Any]) -> Camera:
    return Camera(torch.tensor(numbers[0], dtype=torch.float64), *numbers[1:])
