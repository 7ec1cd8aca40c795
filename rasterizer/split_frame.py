"""A frame in two halves, for Gaussians that live on another device than the one that blends them.

The owner projects its Gaussians and hands over the visible splats. The viewer blends the splats of any number of
owners, and hands back the gradient of each.
"""

from dataclasses import replace

import torch
from torch import Tensor

from .camera import Camera
from .frame import SPLAT_GRADIENT_WORDS, SPLAT_WORDS, Frame, FrameOptions, Gaussians


class Projection(Frame):
    """The owner's half. Between its two directions it holds nothing of length N."""

    def __init__(self, gaussians: Gaussians, camera: Camera, options: FrameOptions) -> None:
        super().__init__(gaussians._replace(features=None), camera, replace(options, dense=False))
        # Sorted, since a GPU lists them in any order, and the viewer breaks ties of depth by a splat's place.
        self.rows = self.buffers["visible_rows"][: self.visible].sort().values  # int32 [V]
        self.splats = self.buffers["splats"].view(-1, SPLAT_WORDS).index_select(0, self.rows)  # int32 [V, 16]
        self.buffers.release("view", "radii")
        self._capacity = 0

    def gradients(
        self, d_splats: Tensor, touched: Tensor, statistics: Tensor | None = None, d_pose: Tensor | None = None
    ) -> list[Tensor]:
        """Those of GEOMETRY, from float32 [V, 12] and bool [V]. All are in the order of `rows`, set where touched."""
        splats = self.backend.empty((self._native.gaussians, SPLAT_WORDS), torch.int32)
        splats[self.rows.long()] = self.splats
        touched_rows = self.rows.masked_fill(~touched, -1)
        for name, tensor in (("splats", splats), ("visible_rows", self.rows), ("touched_rows", touched_rows)):
            self.buffers.point(name, tensor)
        self._d_splats = d_splats
        return [gradient[: self.visible] for gradient in self.backward(None, statistics=statistics, d_pose=d_pose)]

    def _bin(self) -> None:
        """The viewer does."""

    def _blend_backward(self) -> None:
        _splat_gradients(self).copy_(self._d_splats)
        del self._d_splats


class SplatFrame(Frame):
    """The viewer's half. Its rows are the splats that it was given."""

    def __init__(
        self,
        splats: Tensor,  # int32 [M, 16], from projections for this camera
        features: Tensor | None,  # float32 [M, D]
        background: Tensor | None,
        camera: Camera,
        options: FrameOptions,
    ) -> None:
        self._splats = splats
        absent = splats.new_empty((len(splats), 0), dtype=torch.float32)
        gaussians = Gaussians(absent, absent, absent, absent, absent, features, background)
        super().__init__(gaussians, camera, replace(options, dense=False))

    def splat_gradients(self, *d_images: Tensor | None) -> Tensor:
        """Float32 [V, 12], set where touched."""
        self.splats_backward(*d_images)
        d_splats = _splat_gradients(self).clone()
        self.buffers.release("sums", "weight gradients")
        return d_splats

    def by_splat(self, compact: Tensor) -> Tensor:
        """[M, ...] with zeros where not touched, from rows in the order of the visible list."""
        spread = compact.new_zeros((len(self._splats) + 1, *compact.shape[1:]))
        spread[self.touched_rows.long()] = compact[: self.visible]  # -1: the spare row
        return spread[:-1]

    def touched(self) -> Tensor:
        """Bool [M]: which splats gave weight to a pixel."""
        return self.by_splat(self._splats.new_ones(self.visible, dtype=torch.bool))

    def _project(self) -> None:
        self.buffers.bind("given_splats", self._splats)
        super()._project()


def _splat_gradients(frame: Frame) -> Tensor:
    words = frame.buffers["d_splats"][: frame.visible * SPLAT_GRADIENT_WORDS]
    return words.view(torch.float32).view(frame.visible, SPLAT_GRADIENT_WORDS)
