"""A training pass over a table that is spread over the ranks."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gaussian_model.columns import FEATURES, GEOMETRY, STATISTICS, moments_of
from gaussian_model.table import GaussianTable
from gaussian_model.table_pass import Gradients, TablePass
from rasterizer.frame import FrameOptions, Gaussians
from rasterizer.split_frame import SplatFrame
from training.distributed.exchange import Exchange
from training.distributed.ranks import Ranks


class ShardedPass(TablePass):
    """The terms treat it as any pass. Its rows are the splats that it received, and `backward` takes theirs home."""

    frame: SplatFrame

    def __init__(self, ranks: Ranks, *arguments: Any, **wanted: Any) -> None:
        self._ranks, self._sent_before = ranks, ranks.sent_bytes
        super().__init__(*arguments, **wanted)

    def read(self, name: str, rows: Tensor) -> Tensor:
        """The owners send it when they next read a column themselves, or begin their `backward`."""
        return self._send_columns(self._ranks.all_gather(name))[name].index_select(0, rows)

    def add_to_rows(self, sums: Tensor, cells: Tensor, sampling: str, views: int = 1) -> None:
        by_place = self.frame.features_backward(cells, sampling=sampling)
        by_view = self._exchange.to_owners(self.frame.by_splat(by_place))
        for projection, added in zip(self._exchange.projections[:views], by_view, strict=False):
            sums.index_add_(0, projection.rows, added)

    def backward(
        self,
        d_images: Sequence[Tensor | None],
        *,
        with_statistics: bool = False,
        d_pose: Tensor | None = None,
        loss: Tensor | None = None,
        views: int = 1,
        for_sparse_adam: bool = False,
    ) -> Gradients:
        """For this rank's rows, in float32: the sum over the views of the first `views` ranks, by their root.

        That keeps Adam's second moments the size that one view gives them, so they stay valid on any number of ranks.
        """
        self._finish()
        self._add_row_gradients()
        table, exchange, frame, own = self.table, self._exchange, self.frame, self.gradients.columns
        while str in map(type, done := self._ranks.all_gather((list(own), d_pose is not None))):
            self._send_columns(done)  # to the ranks whose terms are still reading
        projections = exchange.projections[:views]
        touched = exchange.to_owners(frame.touched() if loss is None else frame.touched() & loss[0].isfinite())
        sums = _Sums(table, [projection.rows for projection in projections], touched[:views], 1 / math.sqrt(views))
        for name in dict.fromkeys(name for names, _ in done[:views] for name in names):
            givers = [name in names for names, _ in done]
            sent = frame.by_splat(own.pop(name)) if name in own else table[name][:0]
            by_view = exchange.to_owners(sent.to(exchange.feature_dtype if name == FEATURES else torch.float32), givers)
            for view in filter(givers.__getitem__, range(views)):
                sums.add(name, view, by_view[view])

        is_trained, any_pose = moments_of("means") in table, any(wanted for _, wanted in done)
        if is_trained or any_pose:
            d_splats = exchange.to_owners(frame.by_splat(frame.splat_gradients(*d_images)))
            d_poses = torch.zeros(self._ranks.size, 4, 4, device=table.device) if any_pose else [None] * views
            statistics = table[STATISTICS] if with_statistics else None
            for view, projection in enumerate(projections):
                gradients = projection.gradients(d_splats[view], touched[view], statistics, d_poses[view])
                for name, gradient in zip(GEOMETRY, gradients, strict=True) if is_trained else ():
                    sums.add(name, view, gradient)
            if isinstance(d_poses, Tensor):
                summed = self._ranks.all_reduce(d_poses)
                if d_pose is not None:
                    d_pose += summed[self._ranks.rank]
        self._ranks.step_bytes += self._ranks.sent_bytes - self._sent_before
        return sums.gradients

    def _new_frame(self, gaussians: Gaussians, options: FrameOptions, with_features: bool, _: Any) -> SplatFrame:
        self._exchange = Exchange(self._ranks, gaussians, self.camera, options, with_features=with_features)
        return self._exchange.frame

    def _send_columns(self, requests: list[Any]) -> dict[str, Tensor]:
        """Every rank takes part, with a column's name as its request or with anything else."""
        names = sorted({each for each in requests if isinstance(each, str)})
        return {
            name: self._exchange.to_viewers(self.table[name], [each == name for each in requests]) for name in names
        }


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
        touched_rows = union.masked_fill(touches == 0, -1).int()
        self.gradients = Gradients({}, touched_rows, len(union), visible_index, table.generation)

    def add(self, name: str, view: int, gradient: Tensor) -> None:
        columns, row_shape = self.gradients.columns, gradient.shape[1:]
        if name not in columns:
            columns[name] = gradient.new_zeros((self.gradients.visible, *row_shape), dtype=torch.float32)
        untouched = ~self._touched[view].view(len(gradient), *(1 for _ in row_shape))
        columns[name].index_add_(0, self._places[view], gradient.float().masked_fill_(untouched, 0), alpha=self._weight)
