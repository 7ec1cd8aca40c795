"""One view of the table, forward and backward, with gradients for the visible rows only."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from gaussian_model.columns import FEATURES, GEOMETRY, STATISTICS, moments_of
from gaussian_model.table import GaussianTable
from rasterizer import Camera
from rasterizer.frame import Frame, FrameOptions, Gaussians, new_frame
from rasterizer.fused.resample import resample
from rasterizer.native.buffers import Buffers

_MEANS_MOMENTS = moments_of("means")


class StalePassError(RuntimeError):
    """A pass was continued after its backward, or after its table's rows changed."""


@dataclass
class Gradients:
    columns: dict[str, Tensor]  # one row per visible Gaussian, set only where it was touched
    touched: Tensor  # int32, which begins with `touched_rows`
    visible: int
    visible_index: Tensor  # int32 [N]: the inverse, -1 where not visible
    generation: int
    loss: Tensor | None = None  # they count only if its first value is finite
    frame: Frame | None = None  # if its splats still hold the geometry's, for sparse Adam to finish

    @property
    def touched_rows(self) -> Tensor:
        """int32 [V]: the table's row, or -1 if it reached no pixel. Made on demand: slicing gives up the GIL."""
        return self.touched[: self.visible]


class TablePass:
    """Renders when made, and collects gradients until its one `backward`. `options` have `activate` on, `dense` off.

    A *row* is one of the frame's Gaussians, and its *place* is its index among the visible ones.
    """

    def __init__(
        self,
        table: GaussianTable,
        camera: Camera,
        options: FrameOptions,
        background: Tensor,  # [3]
        *,
        with_features: bool = False,
        with_depth: bool = False,  # and alpha
        keep_all: bool = False,  # depth, alpha and the blend weights too, for losses that may want anything
        buffers: Buffers | None = None,  # reused ones; the pass is then good until the next one with them
    ) -> None:
        self.table, self.camera, self.has_features, self._keeps_all = table, camera, with_features, keep_all
        means, quats, log_scales, opacity_logits, sh = [table[name] for name in GEOMETRY]
        features = table[FEATURES] if FEATURES in table else None  # noqa: SIM401 (get is slow)
        gaussians = Gaussians(means, quats, log_scales, opacity_logits, sh, features, background)
        self.frame = frame = self._new_frame(gaussians, options, with_features, buffers)
        self.images = frame.blend(with_depth=with_depth or keep_all, keep_weights=keep_all)
        touched, visible_index = frame.buffers["touched_rows"], frame.buffers["visible_index"]
        self.gradients = Gradients({}, touched, frame.visible, visible_index, table.generation)
        self._row_gradients: list[tuple[str, Tensor, Tensor]] = []
        self._is_finished = False

    def feature_map(self) -> Tensor:
        """[H, W, D], in bfloat16 on tensor cores."""
        self.check_is_open()
        return self.frame.blend_features(self.frame.product_dtype, before_backward=True)

    def backward_features(self, d_map: Tensor, sampling: str | None = None, *, move_geometry: bool = False) -> None:
        """Once; or, with `keep_all`, any number of times. With `sampling`, `d_map` is at the cells of a resampling."""
        self.check_is_open()
        frame, columns = self.frame, self.gradients.columns
        gradient = frame.features_backward(d_map, frame.product_dtype, sampling=sampling)
        columns[FEATURES] = gradient.add_(columns[FEATURES]) if FEATURES in columns else gradient
        if move_geometry:
            at_pixels = d_map if sampling is None else resample(d_map, frame.size, sampling, transposed=True)
            frame.weights_backward(at_pixels.float())
        if not self._keeps_all:
            self.frame.release_features()

    def read(self, name: str, rows: Tensor) -> Tensor:
        """A copy of a column's values."""
        return self.table[name].index_select(0, rows)

    def add_gradient(self, name: str, places: Tensor, gradient: Tensor) -> None:
        """For the touched Gaussians at `places`, which differ from each other."""
        self._row_gradients.append((name, places, gradient))

    def add_to_rows(self, sums: Tensor, cells: Tensor, sampling: str, views: int = 1) -> None:
        """Add to `sums` [N, K] the values of `cells` [h, w, K], each by the Gaussian's weight in it."""
        self.frame.features_backward(cells, sampling=sampling, add_to=sums)

    def backward(
        self,
        d_images: Sequence[Tensor | None],  # of rgb, depth and alpha, as far as there are any
        *,
        with_statistics: bool = False,
        d_pose: Tensor | None = None,  # float32 [4, 4], added to
        loss: Tensor | None = None,  # the view counts only if its first value is finite
        views: int = 1,  # in the update
        for_sparse_adam: bool = False,  # nothing else will read the geometry's
    ) -> Gradients:
        """Those of the trained columns."""
        self._finish()
        columns, is_trained = self.gradients.columns, _MEANS_MOMENTS in self.table
        statistics = self.table[STATISTICS] if with_statistics else None
        if is_trained and for_sparse_adam and self.frame.fuses_with_adam and d_pose is None and not self._row_gradients:
            self.frame.splats_backward(*d_images, statistics=statistics)
            self.gradients.frame = self.frame
        elif is_trained or d_pose is not None:
            geometry = self.frame.backward(*d_images, statistics=statistics, d_pose=d_pose)
            if is_trained:
                columns.update(zip(GEOMETRY, geometry, strict=True))
        if self._row_gradients:
            self._add_row_gradients()
        self.gradients.loss = loss
        return self.gradients

    def check_is_open(self) -> None:
        if self._is_finished:
            raise StalePassError("this view has already gone backward. A rendering is good for its own step only.")
        check_generation(self.table, self.gradients)

    def _new_frame(
        self, gaussians: Gaussians, options: FrameOptions, with_features: bool, buffers: Buffers | None
    ) -> Frame:
        if gaussians.features is not None and not with_features:
            gaussians = gaussians._replace(features=None)
        return new_frame(gaussians, self.camera, options, buffers)

    def _finish(self) -> None:
        self.check_is_open()
        self._is_finished = True
        if self._keeps_all:
            self.frame.release_features()

    def _add_row_gradients(self) -> None:
        columns = self.gradients.columns
        for name, places, gradient in self._row_gradients:
            so_far = columns.get(name)
            total = gradient.new_zeros(self.frame.visible, *gradient.shape[1:]) if so_far is None else so_far.float()
            columns[name] = total.index_add_(0, places, gradient)


def check_generation(table: GaussianTable, gradients: Gradients) -> None:
    if table.generation != gradients.generation:
        raise StalePassError(
            f"the table was resized or reordered since this view's forward pass: it had {len(gradients.visible_index)} "
            f"rows and has {table.count}. Densify after the optimizer step, not between forward and backward."
        )
