"""Where the surface lies that each Gaussian helps to draw.

Training on depth makes the rendered surface right to a centimetre or two, but leaves the Gaussians' centres scattered
ten times as far before and behind it. Boxes and planes are sharper from that surface.
"""

from collections.abc import Sequence

from torch import Tensor

from gaussian_model.model import GaussianModel
from rasterizer import Camera
from scene.spread_cameras import spread_cameras
from semantics.blend import gather_surface

VIEWS, SIDE_PX = 24, 160
EDGE_WEIGHT = 0.3  # of a pixel whose depth mixes two surfaces; it counts for the Gaussian's own centre
LEAST_SHOWN = 0.01  # pixels


def surface_offsets(model: GaussianModel, cameras: Sequence[Camera]) -> Tensor:
    """[N, 3], as the object table has them. Without training on depth, the centres are nearer to the truth."""
    sums = model.means.new_zeros(len(model), 5)
    for number in spread_cameras(cameras, VIEWS):
        gather_surface(model, cameras[number].shrunk_to(SIDE_PX), sums)
    places, smooth, shown = sums.split([3, 1, 1], dim=1)
    offsets = (places - smooth * model.means) / (smooth + EDGE_WEIGHT * (shown - smooth) + LEAST_SHOWN)
    return model.in_own_axes(offsets).bfloat16()
