"""SAM's masks in any view, decoded from rendered features, as in Feature 3DGS (Zhou et al., 2024)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import TeacherIdentity
from teachers.models.checkpoint import Checkpoint
from teachers.models.pretrained import fitted_size
from teachers.models.sam_decoder import MaskDecoder
from teachers.models.sam_encoder import square_of
from teachers.models.sam_prompts import Prompts
from teachers.settings import DEFAULT_MODELS, FILE_MODELS
from utils.user_error import UserError

SAM_TEACHERS = ("sam", "sam_files")
GRID_POINTS = 16  # prompts along the long side, for `everything`


class SamPrompter:
    def __init__(self, model: GaussianModel, teacher: TeacherIdentity | None) -> None:
        name = "none" if teacher is None or model.features is None else str(teacher["name"])
        if teacher is None or model.features is None or name not in SAM_TEACHERS:
            raise UserError(
                f"SAM's masks need SAM's features, but this model has teacher={name}; train with teacher=sam, "
                "or select with query's click key."
            )
        source = str(teacher.get("model") or (DEFAULT_MODELS | FILE_MODELS)[name])
        checkpoint = Checkpoint.open(source, ("sam",))
        self._model, self._grid = model, square_of(checkpoint)[0]
        self._decoder = MaskDecoder(checkpoint, checkpoint.weights(model.means.device), self._grid)
        channels, expected = model.channels, self._decoder.channels
        if channels != expected:
            raise UserError(f"the features have {channels} channels, but '{source}' takes {expected}; train again.")

    def prompted(self, camera: Camera, point: Sequence[float] | None, box: Sequence[float] | None) -> Tensor:
        """bool [1, H, W], for a pixel (x, y), a box (x1, y1, x2, y2) or both."""
        size = self._model.means.new_tensor([camera.width, camera.height])
        center = corners = None
        if point is not None:
            center = (size.new_tensor(point) + 0.5) / size
            if not ((center > 0) & (center < 1)).all():
                raise UserError(f"point {list(point)} is outside the view, which is {camera.width} x {camera.height}.")
        if box is not None:
            corners = (size.new_tensor(box).view(2, 2).sort(dim=0).values / size).clamp(0, 1)
            if not (corners[1] > corners[0]).all():
                raise UserError(f"box {list(box)} covers none of the view, which is {camera.width} x {camera.height}.")
        return _full_size(self._decoder.prompted(self._embedding(camera), center, corners), camera)

    def everything(self, camera: Camera) -> Tensor:
        """bool [K, H, W], best first. Masks may overlap."""
        embeddings = self._embedding(camera)[None]
        return _full_size(self._decoder.everything(embeddings, Prompts(GRID_POINTS).points(embeddings))[0], camera)

    def _embedding(self, camera: Camera) -> Tensor:
        features = self._model.render(camera).features
        assert features is not None
        cells = F.adaptive_avg_pool2d(features, fitted_size(camera.height, camera.width, self._grid))
        return self._model.decode(cells.permute(1, 2, 0)).permute(2, 0, 1).contiguous()


def _full_size(logits: Tensor, camera: Camera) -> Tensor:
    masks = logits.new_empty((len(logits), camera.height, camera.width), dtype=torch.bool)
    for mask, one in zip(masks, logits, strict=True):
        mask[:] = F.interpolate(one[None, None], mask.shape, mode="bilinear")[0, 0] > 0
    return masks
