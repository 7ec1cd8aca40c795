"""Per-Gaussian numbers as images, and pixels as the Gaussians behind them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from rasterizer.frame import Frame, FrameOptions, Gaussians, new_frame
from utils.user_error import UserError

_STEEPEST = 12  # pixels' widths of depth within 3 x 3 pixels; more is an edge


def blend(model: GaussianModel, values: Tensor, camera: Camera) -> Tensor:
    """Float32 values [N] or [N, K], blended over zero with the colours' weights: [H, W] or [K, H, W]."""
    if values.ndim == 1:  # as a colour, which needs no weights kept
        return _frame(model, values[:, None].expand(-1, 3), camera).blend(with_depth=False)[0][0]
    frame = _frame(model, model.means, camera, values.contiguous())
    frame.blend(with_depth=False)
    return frame.blend_features().permute(2, 0, 1)


def gather(model: GaussianModel, image: Tensor, camera: Camera) -> Tensor:
    """The transpose of `blend`: [N, K] sums of a float32 image [H, W, K], each pixel by the Gaussian's weight in it."""
    frame = _frame(model, model.means, camera)
    frame.blend(with_depth=False, keep_weights=True)
    return frame.features_backward(image)


def depth_and_weights(model: GaussianModel, camera: Camera) -> tuple[Tensor, Tensor]:
    """Camera z [H, W], or 0 where the pixel is mostly empty; and the fraction of the view that each one fills, [N]."""
    frame = _frame(model, model.means, camera)
    _, depth, alpha = frame.blend(with_depth=True, keep_weights=True)
    assert depth is not None and alpha is not None
    weights = frame.features_backward(torch.full_like(depth[..., None], 1 / depth.numel()))[:, 0]
    return (depth / alpha).where(alpha > 0.5, 0), weights


def gather_surface(model: GaussianModel, camera: Camera, sums: Tensor) -> None:
    """Adds to `sums` [N, 5] a `gather` of the rendered surface's points and ones, but for its edges; and of ones."""
    frame = _frame(model, model.means, camera)
    _, depth, alpha = frame.blend(with_depth=True, keep_weights=True)
    depth = depth / alpha.clamp_min(0.5)
    jumps = F.max_pool2d(torch.stack([depth, -depth]), 3, 1, 1).sum(dim=0)
    is_smooth = (jumps < _STEEPEST / camera.fx * depth) & (alpha > 0.5)
    y, x = (torch.arange(0.5, count, device=depth.device) for count in depth.shape)
    points = F.pad(camera.seen_from(model.origin).unproject(x, y[:, None], depth), (0, 1), value=1)
    frame.features_backward(F.pad(points * is_smooth[..., None], (0, 1), value=1), add_to=sums)


def gather_visible(model: GaussianModel, table: Tensor, ids: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """`gather` of the image `table[ids]`, as the rows [V] of the Gaussians that show and their sums [V, K].

    It uses tensor cores where there are any, and so is good to about a percent.
    """
    frame = _frame(model, model.means, camera, is_rough=True)
    frame.blend(with_depth=False, keep_weights=True)
    sums, shown = frame.features_backward(table.to(frame.product_dtype)[ids]), (frame.touched_rows >= 0).nonzero()[:, 0]
    return frame.touched_rows[shown].long(), sums[shown]


def weights_in_pixel(model: GaussianModel, camera: Camera, x: int, y: int) -> Tensor:
    """[N]: each Gaussian's blend weight in column x and row y."""
    if not (0 <= x < camera.width and 0 <= y < camera.height):
        raise UserError(f"the click {x},{y} is outside the view, which is {camera.width} x {camera.height}.")
    pixel = model.means.new_zeros(camera.height, camera.width, 1)
    pixel[y, x] = 1
    return gather(model, pixel, camera)[:, 0]


def _frame(
    model: GaussianModel, colors: Tensor, camera: Camera, features: Tensor | None = None, *, is_rough: bool = False
) -> Frame:
    columns = model.means, model.quats, model.log_scales, model.opacity_logits, colors
    means, quats, log_scales, opacity_logits, colors = (column.contiguous() for column in columns)
    options = FrameOptions(
        model.near, antialiased=model.antialiased, tensor_cores=is_rough, activate=True, dense=not is_rough
    )
    gaussians = Gaussians(means, quats, log_scales, opacity_logits, colors, features)
    return new_frame(gaussians, camera.seen_from(model.origin), options)
