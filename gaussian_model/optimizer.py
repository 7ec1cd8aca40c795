"""Adam (Kingma and Ba, 2015) on the table, and on tensors that have no row per Gaussian."""

import math
from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from gaussian_model.columns import BASE_COLOR, GEOMETRY, moments_of
from gaussian_model.table import GaussianTable
from gaussian_model.table_pass import Gradients, check_generation
from rasterizer.fused.adam import BETA1, AdamColumn, Shapes, adam_step

USUAL_SCALE = 6.6e-4  # of the scene's extent


class TableAdam:
    """Sparse, as in Taming 3DGS (Mallick et al., 2024): only the Gaussians that a view touched move. Or all do."""

    def __init__(
        self,
        table: GaussianTable,
        *,
        sparse: bool,
        beta1: float = BETA1,
        dropped: Tensor | None = None,  # int64 [1]: counts the gradient values that are not finite
        extent: float | None = None,  # the scene's; with it, the means' steps follow each Gaussian's shape
    ) -> None:
        self._usual_log_scale = None if extent is None else math.log(USUAL_SCALE * extent)
        self.table, self.sparse, self.dropped, self._beta1 = table, sparse, dropped, beta1
        self.steps: Counter[str] = Counter()  # per column, since one may join late

    def step(self, gradients: Gradients, learning_rates: Mapping[str, float], views: int = 1) -> None:
        """It counts as `views` steps, by Grendel-GS's rule: learning rates times their root, moments aged so many."""
        if views > 1:
            learning_rates = {name: views**0.5 * each for name, each in learning_rates.items()}
        check_generation(self.table, gradients)
        table, columns, frame = self.table, [], gradients.frame
        for name, gradient in (dict.fromkeys(GEOMETRY if frame else ()) | gradients.columns).items():
            self.steps[name] += views
            own = table[name], table[moments_of(name)], gradient, self.steps[name], learning_rates[name]
            if name == "means" and self._usual_log_scale is not None:
                shapes = Shapes(table["quats"], table["log_scales"], self._usual_log_scale)
                columns.append(AdamColumn(*own, shapes=shapes))
            else:
                columns.append(AdamColumn(*own, 3, learning_rates[BASE_COLOR]) if name == "sh" else AdamColumn(*own))
        if columns:
            visible_index = None if self.sparse else gradients.visible_index
            adam_step(
                columns,
                touched_rows=None if frame else gradients.touched_rows,
                visible_index=visible_index,
                loss=gradients.loss,
                dropped=self.dropped,
                beta1=self._beta1,
                views=views,
                frame=frame,
            )


class TensorAdam:
    """For contiguous float32 tensors, by name. One that gets no gradient in a step stays as it is."""

    def __init__(self, tensors: Mapping[str, Tensor], dropped: Tensor, epsilon: float = 1e-15) -> None:
        self.tensors, self._dropped, self._epsilon = tensors, dropped, epsilon
        self.moments = {name: torch.zeros_like(tensor, dtype=torch.int32) for name, tensor in tensors.items()}
        self.steps: Counter[str] = Counter()

    def step(
        self,
        gradients: Mapping[str, Tensor],
        learning_rates: Mapping[str, float],
        loss: Tensor | None = None,
        views: int = 1,
    ) -> None:
        """The moments age `views` steps. Nothing changes if the first value of `loss` is not finite."""
        by_rows: dict[int, list[AdamColumn]] = {}  # a launch takes columns of one length
        for name, gradient in gradients.items():
            self.steps[name] += views
            values = self.tensors[name] if gradient.ndim else self.tensors[name][None]
            column = AdamColumn(values, self.moments[name], gradient, self.steps[name], learning_rates[name])
            by_rows.setdefault(values.shape[0], []).append(column)
        for columns in by_rows.values():
            adam_step(columns, loss=loss, dropped=self._dropped, epsilon=self._epsilon, views=views)
