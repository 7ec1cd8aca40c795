"""A training pass over a table that is spread over the ranks."""

import torch
from torch import Tensor

from gaussian_model.columns import FEATURES, GEOMETRY, STATISTICS
from gaussian_model.table import GaussianTable
from gaussian_model.table_pass import Gradients, TablePass, check_generation
from rasterizer import Camera
from rasterizer.frame import FrameOptions, Gaussians
from rasterizer.split_frame import SplatFrame
from training.sharded.exchange import Exchange
from training.sharded.ranks import Ranks


class ShardedPass(TablePass):
    """The losses treat it as any pass. Its `gradients` belong to the splats it received; see `owned_gradients`."""

    frame: SplatFrame

    def __init__(
        self,
        ranks: Ranks,
        table: GaussianTable,
        camera: Camera,
        options: FrameOptions,
        background: Tensor,
        *,
        with_features: bool = False,
        keep_weights: bool = False,
    ) -> None:
        self._table = table
        means, quats, log_scales, opacity_logits, sh = [table[name] for name in GEOMETRY]
        owned = Gaussians(means, quats, log_scales, opacity_logits, sh, table.get(FEATURES), background)
        self.exchange = Exchange(ranks, owned, camera, options, with_features=with_features)
        self.frame = frame = self.exchange.frame
        (self.rgb,) = frame.blend(with_depth=False, keep_weights=keep_weights)
        touched_rows = frame.buffers["touched_rows"][: frame.visible]
        self.gradients = Gradients({}, touched_rows, frame.buffers["visible_index"], table.generation)
        self._d_splats: Tensor | None = None

    def backward(self, d_rgb: Tensor, *, with_statistics: bool = False) -> None:
        """As far as the splats; statistics are their owners' business. Either every rank calls it, or none."""
        self._d_splats = self.frame.splats_backward(d_rgb)

    def owned_gradients(
        self, views: int, weight: float = 1.0, *, loss: Tensor | None = None, with_statistics: bool = False
    ) -> Gradients:
        """For this rank's rows: `weight` times the sum over the views of the first `views` ranks, in float32.

        This rank's view adds nothing unless the first value of its `loss` is finite.
        """
        check_generation(self._table, self.gradients)
        table, exchange, frame = self._table, self.exchange, self.frame
        projections = exchange.projections[:views]
        touched = exchange.to_owners(frame.touched() if loss is None else frame.touched() & loss[0].isfinite())
        sums = _Sums(table, [projection.rows for projection in projections], touched[:views], weight)
        if any(exchange.feature_viewers[:views]):
            own = self.gradients.columns.pop(FEATURES, None)
            own = table[FEATURES][:0] if own is None else frame.by_splat(own)
            d_features = exchange.to_owners(own.to(exchange.ranks.feature_dtype), exchange.feature_viewers)
            for view in filter(exchange.feature_viewers.__getitem__, range(views)):
                sums.add(FEATURES, view, d_features[view])
        if self._d_splats is not None:
            d_splats = exchange.to_owners(frame.by_splat(self._d_splats))
            statistics = table[STATISTICS] if with_statistics else None
            for view, projection in enumerate(projections):
                gradients = projection.gradients(d_splats[view], touched[view], statistics)
                for name, gradient in zip(GEOMETRY, gradients, strict=True):
                    sums.add(name, view, gradient)
        return sums.gradients


class _Sums:
    """Gradients with a row for each Gaussian that any of the views sees. Views are added in order, so sums repeat."""

    def __init__(self, table: GaussianTable, rows: list[Tensor], touched: tuple[Tensor, ...], weight: float) -> None:
        self._touched, self._weight = touched, weight
        seen = torch.zeros(table.count, dtype=torch.bool, device=table.device)
        seen[torch.cat(rows).long()] = True
        union = seen.nonzero()[:, 0]
        visible_index = torch.full((table.count,), -1, dtype=torch.int32, device=table.device)
        visible_index[union] = torch.arange(len(union), dtype=torch.int32, device=table.device)
        self._places = [visible_index.index_select(0, each) for each in rows]
        touches = torch.zeros_like(union).index_add_(0, torch.cat(self._places), torch.cat(touched).long())
        self.gradients = Gradients({}, union.masked_fill(touches == 0, -1).int(), visible_index, table.generation)

    def add(self, name: str, view: int, gradient: Tensor) -> None:
        columns, row_shape = self.gradients.columns, gradient.shape[1:]
        if name not in columns:
            columns[name] = gradient.new_zeros((len(self.gradients.touched_rows), *row_shape), dtype=torch.float32)
        untouched = ~self._touched[view].view(len(gradient), *(1 for _ in row_shape))
        columns[name].index_add_(0, self._places[view], gradient.float().masked_fill_(untouched, 0), alpha=self._weight)
