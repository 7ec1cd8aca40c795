"""A trained scene: what is saved, opened, rendered and edited."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gaussian_model.decoder import Decoder
from gaussian_model.object_table import ObjectTable
from rasterizer import Camera, Rendering, rasterize

SH_DC = 0.28209479177387814  # rgb = 0.5 + SH_DC * sh[:, 0]
INVENTED = "invented"  # the bool column that marks the Gaussians of a fill, which no photo showed


@dataclass(frozen=True)
class GaussianModel:
    """Float32 tensors on one device, with the settings that they were trained to be rendered under."""

    means: Tensor  # [N, 3], measured from `origin`
    quats: Tensor  # [N, 4], w x y z, any length
    log_scales: Tensor  # [N, 3]
    opacity_logits: Tensor  # [N]
    sh: Tensor  # [N, K, 3], K = (degree + 1)^2
    features: Tensor | None = None  # [N, D]
    decoder: Decoder | None = None  # None when the features are the teacher's own channels
    background: tuple[float, float, float] = (0.0, 0.0, 0.0)
    near: float = 0.2
    antialiased: bool = False
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)  # in the capture's frame; set where float32 cannot reach
    columns: dict[str, Tensor] = field(default_factory=dict)  # [N, ...] of any dtype, added by terms and strategies
    parameters: dict[str, Tensor] = field(default_factory=dict)  # the terms' own, as "<term>.<parameter>"
    objects: ObjectTable | None = None

    def __len__(self) -> int:
        return len(self.means)

    @property
    def invented(self) -> Tensor:
        """bool [N]"""
        marks = self.columns.get(INVENTED)
        return self.means.new_zeros(len(self), dtype=torch.bool) if marks is None else marks.bool()

    @property
    def channels(self) -> int:
        """Of its features once decoded, which are the teacher's; 0 without features."""
        if self.features is None:
            return 0
        return self.features.shape[1] if self.decoder is None else len(self.decoder.bias)

    def render(self, camera: Camera, *, with_features: bool = True) -> Rendering:
        """The view from `camera`. Its features are the stored ones: see `decode`."""
        return rasterize(
            self.means,
            self.quats,
            self.log_scales.exp(),
            self.opacity_logits.sigmoid(),
            self.sh,
            camera.seen_from(self.origin),
            features=self.features if with_features else None,
            background=self.means.new_tensor(self.background),
            near=self.near,
            antialiased=self.antialiased,
        )

    def in_own_axes(self, vectors: Tensor) -> Tensor:
        """One for each Gaussian, [N, 3], in its axes and against its largest scale, which a motion leaves as it is."""
        return (_rotated(vectors, self.quats, -1) / self.log_scales.amax(dim=1, keepdim=True).exp()).nan_to_num(0, 0, 0)

    def moved_by(self, own_offsets: Tensor | None) -> Tensor:
        """[N, 3]: the centres, plus vectors that `in_own_axes` gave."""
        if own_offsets is None:
            return self.means
        offsets = _rotated(own_offsets * self.log_scales.amax(dim=1, keepdim=True).exp(), self.quats, 1)
        return self.means + offsets.nan_to_num(0, 0, 0)

    def decode(self, features: Tensor) -> Tensor:
        """Stored or rendered features [..., D] in the teacher's channels, [..., C]."""
        return features if self.decoder is None else self.decoder(features)

    def select(self, rows: Tensor) -> GaussianModel:
        """The Gaussians at `rows`, a boolean mask or indices."""
        objects = None if self.objects is None else self.objects.select(rows)
        return replace(self._map_columns(lambda column: column[rows]), objects=objects)

    def bare(self) -> GaussianModel:
        """Only what its colour pictures need."""
        return replace(self, features=None, decoder=None, columns={}, objects=None)

    def joined(self, other: GaussianModel) -> GaussianModel:
        """These Gaussians and then the other's, which were selected from the same model."""
        own = other.means, other.quats, other.log_scales, other.opacity_logits, other.sh, other.features
        theirs = iter(
            [*(column for column in own if column is not None), *map(other.columns.__getitem__, self.columns)]
        )
        objects = None if self.objects is None or other.objects is None else self.objects.joined(other.objects)
        return replace(self._map_columns(lambda column: torch.cat([column, next(theirs)])), objects=objects)

    def to(self, device: torch.device) -> GaussianModel:
        objects = None if self.objects is None else self.objects.to(device)
        moved = replace(self._map_columns(lambda column: column.to(device)), objects=objects)
        parameters = {name: tensor.to(device) for name, tensor in self.parameters.items()}
        return replace(moved, decoder=None if self.decoder is None else self.decoder.to(device), parameters=parameters)

    def _map_columns(self, change: Callable[[Tensor], Tensor]) -> GaussianModel:
        return replace(
            self,
            means=change(self.means),
            quats=change(self.quats),
            log_scales=change(self.log_scales),
            opacity_logits=change(self.opacity_logits),
            sh=change(self.sh),
            features=None if self.features is None else change(self.features),
            columns={name: change(column) for name, column in self.columns.items()},
        )


def _rotated(vectors: Tensor, quats: Tensor, sign: int) -> Tensor:
    """By each quaternion, or with a sign of -1 by its inverse."""
    real, axes = torch.nn.functional.normalize(quats, dim=1).split([1, 3], dim=1)
    return vectors + 2 * axes.cross(axes.cross(vectors, dim=1) + sign * real * vectors, dim=1)
