"""What every strategy shares: when it acts, and the tidying after a round."""

from dataclasses import dataclass

import torch

from gaussian_model.columns import STATISTICS
from gaussian_model.densify.rows import sort_by_place
from gaussian_model.table import GaussianTable

SORT_EVERY_ROUNDS = 5


@dataclass(frozen=True)
class DensifyPlan:
    """The `densify` keys with nothing left open, and what a strategy must know of the scene."""

    start: int
    stop: int
    every: int
    budget: int
    max_gaussians: int
    reset_every: int
    gradient_threshold: float
    split_size: float
    first_count: int
    extent: float
    white_background: bool
    seed: int


class Strategy:
    """Changes nothing. Strategies keep no state outside the table, so a checkpoint needs none of theirs."""

    shares = 1  # the model is spread over so many tables; the plan's counts are for this one

    def __init__(self, table: GaussianTable, plan: DensifyPlan) -> None:
        self.table, self.plan = table, plan

    def wants_statistics(self, step: int) -> bool:
        return False

    def penalties(self, step: int) -> tuple[float, float]:
        """What the loss charges per unit of a touched Gaussian's opacity, and of its scales."""
        return 0.0, 0.0

    def after_step(self, step: int, means_rate: float) -> None:
        """Called after the optimizer's step number `step`, counted from 1."""

    def _round_is_due(self, step: int) -> bool:
        return self.plan.start < step < self.plan.stop and step % self.plan.every == 0

    def _finish_round(self, step: int) -> None:
        self.table[STATISTICS].zero_()
        if step // self.plan.every % SORT_EVERY_ROUNDS == 0 or step + self.plan.every >= self.plan.stop:
            sort_by_place(self.table, self.plan.extent)

    def _generator(self, step: int) -> torch.Generator:
        return torch.Generator(self.table.device).manual_seed((self.plan.seed * 1_000_003 + step) % 2**63)
