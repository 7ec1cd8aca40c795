"""Where left, right, front and behind are meant from."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from rasterizer import Camera
from runs.run import Run
from semantics.blend import gather
from semantics.relations.shape import Shape
from semantics.sentences import Unanswerable

_SIDE_PX = 192
_LEAST_SHOWN_PX = 4.0
_STEEP = 0.9  # a camera whose axis has this cosine to up looks straight down, and the top of its picture is ahead


class Observer:
    """A view, or else the middle of the cameras."""

    def __init__(self, run: Run, up: Tensor, camera: Camera | None) -> None:
        self._run, self._up, self._camera = run, up, camera

    @cached_property
    def position(self) -> Tensor:
        cameras = [self._camera] if self._camera else [named.camera for named in self._run.layout_cameras()]
        if not cameras:
            raise Unanswerable("this model has no cameras to tell left from right by. Give a view, such as orbit:0.")
        return torch.stack([camera.center.detach().cpu().double() for camera in cameras]).mean(dim=0)

    def axes(self, target: Tensor | None) -> Tensor:
        """Rows [3, 3]: right, ahead and up, facing a point, or as the view does."""
        if self._camera is not None:
            _, down, forward = self._camera.world_to_camera[:3, :3].detach().cpu().double()
            rise = float(forward @ self._up)
            ahead = down * rise if abs(rise) > _STEEP else forward if target is None else target - self.position
        elif target is not None:
            ahead = target - self.position
        else:
            raise Unanswerable("the middle of the cameras faces no way. Give a view, or name a thing to go by.")
        right = normalize(torch.linalg.cross(ahead, self._up), dim=0)
        return torch.stack([right, torch.linalg.cross(self._up, right), self._up])

    @property
    def is_view(self) -> bool:
        return self._camera is not None

    def shows(self, shape: Shape) -> bool:
        """The middle of the cameras shows everything."""
        return self._camera is None or float(self._pixels[shape.indices].sum()) > _LEAST_SHOWN_PX

    @cached_property
    def _pixels(self) -> Tensor:
        """[N]: how many each Gaussian fills."""
        assert self._camera is not None
        model, camera = self._run.model, self._camera.with_long_side(_SIDE_PX)
        return gather(model, model.means.new_ones(camera.height, camera.width, 1), camera)[:, 0].cpu()
