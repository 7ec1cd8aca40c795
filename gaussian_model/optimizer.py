"""Adam on the table."""

from collections import Counter
from collections.abc import Mapping

from torch import Tensor

from gaussian_model.columns import moments_of
from gaussian_model.table import GaussianTable
from gaussian_model.table_pass import Gradients, check_generation
from rasterizer.adam import AdamColumn, adam_step

BASE_COLOR = "color"  # the rate of the degree-0 harmonics, which share a column with the others


class TableAdam:
    """Sparse: only the Gaussians that a view touched move. Otherwise all do, as under torch.optim.Adam."""

    def __init__(self, table: GaussianTable, *, sparse: bool) -> None:
        self.table, self.sparse = table, sparse
        self.steps: Counter[str] = Counter()  # per column, since one may join late

    def step(
        self, gradients: Gradients, rates: Mapping[str, float], loss: Tensor | None = None, views: int = 1
    ) -> None:
        """It counts as `views` steps. Nothing changes if the first value of `loss` is not finite."""
        check_generation(self.table, gradients)
        table, columns = self.table, []
        for name, gradient in gradients.columns.items():
            self.steps[name] += views
            head = (3, rates[BASE_COLOR]) if name == "sh" else (0, 0.0)
            columns.append(
                AdamColumn(table[name], table[moments_of(name)], gradient, self.steps[name], rates[name], *head)
            )
        if columns:
            visible_index = None if self.sparse else gradients.visible_index
            adam_step(columns, touched_rows=gradients.touched_rows, visible_index=visible_index, loss=loss, views=views)
