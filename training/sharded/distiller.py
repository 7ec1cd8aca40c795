"""Distillation with the lift shared out, and one decoder on all ranks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.table_pass import TablePass
from scene.capture import View
from teachers.target_set import TargetSet
from training.features.distiller import Distiller
from training.features.lift import empty_sums, view_sums, weighted_means
from training.settings import FeatureSettings
from training.sharded.ranks import Ranks
from training.sharded.sharded_pass import ShardedPass
from training.supply import Supply


class ShardedDistiller(Distiller):
    def __init__(
        self, ranks: Ranks, settings: FeatureSettings, targets: TargetSet, views: list[View], supply: Supply
    ) -> None:
        faster = replace(settings, decoder_rate=settings.decoder_rate * math.sqrt(ranks.size))
        super().__init__(faster, targets, views, supply)
        self._ranks = ranks
        self._own_gradient: Decoder | None = None

    def step_decoder(self, weight: float) -> None:
        """By the ranks' gradients, each times its `weight`. Every rank calls it after a step in which any distilled."""
        decoder, own, self._own_gradient = self.decoder, self._own_gradient, None
        if decoder is None or self._squared:
            return
        channels, dim = decoder.weight.shape
        joined = decoder.weight.new_zeros(channels, dim + 1)
        if own is not None and weight:
            joined = weight * torch.cat([own.weight, own.bias[:, None]], dim=1).float()
        joined = self._ranks.summed(joined)
        super()._step_decoder(decoder, Decoder(joined[:, :dim].contiguous(), joined[:, dim].contiguous()))

    def _step_decoder(self, decoder: Decoder, gradient: Decoder) -> None:
        self._own_gradient = gradient

    def _set_decoder(self, decoder: Decoder) -> None:
        """The lead's, since the signs of principal axes may differ from machine to machine."""
        super()._set_decoder(Decoder(self._ranks.as_on_lead(decoder.weight), self._ranks.as_on_lead(decoder.bias)))

    def _lift(self, count: int, dim: int, weigh: Callable[[View], TablePass]) -> Tensor:
        rank, size = self._ranks.rank, self._ranks.size
        batches = [self.views[first : first + size] for first in range(0, len(self.views), size)]
        own_views = [batch[rank % len(batch)] for batch in batches]  # in a short batch, spare ranks repeat a view
        sums = empty_sums(count, dim, self._ranks.device)
        for batch, (rendering, cells) in zip(batches, self._observations(own_views, weigh), strict=True):
            exchange = cast(ShardedPass, rendering).exchange
            by_view = exchange.to_owners(exchange.frame.by_splat(view_sums(exchange.frame, cells, sums.shape[1])))
            for projection, added in zip(exchange.projections[: len(batch)], by_view, strict=False):
                sums.index_add_(0, projection.rows, added)
        return weighted_means(sums, dim)
