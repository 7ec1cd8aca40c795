"""What one call of the rasterizer returns."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Rendering:
    """Images blended with the same weights. They may be strided views."""

    rgb: Tensor  # [3, H, W], over the background
    features: Tensor | None  # [D, H, W], over zero; None when no features were given
    depth: Tensor  # [H, W], the weighted sum of camera z, not divided by alpha
    alpha: Tensor  # [H, W]
    radii: Tensor  # [N] int32, in whole pixels; 0 where culled
