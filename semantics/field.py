"""A trained model that answers phrases and clicks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run, TeacherIdentity
from semantics.blend import blend, gather
from semantics.selection import Selection
from teachers.phrases import embed_phrases
from utils.user_error import UserError

NEGATIVES = ("object", "things", "stuff", "texture")


class FeatureField:
    """Make one per model and keep it: its first answer prepares what later ones share."""

    def __init__(self, model: GaussianModel, teacher: TeacherIdentity | None, cache_folder: Path | None = None) -> None:
        if model.features is None:
            raise UserError("this model has no features; add them with train.py scene.path=DIR init=RUN.")
        self.model, self.features, self.teacher, self._cache_folder = model, model.features, teacher, cache_folder

    @staticmethod
    def of(run: Run) -> FeatureField:
        return FeatureField(run.model, run.teacher, run.folder)

    def embed(self, phrases: Sequence[str]) -> Tensor:
        """[P, C] on the model's device."""
        return embed_phrases(self.teacher, phrases, self._cache_folder).to(self.features.device)

    def find(self, phrase: str) -> Selection:
        return self.match(self.embed([phrase])[0])

    def match(self, embedding: Tensor) -> Selection:
        """From a phrase's unit-length embedding [C]. It waits for nothing on the device."""
        margin = self._cosines(embedding[None])[:, 0] - self._negative
        return Selection((10 * (margin - 0.5 * margin.max().clamp_min(0.02)) / 0.1).sigmoid())

    def click(self, camera: Camera, x: int, y: int) -> Selection:
        """What resembles the pixel in column x and row y."""
        if not (0 <= x < camera.width and 0 <= y < camera.height):
            raise UserError(f"the click ({x}, {y}) is outside the view, which is {camera.width} x {camera.height}.")
        image = self.features.new_zeros(camera.height, camera.width, 1)
        image[y, x] = 1
        weights = gather(self.model, image, camera)[:, 0]
        feature = self.model.decode(weights @ self.features)
        return Selection((40 * (self._cosines(feature[None] / feature.norm())[:, 0] - 0.9)).sigmoid())

    def heat_map(self, selection: Selection, camera: Camera) -> Tensor:
        """[H, W] in 0..1. The mask is where it is above THRESHOLD."""
        return blend(self.model, selection.scores, camera)

    def phrase_heat_map(self, embedding: Tensor, camera: Camera) -> Tensor:
        """The whole way from a phrase's embedding [C], on the model's device, to its heat map [H, W]."""
        return self.heat_map(self.match(embedding), camera)

    def _cosines(self, embeddings: Tensor) -> Tensor:
        decoder = self.model.decoder
        if decoder is None:
            return self.features @ embeddings.T / self._lengths[:, None]
        return (self.features @ (embeddings @ decoder.weight).T + embeddings @ decoder.bias) / self._lengths[:, None]

    @cached_property
    def _lengths(self) -> Tensor:
        return torch.cat([self.model.decode(rows).norm(dim=1) for rows in self.features.split(16384)]).clamp_min(1e-12)

    @cached_property
    def _negative(self) -> Tensor:
        return self._cosines(self.embed(NEGATIVES)).amax(dim=1)
