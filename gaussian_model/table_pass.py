"""One view of the table, forward and backward, with gradients for the visible rows only."""

from dataclasses import dataclass

from torch import Tensor

from gaussian_model.columns import FEATURES, GEOMETRY, STATISTICS
from gaussian_model.table import GaussianTable
from rasterizer import Camera
from rasterizer.checked_frame import new_frame
from rasterizer.frame import FrameOptions, Gaussians
from rasterizer.native.buffers import Buffers


class StalePassError(RuntimeError):
    """A pass was continued after its table's rows changed."""


@dataclass
class Gradients:
    columns: dict[str, Tensor]  # one row per visible Gaussian, set only where it was touched
    touched_rows: Tensor  # int32 [V]: the table's row, or -1 if it reached no pixel
    visible_index: Tensor  # int32 [N]: the inverse, -1 where not visible
    generation: int


class TablePass:
    """Renders colour when made. Its `options` have `activate` on and `dense` off."""

    def __init__(
        self,
        table: GaussianTable,
        camera: Camera,
        options: FrameOptions,
        background: Tensor,  # [3]
        *,
        with_features: bool = False,
        keep_weights: bool = False,
        buffers: Buffers | None = None,  # lasting ones; the pass is then good until the next one with them
    ) -> None:
        self._table = table
        means, quats, log_scales, opacity_logits, sh = [table[name] for name in GEOMETRY]
        features = table[FEATURES] if with_features else None
        gaussians = Gaussians(means, quats, log_scales, opacity_logits, sh, features, background)
        self.frame = frame = new_frame(gaussians, camera, options, buffers)
        (self.rgb,) = frame.blend(with_depth=False, keep_weights=keep_weights)
        touched_rows = frame.buffers["touched_rows"][: frame.visible]
        self.gradients = Gradients({}, touched_rows, frame.buffers["visible_index"], table.generation)

    def feature_map(self) -> Tensor:
        """[H, W, D], in bfloat16 on tensor cores."""
        return self.frame.blend_features(self.frame.product_dtype)

    def backward_features(self, d_map: Tensor, *, move_geometry: bool = False) -> None:
        """Comes before `backward`."""
        check_generation(self._table, self.gradients)
        self.gradients.columns[FEATURES] = self.frame.features_backward(d_map, self.frame.product_dtype)
        if move_geometry:
            self.frame.weights_backward(d_map.float())
        self.frame.release_features()

    def backward(self, d_rgb: Tensor, *, with_statistics: bool = False) -> None:
        check_generation(self._table, self.gradients)
        statistics = self._table[STATISTICS] if with_statistics else None
        self.gradients.columns.update(zip(GEOMETRY, self.frame.backward(d_rgb, statistics=statistics), strict=True))


def check_generation(table: GaussianTable, gradients: Gradients) -> None:
    if table.generation != gradients.generation:
        raise StalePassError(
            f"the table was resized or reordered since this view's forward pass: it had {len(gradients.visible_index)} "
            f"rows and has {table.count}. Densify after the optimizer step, not between forward and backward."
        )
