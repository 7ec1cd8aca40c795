"""The table of Gaussians under Adam, at each step's learning rates."""

from collections.abc import Sequence

from torch import Tensor

from gaussian_model.optimizer import TableAdam
from gaussian_model.table import GaussianTable
from training.learning_rates import learning_rates_at
from training.plan import Plan
from training.settings import TrainSettings
from training.terms.term import Term
from training.trainable import State, Update, counts_of, joined, part_of, state_of_counts


class TrainedTable:
    """A column that a term added, as the features are, takes that term's learning rate."""

    def __init__(
        self, table: GaussianTable, terms: Sequence[Term], settings: TrainSettings, plan: Plan, dropped: Tensor
    ) -> None:
        self._table, self._terms, self._settings, self._plan = table, terms, settings, plan
        extent = plan.densify.extent if settings.optimizer.follow_shape else None
        sparse = settings.optimizer.sparse
        self._adam = TableAdam(table, sparse=sparse, beta1=plan.momentum, dropped=dropped, extent=extent)

    def update(self, update: Update) -> None:
        step = update.steps[-1]
        learning_rates = learning_rates_at(step, self._settings, self._plan)
        for term in self._terms:
            for name in term.trained_columns:
                learning_rates[name] = term.rate(name, step)
        self._adam.step(update.gradients, learning_rates, len(update.steps))

    def state(self) -> State:
        return joined({"table/": self._table.state(), "steps/": state_of_counts(self._adam.steps)})

    def load_state(self, state: State) -> None:
        self._table.load_state(part_of(state, "table/"))
        self._adam.steps = counts_of(part_of(state, "steps/"))
