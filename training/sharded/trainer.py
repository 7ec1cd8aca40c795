"""The method with one view per rank in each update.

A step is still one view, so K ranks advance K steps at once and every schedule means what it means on one process.
"""

import math
from typing import cast

import torch
from torch import Tensor

from gaussian_model.columns import FEATURES
from gaussian_model.model import GaussianModel
from gaussian_model.table import GaussianTable
from gaussian_model.table_pass import TablePass
from rasterizer import Camera
from rasterizer.frame import FrameOptions
from scene.capture import View
from teachers.target_set import TargetSet
from training.plan import Plan
from training.rates import means_rate_at, rates_at
from training.settings import TrainSettings
from training.sharded.distiller import ShardedDistiller
from training.sharded.ranks import Ranks
from training.sharded.sharded_pass import ShardedPass
from training.sharded.shares import balance, own_plan, own_rows
from training.supply import Supply
from training.trainer import StepReport, Trainer


class ShardedTrainer(Trainer):
    """Its table, `model` and `state` hold this rank's share. The plan and `first` are the whole model's."""

    distiller: ShardedDistiller | None

    def __init__(
        self,
        ranks: Ranks,
        settings: TrainSettings,
        plan: Plan,
        first: GaussianModel,
        views: list[View],
        targets: TargetSet | None,
        supply: Supply,
    ) -> None:
        self.ranks, self.views_at_once = ranks, ranks.size
        rows = own_rows(len(first), ranks, keep_order=settings.init is not None)
        share = first.select(torch.arange(rows.start, rows.stop, rows.step))
        super().__init__(settings, plan, share, views, targets, supply)
        if targets is not None:
            self.distiller = ShardedDistiller(ranks, settings.features, targets, views, supply)
        self.shares: list[int] = ranks.everyone(self.table.count, patient=True)
        self.batch = range(0)  # the steps of the last update
        self.visible: list[int] = []  # in each of them
        self.sent_bytes = self.counted_steps = 0  # by this rank in the updates, and their steps
        self._densified = 0  # the last step that the strategy has been told of

    def train_step(self) -> StepReport:
        """One update. The report is of this rank's view."""
        self._densify_up_to(self.step)
        if self.distiller and self.step >= self.plan.feature_start and FEATURES not in self.table:
            self._add_features(self.distiller)
        exact_steps = (self.plan.feature_start, *self.settings.save_at, self.plan.iterations)
        last = min([self.step + self.ranks.size, *(step for step in exact_steps if step > self.step)])
        self.batch, self.step = range(self.step + 1, last + 1), last
        sent_before = self.ranks.sent_bytes
        report = self._descend(self.batch[self.ranks.rank % len(self.batch)])  # spare ranks repeat a view, for nothing
        self.sent_bytes += self.ranks.sent_bytes - sent_before
        self.counted_steps += len(self.batch)
        if self.step >= self.plan.coarse_steps:
            self._coarse_photos = self._photos
        return report

    def state(self) -> dict[str, Tensor]:
        """As on one process, only the last step's densification is still to come."""
        self._densify_up_to(self.step - 1)
        return super().state()

    def load_state(self, state: dict[str, Tensor]) -> None:
        super().load_state(state)
        self._densified = max(self.step - 1, 0)
        self._balance()

    def _densify_up_to(self, last: int) -> None:
        for step in range(self._densified + 1, last + 1):
            self.strategy.after_step(step, means_rate_at(step, self.settings, self.plan))
            if step % self.plan.densify.every == 0:
                self._balance()
            self._densified = step

    def _balance(self) -> None:
        if not self.frozen:
            self.shares = balance(self.table, self.ranks, self.plan.densify.max_gaussians)

    def _new_pass(self, camera: Camera, options: FrameOptions, **wanted: bool) -> TablePass:
        return ShardedPass(self.ranks, self.table, camera, options, self._background, **wanted)

    def _update(self, step: int, rendering: TablePass, totals: Tensor | None) -> None:
        """Grendel-GS's rule for K views: rates times the root of K, and moments that age K steps.

        Dividing the summed gradient by that root keeps the second moments the size that one view gives them, so
        they stay valid on any number of ranks.
        """
        rendering, distiller, views = cast(ShardedPass, rendering), self.distiller, len(self.batch)
        root, with_statistics = math.sqrt(views), self.strategy.wants_statistics(self.batch[0])
        gradients = rendering.owned_gradients(views, 1 / root, loss=totals, with_statistics=with_statistics)
        rates = rates_at(self.step, self.settings, self.plan, distiller.rate_unit if distiller else 1.0)
        self.optimizer.step(gradients, {name: root * rate for name, rate in rates.items()}, views=views)
        if distiller and FEATURES in gradients.columns:
            distiller.step_decoder(1 / root if self.ranks.rank < views else 0.0)
        self.visible = rendering.exchange.visible[:views]

    def _adopt(self, table: GaussianTable) -> None:
        super()._adopt(table)
        self.strategy.plan, self.strategy.shares = own_plan(self.plan.densify, self.ranks), self.ranks.size
