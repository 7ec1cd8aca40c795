"""What the terms of a step see of its view, and the way of their losses back to the table."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gaussian_model.columns import FEATURES, moments_of
from gaussian_model.table_pass import Gradients, TablePass
from rasterizer.checks import MAX_CHANNELS
from rasterizer.frame import Frame


class StepRendering:
    """Whatever a term reads here becomes a leaf of autograd. If none reads anything, the step builds no graph."""

    def __init__(self, table_pass: TablePass) -> None:
        self.table_pass, self.camera = table_pass, table_pass.camera
        self._images: dict[int, Tensor] = {}  # leaves, by their place among the pass's images
        self._columns: dict[str, Tensor] = {}
        self._rgb: Tensor | None = None
        self._d_rgb: Tensor | None = None
        self._d_depth_and_alpha: tuple[Tensor | None, Tensor | None] = None, None

    @property
    def rgb(self) -> Tensor:
        """[3, H, W], over the background, as the terms' `adjust_picture` left it."""
        return self._image(0) if self._rgb is None else self._rgb

    @rgb.setter
    def rgb(self, picture: Tensor) -> None:
        self._rgb = picture

    @property
    def depth(self) -> Tensor:
        """[H, W], the weighted sum of camera z. The surface lies at `depth / alpha`."""
        return self._image(1)

    @property
    def alpha(self) -> Tensor:
        """[H, W]."""
        return self._image(2)

    @cached_property
    def features(self) -> Tensor | None:
        """[D, H, W] in the stored channels; None until features join."""
        return self.blend(self.column(FEATURES)) if FEATURES in self.table_pass.table else None

    def column(self, name: str) -> Tensor:
        """[V, ...]: a column's rows for the Gaussians that gave weight to a pixel, in one order for all columns."""
        if name not in self._columns:
            table = self.table_pass.table
            self.table_pass.check_is_open()
            if name not in table:
                raise KeyError(f"there is no column '{name}'; choose one of {', '.join(table)}")
            self._columns[name] = self.table_pass.read(name, self._touched[0]).requires_grad_(moments_of(name) in table)
        return self._columns[name]

    def blend(self, values: Tensor, *, move_geometry: bool = False) -> Tensor:
        """Values [V] or [V, K], made from columns, as an image [H, W] or [K, H, W] with the colour's weights."""
        self.table_pass.check_is_open()
        rows, places = self._touched
        if values.ndim == 1:
            return self.blend(values[:, None], move_geometry=move_geometry)[0]
        if values.ndim != 2 or len(values) != len(rows) or not 1 <= values.shape[1] <= MAX_CHANNELS:
            raise ValueError(f"values has shape {list(values.shape)}; expected [{len(rows)}] or [{len(rows)}, K]")
        values = values.to(rows.device, torch.float32)
        if move_geometry and not values.requires_grad:
            values = values.detach().requires_grad_()  # or autograd would never come back here
        count = len(self.table_pass.gradients.visible_index)
        return _Blend.apply(values, self.table_pass.frame, count, rows, places, move_geometry).permute(2, 0, 1)

    def plain_rgb(self) -> Tensor:
        """`rgb` for a fused kernel, which hands its gradient to `add_rgb_gradient`."""
        return self.table_pass.images[0] if self._rgb is None else self._rgb.detach().float().contiguous()

    def add_rgb_gradient(self, d_rgb: Tensor) -> None:
        self._d_rgb = d_rgb if self._d_rgb is None else self._d_rgb + d_rgb

    def set_depth_gradients(self, d_depth: Tensor, d_alpha: Tensor) -> None:
        """Those of a fused kernel. Other terms' are added to them."""
        self._d_depth_and_alpha = d_depth, d_alpha

    def backward(self, losses: Iterable[Tensor], **options: Any) -> Gradients:
        """Run the terms' graph, if there is one, and then each native stage once. `options` are the pass's."""
        roots = [loss for loss in losses if loss.requires_grad]
        d_roots: list[Tensor | None] = [None] * len(roots)
        d_images = [self._d_rgb if self._rgb is None else None, *self._d_depth_and_alpha]
        if self._rgb is not None and self._rgb.requires_grad and self._d_rgb is not None:
            roots, d_roots = [*roots, self._rgb], [*d_roots, self._d_rgb]
        if roots:
            self._run_graph(roots, d_roots, d_images)
        pose = self.camera.world_to_camera
        d_pose = self.table_pass.images[0].new_zeros(4, 4) if pose.requires_grad else None
        gradients = self.table_pass.backward(d_images, d_pose=d_pose, **options)
        if d_pose is not None:
            pose.backward(d_pose.to(pose))
        return gradients

    def _run_graph(self, roots: list[Tensor], d_roots: list[Tensor | None], d_images: list[Tensor | None]) -> None:
        is_shared = self.camera.world_to_camera.requires_grad  # the pose's own backward comes later
        with torch.autograd.set_multithreading_enabled(False):  # waking a GPU's thread outlasts so small a graph
            torch.autograd.backward(roots, d_roots, retain_graph=is_shared)  # type: ignore[arg-type]
        for index, image in self._images.items():
            if (gradient := image.grad) is not None:
                ready = d_images[index]
                d_images[index] = gradient if ready is None else ready + gradient
        for name, values in self._columns.items():
            if values.grad is not None:
                self.table_pass.add_gradient(name, self._touched[1], values.grad)

    def _image(self, index: int) -> Tensor:
        if index not in self._images:
            self._images[index] = self.table_pass.images[index].detach().requires_grad_()
        return self._images[index]

    @cached_property
    def _touched(self) -> tuple[Tensor, Tensor]:
        """Rows and places, by row: a GPU lists the visible Gaussians in any order, and sums over them must repeat."""
        rows, places = self.table_pass.gradients.touched_rows.sort()
        untouched = int((rows < 0).sum())
        return rows[untouched:].long(), places[untouched:]


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, frame: Frame, count: int, rows: Tensor, places: Tensor, moves: bool
    ) -> Tensor:
        by_row = values.new_zeros(count, values.shape[1]).index_copy_(0, rows, values)
        ctx.frame, ctx.places, ctx.by_row = frame, places, by_row if moves else None
        return frame.blend_features(values=by_row)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_map: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.by_row is not None:
            ctx.frame.weights_backward(d_map, ctx.by_row)
        return ctx.frame.features_backward(d_map)[ctx.places], None, None, None, None, None
