"""The run's cameras that a map or a search starts from, and what the model shows in them."""

from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from runs.run import Run
from scene.spread_cameras import spread_cameras
from utils.pictures import surface_depth
from utils.user_error import UserError

_SURFACE_ALPHA = 0.5


def training_cameras(run: Run, most: int, what: str) -> list[Camera]:
    """Training cameras in the capture's frame: all of them, or the `most` that differ most in place and direction."""
    cameras = [named.camera for named in run.cameras if not named.held_out]
    if not cameras:
        raise UserError(f"{what} needs training cameras, and this model has none. Give the run that it came from.")
    return [cameras[index] for index in spread_cameras(cameras, most)]


def render_surface(model: GaussianModel, camera: Camera) -> tuple[Tensor, Tensor]:
    """Colours as uint8 [H, W, 3], and camera z [H, W], which is 0 where the pixel is mostly empty."""
    view = model.render(camera, with_features=False)
    depth = surface_depth(view.depth, view.alpha).where(view.alpha > _SURFACE_ALPHA, 0)
    return (view.rgb.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous(), depth
